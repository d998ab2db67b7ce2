find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED GLOBAL)
find_package(tomlplusplus REQUIRED)

# The built-in recipes are ordinary recipe files, compiled in as text.
set(recipes)
foreach(name IN ITEMS int8 int16 dynamic weights int4)
  file(READ recipe/${name}.toml text)
  string(APPEND recipes "{\"${name}\", R\"toml(${text})toml\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS recipe/${name}.toml)
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/recipes.inc CONTENT "${recipes}" @ONLY)

octavo_library(octavo_quantizer COLD
  SOURCES
    calibration/calibrate.cc
    calibration/estimators.cc
    calibration/histogram.cc
    calibration/statistics.cc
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
    model/c_header.cc
    model/compile.cc
    model/feeder.cc
    model/owned_model.cc
    model/read_model.cc
    model/runner.cc
    model/summary.cc
    model/values.cc
    model/write_model.cc
    passes/boundaries.cc
    passes/fold.cc
    passes/passes.cc
    passes/tidy.cc
    passes/trained_ranges.cc
    quantize/equalize.cc
    quantize/fit.cc
    quantize/format.cc
    quantize/job.cc
    quantize/least_squares.cc
    quantize/plan.cc
    quantize/prepare.cc
    quantize/quantize.cc
    quantize/ranges.cc
    quantize/search.cc
    quantize/sweep.cc
    quantize/weights.cc
    quantize/wrap.cc
    recipe/keys.cc
    recipe/recipe.cc
    recipe/toml.cc
    samples.cc
    text.cc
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
  PUBLIC octavo_cpu octavo_small fmt::fmt
  PRIVATE octavo_schema flatbuffers::flatbuffers Eigen3::Eigen tomlplusplus::tomlplusplus)
