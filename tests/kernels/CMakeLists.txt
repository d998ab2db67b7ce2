octavo_library(octavo_kernel_cases SOURCES cached_attention_cases.cc cases.cc transformer_cases.cc
  PUBLIC octavo_test_support)
octavo_library(octavo_tile_model SOURCES tile_model.cc PUBLIC octavo_tuned)
target_compile_options(octavo_tile_model PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(octavo_kernel_cases PRIVATE $<$<CONFIG:Release>:-O1>)

octavo_test(kernels
  arithmetic_test.cc
  backends_test.cc
  cached_attention_test.cc
  emulated_test.cc
  evex_vnni.cc
  look_up_test.cc
  overflow_test.cc
  strict_math_test.cc
  two_level_test.cc
  winograd_test.cc
  LIBRARIES octavo_kernel_cases octavo_tile_model)
add_dependencies(kernels_test octavo octavo-bench)
set_property(SOURCE emulated_test.cc PROPERTY COMPILE_DEFINITIONS
  OCTAVO_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  OCTAVO_GENERATED="${PROJECT_BINARY_DIR}/generated")
set_property(SOURCE evex_vnni.cc look_up_test.cc tile_model.cc PROPERTY COMPILE_OPTIONS
  ${OCTAVO_INTRINSICS_OPTIONS})

# A quick sample of the sanitizer build. The linker takes these objects before the libraries' own.
set(sanitized runtime/interpreter.cc kernels/cpu/reference/*.cc kernels/cpu/small/*.cc
              kernels/cpu/tuned/*.cc kernels/cpu/targets/avx2.cc kernels/cpu/targets/avx512.cc)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  list(TRANSFORM sanitized PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sanitized ${sanitized})
  list(FILTER sanitized EXCLUDE REGEX "linkable|_kernels|_lists")
  octavo_test(overrun overrun_test.cc ${sanitized} LIBRARIES octavo_kernel_cases)
  target_compile_options(overrun_test PRIVATE -O0 -fsanitize=address ${OCTAVO_INTRINSICS_OPTIONS})
  target_link_options(overrun_test PRIVATE -fsanitize=address)
  set_target_properties(overrun_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
