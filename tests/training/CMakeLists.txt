octavo_test(training fake_quant_test.cc finetune_test.cc gradients_test.cc)

add_test(NAME training/manual COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py)
set_tests_properties(training/manual PROPERTIES ENVIRONMENT OCTAVO=$<TARGET_FILE:octavo>)
