find_package(Protobuf REQUIRED GLOBAL)  # ONNX's package needs it found first.
find_package(ONNX REQUIRED GLOBAL)

octavo_library(octavo_formats COLD PUBLIC octavo_graph PRIVATE octavo_schema onnx_proto)
octavo_precompile(octavo_formats)
