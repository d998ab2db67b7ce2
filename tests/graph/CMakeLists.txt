octavo_test(graph passes_test.cc)
