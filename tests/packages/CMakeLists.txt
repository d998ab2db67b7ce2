# Each check uses Octavo from outside the checkout, as its users do.

# octavo_package_test(NAME CHECK [LABEL])
function(octavo_package_test name check)
  add_test(NAME "packages: ${name}"
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${PROJECT_BINARY_DIR})
  set_tests_properties("packages: ${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS "packages;${ARGN}"
                       TIMEOUT 1800)
endfunction()

# octavo_bundle_test(NAME "CHECK [ARGUMENT...]" [LABEL])
function(octavo_bundle_test name check)
  separate_arguments(check)
  add_test(NAME "bundle: ${name}"
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle.sh ${PROJECT_BINARY_DIR} ${check})
  set_tests_properties("bundle: ${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS "packages;${ARGN}"
                       TIMEOUT 1800)
endfunction()

# A sanitized library cannot be used by ordinary programs.
if(NOT OCTAVO_INSTALL OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

octavo_package_test("the documented programs build against an install" install)
octavo_package_test("the .deb runs the main job" deb)
octavo_package_test("the static benchmark agrees with the hosted one" static_bench)
octavo_package_test("FetchContent needs none of the tools' libraries" fetch_configure)
octavo_package_test("a program builds against a git URL" fetch_build full)
octavo_package_test("the static benchmark for Arm gives the same checksum" arm_bench full)
octavo_package_test("the library and the benchmark for Windows give the same bits" windows full)
octavo_package_test("a wheel runs the main job in a bare system" wheel full)
octavo_package_test("pip installs from a git URL" pip_git full)

octavo_bundle_test("no two sources have the same name" names)
octavo_bundle_test("Clang takes it as C++17 without a warning" "cxx17 clang++-19" full)
octavo_bundle_test("GCC takes it as C++17 without a warning" "cxx17 g++" full)
octavo_bundle_test("the Arduino sketch gives the host's bits" arduino full)
octavo_bundle_test("a PlatformIO project gives the host's bits" platformio full)
foreach(build IN ITEMS "cortex-m0plus gcc" "cortex-m4f gcc -mno-unaligned-access"
                       "cortex-m4f clang -O2 -mno-unaligned-access" "cortex-m55 gcc -O2"
                       "cortex-m55 clang" "rv32 gcc")
  octavo_bundle_test("the example gives the host's bits on ${build}" "core ${build}" full)
endforeach()

if(OCTAVO_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME "packages: the Python API"
           COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tests/python/api_test.py)
  set_tests_properties("packages: the Python API" PROPERTIES LABELS packages
                       ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  octavo_python_test(chat OCTAVO_EXPORTERS_PYTHON full)
  octavo_python_test(decoder OCTAVO_ONNX_PYTHON)
  octavo_python_test(sentence_embeddings OCTAVO_EXPORTERS_PYTHON full)
  octavo_python_test(torch OCTAVO_EXPORTERS_PYTHON full)
  set_property(TEST packages/chat packages/decoder packages/sentence_embeddings packages/torch
               PROPERTY ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_append:${PROJECT_BINARY_DIR}/python)
else()
  octavo_package_test("the Python API" no_python)
endif()
