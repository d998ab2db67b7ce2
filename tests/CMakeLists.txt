add_subdirectory(support)

# octavo_test(NAME SOURCE... [LIBRARIES TARGET...])
#
# Builds the doctest program NAME_test. Each of its test cases is a ctest test of its own, labelled
# with its suite: put slow cases in the suite "full".
function(octavo_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE octavo_test_support ${arg_LIBRARIES})
  target_compile_options(${name}_test PRIVATE $<$<CONFIG:Release>:-O1>)  # Halves the build time.
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}_test.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "
    set(name ${name})
    set(program [[$<TARGET_FILE:${name}_test>]])
    include([[${PROJECT_SOURCE_DIR}/tests/support/ListTests.cmake]])")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

add_subdirectory(cases)
add_subdirectory(kernels)
add_subdirectory(onnx)
add_subdirectory(quantizer)
add_subdirectory(embedding)
add_subdirectory(packages)
add_subdirectory(cuda)
add_subdirectory(training)
