octavo_test(graph dead_channels_test.cc passes_test.cc rules_test.cc LIBRARIES octavo_schema)
