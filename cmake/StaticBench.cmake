# octavo-bench as one static file, with only the runtime and the kernels. Built on request.

add_executable(octavo-bench-static EXCLUDE_FROM_ALL
  # The linker takes this before the real back end, which would have to load the driver.
  ${PROJECT_SOURCE_DIR}/kernels/cuda/absent.cc
  ${PROJECT_SOURCE_DIR}/tools/bench/decoder.cc
  ${PROJECT_SOURCE_DIR}/tools/bench/load_static.cc
  ${PROJECT_SOURCE_DIR}/tools/bench/main.cc
  ${PROJECT_SOURCE_DIR}/tools/bench/measure.cc
  ${PROJECT_SOURCE_DIR}/support/display.cc)
target_link_libraries(octavo-bench-static PRIVATE octavo_hosted octavo_schema)
target_link_options(octavo-bench-static PRIVATE -static -s)
