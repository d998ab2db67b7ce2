set(schemas)
foreach(schema IN ITEMS octavo tflite)
  set(source ${PROJECT_SOURCE_DIR}/schema/${schema}.fbs)
  add_custom_command(OUTPUT ${schema}.bfbs DEPENDS ${source} VERBATIM
    COMMAND ${OCTAVO_FLATC} --binary --schema --no-warnings ${source})
  list(APPEND schemas ${schema}.bfbs)
endforeach()

octavo_library(octavo_fuzz_targets
  SOURCES fields.cc graphs.cc targets.cc ${schemas}
  PUBLIC octavo_kernel_cases)
target_compile_definitions(octavo_fuzz_targets PRIVATE
  OCTAVO_BINARY_SCHEMAS="${CMAKE_CURRENT_BINARY_DIR}")
# These spend their time in the code that they test.
target_compile_options(octavo_fuzz_targets PRIVATE $<$<CONFIG:Release>:-O0>)
octavo_test(fuzz fuzz_test.cc LIBRARIES octavo_fuzz_targets)
set_property(SOURCE fuzz_test.cc PROPERTY COMPILE_OPTIONS -O0)

# In any other build this only gives the linter the flags for its file.
add_library(octavo_libfuzzer OBJECT EXCLUDE_FROM_ALL libfuzzer.cc)
target_link_libraries(octavo_libfuzzer PUBLIC octavo_fuzz_targets)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Fuzz")
  return()
endif()

# The image decoder and the TOML parser are built here as well, so that the fuzzer can follow
# their branches and check their memory. Their arithmetic is not ours to hold to UBSan. As in
# Debian's libraries, only the first keeps its assertions; optimizing would assume the second's.
file(CONFIGURE OUTPUT toml.cc CONTENT "#define TOML_IMPLEMENTATION\n#include <toml++/toml.h>\n")
file(CONFIGURE OUTPUT stb.cc CONTENT "#define STB_IMAGE_IMPLEMENTATION\n#include <stb/stb_image.h>\n")
# The tests' library has a main of its own, beside the rest of doctest.
file(CONFIGURE OUTPUT doctest.cc CONTENT "#define DOCTEST_CONFIG_IMPLEMENT\n#include <doctest/doctest.h>\n")
add_executable(octavo-fuzz doctest.cc stb.cc toml.cc)
target_link_libraries(octavo-fuzz PRIVATE octavo_libfuzzer)
target_link_options(octavo-fuzz PRIVATE -fsanitize=fuzzer)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/stb.cc PROPERTY COMPILE_OPTIONS
  -fno-sanitize=undefined -fsanitize-coverage=trace-cmp)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/toml.cc PROPERTY COMPILE_OPTIONS
  -fno-sanitize=undefined -O0 -DNDEBUG -DTOML_HEADER_ONLY=0 -DTOML_SHARED_LIB=1)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/doctest.cc fields.cc PROPERTY COMPILE_OPTIONS
  -fno-sanitize=all -fno-sanitize-coverage=inline-8bit-counters,pc-table)
# Watching comparisons finds the words that headers need, but would slow the kernels severalfold.
target_compile_options(octavo_data PRIVATE -fsanitize-coverage=trace-cmp)
# With the sanitizers, optimizing each of these takes minutes.
get_target_property(tuned octavo_tuned SOURCES)
list(FILTER tuned INCLUDE REGEX "^targets/")
list(TRANSFORM tuned PREPEND ${PROJECT_SOURCE_DIR}/kernels/cpu/)
set_property(SOURCE ${tuned} TARGET_DIRECTORY octavo_tuned APPEND PROPERTY COMPILE_OPTIONS -O0)
