octavo_test(hosted machine_test.cc LIBRARIES octavo_tile_model)
