octavo_library(octavo_kernel_cases SOURCES cases.cc PUBLIC octavo_test_support)
octavo_library(octavo_tile_model SOURCES tile_model.cc PUBLIC octavo_tuned)
target_compile_options(octavo_tile_model PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(octavo_kernel_cases PRIVATE $<$<CONFIG:Release>:-O1>)

octavo_test(kernels
  arithmetic_test.cc
  backends_test.cc
  emulated_test.cc
  evex_vnni.cc
  overflow_test.cc
  LIBRARIES octavo_kernel_cases octavo_tile_model)
add_dependencies(kernels_test octavo octavo-bench)
set_property(SOURCE emulated_test.cc PROPERTY COMPILE_DEFINITIONS
  OCTAVO_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  OCTAVO_GENERATED="${PROJECT_BINARY_DIR}/generated")
set_property(SOURCE evex_vnni.cc tile_model.cc PROPERTY COMPILE_OPTIONS
  ${OCTAVO_INTRINSICS_OPTIONS})
