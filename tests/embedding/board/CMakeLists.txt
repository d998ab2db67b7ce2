# Firmware that holds every kernel, for firmware_test.cc. It takes the example's toolchain files.

cmake_minimum_required(VERSION 3.20)
project(RunCases LANGUAGES C CXX)

set(MODEL ${PROJECT_SOURCE_DIR}/model.h CACHE FILEPATH "")
add_subdirectory(${BUNDLE}/example example EXCLUDE_FROM_ALL)

separate_arguments(flags UNIX_COMMAND "${FIRMWARE_FLAGS}")
add_executable(run_cases run_cases.cc)
target_compile_features(run_cases PRIVATE cxx_std_17)
target_compile_options(run_cases PRIVATE ${flags} -fno-exceptions -fno-rtti)
target_include_directories(run_cases PRIVATE ${PROJECT_SOURCE_DIR}/../../..)
target_link_libraries(run_cases PRIVATE board octavo::octavo)
add_custom_target(run_all COMMAND run_cases USES_TERMINAL)
add_dependencies(run_all run_cases)
