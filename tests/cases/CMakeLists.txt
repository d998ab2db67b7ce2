find_package(nlohmann_json REQUIRED)
octavo_test(cases cases_test.cc manifest.cc LIBRARIES nlohmann_json::nlohmann_json)
