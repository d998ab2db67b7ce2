octavo_library(octavo_shared_cases SOURCES manifest.cc PUBLIC octavo_test_support PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(octavo_shared_cases PRIVATE $<$<CONFIG:Release>:-O0>)

octavo_test(cases cases_test.cc damage_test.cc LIBRARIES octavo_shared_cases)
