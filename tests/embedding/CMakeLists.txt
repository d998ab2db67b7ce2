octavo_library(octavo_test_layers SOURCES layers.cc PUBLIC octavo_test_support)
target_compile_options(octavo_test_layers PRIVATE $<$<CONFIG:Release>:-O1>)

# The C interface is linked statically here, so that the linker can divert its allocations.
octavo_test(embedding
  boards_test.cc c_api_test.cc cpp_api_test.cc firmware_test.cc header_test.cc plan_test.cc planner_test.cc
  small_cases.cc ${PROJECT_SOURCE_DIR}/hosted/c_api.cc
  LIBRARIES octavo_kernel_cases octavo_schema octavo_shared_cases octavo_test_layers)
target_include_directories(embedding_test PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_options(embedding_test PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign)
set_property(SOURCE boards_test.cc firmware_test.cc PROPERTY COMPILE_DEFINITIONS
  OCTAVO_BINARY_DIR="${PROJECT_BINARY_DIR}")
if(OCTAVO_INSTALL)
  add_dependencies(embedding_test octavo_bundle)
endif()
