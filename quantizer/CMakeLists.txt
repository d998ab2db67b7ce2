find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED GLOBAL)
find_package(tomlplusplus REQUIRED)
find_package(Protobuf REQUIRED GLOBAL)  # ONNX's package needs it found first.
find_package(ONNX REQUIRED GLOBAL)
find_package(ICU REQUIRED COMPONENTS uc GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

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
    calibration/fingerprint.cc
    calibration/histogram.cc
    calibration/statistics.cc
    file.cc
    graph/attributes.cc
    graph/budget.cc
    graph/builder.cc
    graph/check.cc
    graph/editor.cc
    graph/graph.cc
    graph/input_shapes.cc
    graph/layer.cc
    lowering/arithmetic.cc
    lowering/lower.cc
    lowering/normalize.cc
    lowering/recurrent.cc
    lowering/rescale.cc
    lowering/resize.cc
    lowering/softmax.cc
    lowering/unary.cc
    model/batch_check.cc
    model/c_header.cc
    model/compile.cc
    model/feeder.cc
    model/owned_model.cc
    model/read_model.cc
    model/runner.cc
    model/summary.cc
    model/values.cc
    model/write_model.cc
    onnx/document.cc
    onnx/import.cc
    onnx/import_elementwise.cc
    onnx/import_layers.cc
    onnx/import_movement.cc
    onnx/import_normalization.cc
    onnx/import_quantized.cc
    onnx/import_recurrent.cc
    onnx/import_reductions.cc
    onnx/import_resize.cc
    onnx/import_shapes.cc
    onnx/importer.cc
    onnx/inputs.cc
    onnx/node_reader.cc
    passes/boundaries.cc
    passes/fold.cc
    passes/layout.cc
    passes/passes.cc
    passes/patterns.cc
    passes/quantized_nodes.cc
    passes/strides.cc
    passes/tidy.cc
    passes/trained_ranges.cc
    quantize/equalize.cc
    quantize/fit.cc
    quantize/format.cc
    quantize/job.cc
    quantize/least_squares.cc
    quantize/masks.cc
    quantize/notices.cc
    quantize/plan.cc
    quantize/prepare.cc
    quantize/quantize.cc
    quantize/ranges.cc
    quantize/search.cc
    quantize/squares.cc
    quantize/sweep.cc
    quantize/weights.cc
    quantize/wrap.cc
    recipe/keys.cc
    recipe/recipe.cc
    recipe/toml.cc
    recurrent/build.cc
    recurrent/expand.cc
    recurrent/match.cc
    recurrent/quantize.cc
    samples.cc
    text.cc
    tflite/export.cc
    tflite/export_conversion.cc
    tflite/export_elementwise.cc
    tflite/export_layers.cc
    tflite/export_lstm.cc
    tflite/export_movement.cc
    tflite/export_resize.cc
    tflite/import.cc
    tflite/import_detection.cc
    tflite/import_elementwise.cc
    tflite/import_layers.cc
    tflite/import_lstm.cc
    tflite/import_movement.cc
    tflite/import_shapes.cc
    tflite/import_state.cc
    tflite/import_while.cc
    tflite/model_writer.cc
    tflite/operator_reader.cc
    tflite/sparse.cc
    tflite/tensor_reader.cc
    tflite/versions.cc
    training/checkpoint.cc
    training/elementwise_gradients.cc
    training/fake_quant_gradient.cc
    training/finetune.cc
    training/gradients.cc
    training/layer_gradients.cc
    training/movement_gradients.cc
    training/objective.cc
    training/parameters.cc
    training/reduction_gradients.cc
    training/rewrite.cc
    training/simulation.cc
    training/tape.cc
    training/teacher.cc
    training/trainer.cc
    verify/deviation.cc
    verify/gates.cc
    verify/layers.cc
    verify/verify.cc
  PUBLIC octavo_cpu fmt::fmt
  PRIVATE octavo_schema Eigen3::Eigen tomlplusplus::tomlplusplus onnx_proto ICU::uc
          PkgConfig::xxhash)
octavo_precompile(octavo_quantizer)

# Parsing in the C locale is all that would need libflatbuffers.a, which cannot be linked into the
# Python module. No option that we read is a number in text.
set_property(SOURCE tflite/import_detection.cc
             PROPERTY COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
