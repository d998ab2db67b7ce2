octavo_library(octavo_runtime EMBEDDED COLD
  SOURCES
    interpreter.cc
    model.cc
    node.cc
    operator.cc
    ops/all.cc
    ops/binary.cc
    ops/broadcast.cc
    ops/common.cc
    ops/conversion.cc
    ops/pool.cc
    ops/reshape.cc
    ops/softmax.cc
    ops/weighted_sum.cc
    ops/window.cc
    plan_check.cc
    planner.cc
    prepared_model.cc
    status.cc
    tensor.cc
  PRIVATE octavo_schema)
