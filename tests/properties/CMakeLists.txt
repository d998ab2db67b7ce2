octavo_test(properties random_graph.cc properties_test.cc)
