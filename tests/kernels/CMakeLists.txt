octavo_library(octavo_kernel_cases SOURCES cases.cc PUBLIC octavo_test_support)
target_compile_options(octavo_kernel_cases PRIVATE $<$<CONFIG:Release>:-O1>)

octavo_test(kernels backends_test.cc tile_model.cc LIBRARIES octavo_kernel_cases)
set_property(SOURCE tile_model.cc PROPERTY COMPILE_OPTIONS ${OCTAVO_INTRINSICS_OPTIONS})
