# The settings that every Octavo target shares.

add_library(octavo_options INTERFACE)
target_include_directories(octavo_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(octavo_options INTERFACE OCTAVO_VERSION="${PROJECT_VERSION}")
target_compile_options(octavo_options INTERFACE
  -Wall -Wextra -Wshadow -Wimplicit-fallthrough
  $<$<BOOL:${OCTAVO_WARNINGS_AS_ERRORS}>:-Werror>
  # A fused multiply-add rounds differently, and scales must give the same bits on every machine.
  -ffp-contract=off)
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # There GCC spills wide vectors with aligned moves, to a stack that it does not align.
  target_compile_options(octavo_options INTERFACE -Wa,-muse-unaligned-vector-move)
endif()

# octavo_library(NAME [EMBEDDED] [COLD] [SOURCES ...] [PUBLIC ...] [PRIVATE ...])
#
# SOURCES may be patterns. Without any, the library is every .cc file in this folder and below.
# EMBEDDED code goes into firmware, so it is built without exceptions and RTTI.
# COLD code has no inner loops of an inference, so -O2 buys the same speed in less build time.
function(octavo_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EMBEDDED;COLD" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    set(arg_SOURCES *.cc)
  endif()
  add_library(${name} STATIC)
  foreach(sources IN LISTS arg_SOURCES)
    if(sources MATCHES "\\*")
      file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${sources})
    endif()
    target_sources(${name} PRIVATE ${sources})
  endforeach()
  target_link_libraries(${name} PUBLIC octavo_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(arg_EMBEDDED)
    target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti)
  endif()
  if(arg_COLD)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

# For a library above the runtime. Reading these again for each file would be a third of the build.
function(octavo_precompile name)
  set(own support/error.h graph/ir/graph.h graph/compile/runner.h runtime/ops/all.h)
  list(TRANSFORM own PREPEND ${PROJECT_SOURCE_DIR}/)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <cmath> <filesystem> <functional> <list> <map> <memory> <numeric> <optional> <set>
    <span> <string> <unordered_map> <variant> <vector> <fmt/format.h> ${own})
endfunction()
