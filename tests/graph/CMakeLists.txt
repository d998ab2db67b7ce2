octavo_test(graph dead_channels_test.cc passes_test.cc)
