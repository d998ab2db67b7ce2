find_package(fmt REQUIRED)

octavo_library(octavo_quantizer COLD
  SOURCES
    file.cc
    graph/attributes.cc
    graph/check.cc
    graph/graph.cc
    graph/input_shapes.cc
    lowering/lower.cc
    lowering/rescale.cc
    lowering/softmax.cc
    model/compile.cc
    model/owned_model.cc
    model/read_model.cc
    model/runner.cc
    model/values.cc
    tflite/import.cc
    tflite/import_elementwise.cc
    tflite/import_layers.cc
    tflite/import_movement.cc
    tflite/operator_reader.cc
    tflite/tensor_reader.cc
  PUBLIC octavo_cpu fmt::fmt
  PRIVATE octavo_schema)
