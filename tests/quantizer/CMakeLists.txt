octavo_test(quantizer
  accuracy_test.cc
  corpus_test.cc
  dynamic_test.cc
  judge_test.cc
  recipe_test.cc
  recurrent_test.cc
  LIBRARIES octavo_shared_cases)
octavo_python_test(verdict OCTAVO_ONNX_PYTHON)
octavo_python_test(attention OCTAVO_ONNX_PYTHON)
octavo_python_test(auto OCTAVO_ONNX_PYTHON)
octavo_python_test(decoder OCTAVO_ONNX_PYTHON)
octavo_python_test(limits OCTAVO_ONNX_PYTHON full)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")  # Sanitized, these models would take hours.
  octavo_python_test(encoders OCTAVO_EXPORTERS_PYTHON full)
  octavo_python_test(language_models OCTAVO_EXPORTERS_PYTHON full)
  set_tests_properties(quantizer/encoders quantizer/language_models PROPERTIES TIMEOUT 7200)
endif()
octavo_python_test(streams OCTAVO_ONNX_PYTHON)
