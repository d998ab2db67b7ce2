octavo_python_test(manual OCTAVO_ONNX_PYTHON)
# A sanitized module cannot be loaded into an ordinary Python.
if(OCTAVO_PYTHON AND OCTAVO_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  octavo_python_test(walks OCTAVO_EXPORTERS_PYTHON full)
  set_property(TEST manual/walks
               PROPERTY ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_append:${PROJECT_BINARY_DIR}/python)
endif()
