octavo_test(quantizer
  accuracy_test.cc
  corpus_test.cc
  dynamic_test.cc
  recipe_test.cc
  recurrent_test.cc
  LIBRARIES octavo_shared_cases)
