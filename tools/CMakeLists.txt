find_package(CLI11 REQUIRED)

add_subdirectory(data)
octavo_library(octavo_console COLD SOURCES console/text.cc)

octavo_library(octavo_commands COLD
  SOURCES
    octavo/arguments.cc
    octavo/context.cc
    octavo/describe_commands.cc
    octavo/outcome.cc
    octavo/paths.cc
    octavo/quantize_commands.cc
    octavo/report.cc
    octavo/run_commands.cc
    octavo/terminal.cc
  PUBLIC octavo_console octavo_data
  PRIVATE CLI11::CLI11)
# Optimizing the argument parser would triple its build time and gain nothing.
set_source_files_properties(octavo/arguments.cc PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
octavo_precompile(octavo_commands)
add_executable(octavo octavo/main.cc)
target_link_libraries(octavo PRIVATE octavo_commands)

octavo_library(octavo_bench COLD SOURCES bench/main.cc bench/measure.cc PUBLIC octavo_console octavo_cpu)
add_executable(octavo-bench bench/load_hosted.cc)
target_link_libraries(octavo-bench PRIVATE octavo_bench octavo_quantizer)

# The yardstick of ./dev bench.
add_executable(octavo-peak EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/peak.cc)
target_link_libraries(octavo-peak PRIVATE octavo_cpu)
