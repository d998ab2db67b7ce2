# The settings that every Octavo target shares.

add_library(octavo_options INTERFACE)
target_include_directories(octavo_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(octavo_options INTERFACE OCTAVO_VERSION="${PROJECT_VERSION}")
target_compile_options(octavo_options INTERFACE
  -Wall -Wextra -Wshadow -Wimplicit-fallthrough
  $<$<BOOL:${OCTAVO_WARNINGS_AS_ERRORS}>:-Werror>
  # A fused multiply-add rounds differently, and scales must give the same bits on every machine.
  -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # It warns of what libstdc++ 12's stable_sort calls inside itself. GCC's build reports the rest.
  target_compile_options(octavo_options INTERFACE -Wno-deprecated-declarations)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # There GCC spills wide vectors with aligned moves, to a stack that it does not align.
  target_compile_options(octavo_options INTERFACE -Wa,-muse-unaligned-vector-move)
endif()

# octavo_library(NAME [EMBEDDED] [COLD] [SOURCES ...] [PUBLIC ...] [PRIVATE ...])
#
# SOURCES may be patterns. Without any, the library is every .cc file in this folder and below.
# EMBEDDED code goes into firmware, so it is built without exceptions and RTTI. Its files are many
# and small, so the standard headers, which would take a third of their time, are precompiled.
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
    target_precompile_headers(${name} PRIVATE <algorithm> <array> <cmath> <iterator> <string_view>)
  endif()
  if(arg_COLD)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

# octavo_converter(NAME [NUMERIC] [PRECOMPILE])
#
# Shortens the build of a target that only converts or prepares models. Most of a file's time goes on
# the same headers and templates as its neighbours', so a folder is one translation unit, and its
# importers and its exporters are one each. Local names must therefore differ within a folder.
# Only NUMERIC code, which loops over weights or samples, repays the time that -O2 takes.
# PRECOMPILE is for a target of many folders, each of which would read the same headers again.
function(octavo_converter name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NUMERIC;PRECOMPILE" "" "")
  get_target_property(sources ${name} SOURCES)
  foreach(source IN LISTS sources)
    if(source MATCHES "([^/]+)/(import|export)?[^/]*\\.cc$")
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    endif()
  endforeach()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${OCTAVO_UNITY} UNITY_BUILD_MODE GROUP)
  if(OCTAVO_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # By default GCC collects its garbage from 128 MB on, which costs such a unit 6% of its time.
    target_compile_options(${name} PRIVATE --param=ggc-min-heapsize=786432)
  endif()
  if(arg_NUMERIC)
    target_compile_options(${name} PRIVATE "$<$<CONFIG:Release>:-O2>"
      "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-fno-inline-functions>")
  else()
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  if(arg_PRECOMPILE)
    set(own support/error.h graph/ir/graph.h graph/compile/runner.h runtime/ops/all.h)
    list(TRANSFORM own PREPEND ${PROJECT_SOURCE_DIR}/)
    target_precompile_headers(${name} PRIVATE
      <algorithm> <cmath> <filesystem> <functional> <list> <map> <memory> <numeric> <optional>
      <random> <ranges> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h>
      ${own})
  endif()
endfunction()
