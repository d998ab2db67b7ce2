# libzip's own CMake package names programs that Debian does not install with it.
find_package(PkgConfig REQUIRED)
pkg_check_modules(readers REQUIRED IMPORTED_TARGET
  libzip libexif libjpeg libwebp libwebpdemux spng stb sndfile soxr)
find_library(OCTAVO_CSV_LIBRARY csv REQUIRED)

octavo_library(octavo_data PUBLIC octavo_graph PRIVATE PkgConfig::readers ${OCTAVO_CSV_LIBRARY})
octavo_converter(octavo_data NUMERIC)
