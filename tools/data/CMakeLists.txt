# libzip's own CMake package names programs that Debian does not install with it.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

octavo_library(octavo_data COLD
  SOURCES
    array.cc
    data_file.cc
    npy.cc
    npz.cc
  PUBLIC octavo_quantizer
  PRIVATE PkgConfig::libzip)
