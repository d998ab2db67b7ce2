cmake_minimum_required(VERSION 3.25)
project(Octavo VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An inference interpreter with a built-in quantizer")

option(OCTAVO_TOOLS "Build the quantizer and the programs, and not only the library"
       ${PROJECT_IS_TOP_LEVEL})
option(OCTAVO_PYTHON "Build the Python module, which needs nanobind" OFF)
option(OCTAVO_INSTALL "Add the rules for cmake --install and CPack" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ${OCTAVO_TOOLS})
endif()
option(OCTAVO_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# The same objects go into the programs, the shared library and the Python module.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/Targets.cmake)

# Each folder may use only those above it.
add_subdirectory(schema)
add_subdirectory(runtime)
add_subdirectory(kernels/cuda)
add_subdirectory(kernels/cpu)
include(cmake/Library.cmake)
if(OCTAVO_TOOLS)
  add_subdirectory(quantizer)
  add_subdirectory(tools)
endif()
include(cmake/StaticBench.cmake)
if(OCTAVO_PYTHON)
  add_subdirectory(python)
endif()

if(OCTAVO_INSTALL)
  include(cmake/Bundle.cmake)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND OCTAVO_TOOLS AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
