find_package(Protobuf REQUIRED GLOBAL)  # ONNX's package needs it found first.
find_package(ONNX REQUIRED GLOBAL)

octavo_library(octavo_formats COLD PUBLIC octavo_graph PRIVATE octavo_schema onnx_proto)
octavo_precompile(octavo_formats)

# Parsing in the C locale is all that would need libflatbuffers.a, which cannot be linked into the
# Python module. No option that we read is a number in text.
set_property(SOURCE tflite/import_detection.cc
             PROPERTY COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
