find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS octavo/*.cc)
add_executable(octavo ${sources})
target_link_libraries(octavo PRIVATE octavo_quantizer CLI11::CLI11)
octavo_converter(octavo)
# Optimizing the argument parser would triple its build time and gain nothing.
set_source_files_properties(octavo/arguments.cc PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

octavo_library(octavo_bench SOURCES bench/decoder.cc bench/main.cc bench/measure.cc
  PUBLIC octavo_support PRIVATE octavo_schema)
octavo_converter(octavo_bench NUMERIC)
add_executable(octavo-bench bench/load_hosted.cc)
target_link_libraries(octavo-bench PRIVATE octavo_bench octavo_formats)

# The yardstick of ./dev bench.
add_executable(octavo-peak EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/peak.cc)
target_link_libraries(octavo-peak PRIVATE octavo_hosted)
# For its flag --avx2-only.
add_library(octavo-avx2-only MODULE EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/avx2_only.cc)
set_target_properties(octavo-avx2-only PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
