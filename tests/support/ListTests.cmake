# Run by ctest: asks `program` for its test cases. One that cannot answer becomes a failing test.
execute_process(COMMAND ${program} --list-test-cases --reporters=ctest --no-version
                OUTPUT_VARIABLE tests RESULT_VARIABLE failed)
if(failed)
  add_test(${name} ${program})
else()
  cmake_language(EVAL CODE "${tests}")
endif()
