find_package(doctest REQUIRED GLOBAL)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH parent)
set(OCTAVO_SHARED_DIR ${parent}/shared CACHE PATH
    "The folder of test models and data; tests that need it are skipped if it is absent")

octavo_library(octavo_test_support PUBLIC doctest::doctest octavo_quantizer)
target_compile_options(octavo_test_support PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_definitions(octavo_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_property(SOURCE test.cc PROPERTY COMPILE_DEFINITIONS
  OCTAVO_SHARED_DIR="${OCTAVO_SHARED_DIR}" OCTAVO_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
