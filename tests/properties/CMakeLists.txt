octavo_test(properties dim_test.cc onnx_export_test.cc open_shapes_test.cc
  properties_test.cc)
octavo_python_test(decoders OCTAVO_ONNX_PYTHON)
