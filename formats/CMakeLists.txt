find_package(Protobuf REQUIRED GLOBAL)  # ONNX's package needs it found first.
find_package(ONNX REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET GLOBAL libzip)

octavo_library(octavo_formats PUBLIC octavo_graph PRIVATE octavo_schema onnx_proto PkgConfig::zip)
octavo_converter(octavo_formats PRECOMPILE)
