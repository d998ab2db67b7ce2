# libzip's own CMake package names programs that Debian does not install with it.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

octavo_library(octavo_data COLD
  SOURCES
    array.cc
    cells.cc
    data_file.cc
    folder.cc
    formats.cc
    label_list.cc
    labels.cc
    npy.cc
    npz.cc
    picture_check.cc
    pictures.cc
    preprocessing.cc
    samples.cc
    table.cc
    wave.cc
  PUBLIC octavo_quantizer
  PRIVATE PkgConfig::libzip PkgConfig::stb)
octavo_precompile(octavo_data)
