find_package(fmt REQUIRED)

octavo_library(octavo_quantizer COLD
  SOURCES
    file.cc
    graph/attributes.cc
    graph/builder.cc
    graph/check.cc
    graph/editor.cc
    graph/graph.cc
    graph/input_shapes.cc
    graph/layer.cc
    lowering/arithmetic.cc
    lowering/lower.cc
    lowering/normalize.cc
    lowering/rescale.cc
    lowering/resize.cc
    lowering/softmax.cc
    lowering/unary.cc
    model/compile.cc
    model/feeder.cc
    model/owned_model.cc
    model/read_model.cc
    model/runner.cc
    model/summary.cc
    model/values.cc
    passes/boundaries.cc
    passes/fold.cc
    passes/passes.cc
    passes/tidy.cc
    passes/trained_ranges.cc
    samples.cc
    tflite/import.cc
    tflite/import_detection.cc
    tflite/import_elementwise.cc
    tflite/import_layers.cc
    tflite/import_movement.cc
    tflite/import_shapes.cc
    tflite/import_state.cc
    tflite/operator_reader.cc
    tflite/sparse.cc
    tflite/tensor_reader.cc
    verify/deviation.cc
    verify/layers.cc
    verify/verify.cc
  PUBLIC octavo_cpu fmt::fmt
  PRIVATE octavo_schema flatbuffers::flatbuffers)
