octavo_test(quantizer
  accuracy_test.cc
  corpus_test.cc
  dynamic_test.cc
  recipe_test.cc
  recurrent_test.cc
  LIBRARIES octavo_shared_cases)
octavo_python_test(verdict OCTAVO_ONNX_PYTHON)
octavo_python_test(auto OCTAVO_ONNX_PYTHON)
octavo_python_test(limits OCTAVO_ONNX_PYTHON full)
