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

# octavo_python_test(NAME VARIABLE [LABEL])
#
# Runs NAME_test.py in the Python that the environment variable names, which ./dev sets. Without it
# the test is skipped.
function(octavo_python_test name variable)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(script "[ -n \"$${variable}\" ] || exit 77; exec \"$${variable}\" -B \"$0\"")
  add_test(NAME ${folder}/${name}
           COMMAND sh -c "${script}" ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(${folder}/${name} PROPERTIES
    ENVIRONMENT "OCTAVO=$<TARGET_FILE:octavo>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support"
    SKIP_RETURN_CODE 77 LABELS "${ARGN}" TIMEOUT 3600)
endfunction()

add_subdirectory(cases)
add_subdirectory(kernels)
add_subdirectory(hosted)
add_subdirectory(graph)
add_subdirectory(formats)
add_subdirectory(data)
add_subdirectory(quantizer)
add_subdirectory(properties)
add_subdirectory(embedding)
add_subdirectory(packages)
add_subdirectory(cuda)
add_subdirectory(training)
add_subdirectory(tools)
add_subdirectory(released)
add_subdirectory(manual)
add_subdirectory(fuzz)

set(check_layering -P ${CMAKE_CURRENT_SOURCE_DIR}/CheckLayering.cmake)
add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} ${check_layering})
file(CONFIGURE OUTPUT tangled/graph/ir/graph.h CONTENT "#include \"graph/passes/passes.h\"\n")
add_test(NAME layering/refusal
         COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_BINARY_DIR}/tangled ${check_layering})
set_tests_properties(layering/refusal PROPERTIES
  PASS_REGULAR_EXPRESSION "graph/ir/graph.h may not include graph/passes/passes.h")
