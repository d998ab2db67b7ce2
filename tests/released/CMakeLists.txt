octavo_python_test(files OCTAVO_ONNX_PYTHON)
octavo_test(released fingerprints_test.cc)
