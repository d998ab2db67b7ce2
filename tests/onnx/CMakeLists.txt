# These compare with ONNX's own packages, in the Python that the variable names. ./dev sets it.
function(octavo_onnx_test name variable)
  set(script "[ -n \"$${variable}\" ] || exit 77; exec \"$${variable}\" -B \"$0\"")
  add_test(NAME onnx/${name} COMMAND sh -c "${script}" ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(onnx/${name} PROPERTIES
    ENVIRONMENT OCTAVO=$<TARGET_FILE:octavo> SKIP_RETURN_CODE 77 LABELS "${ARGN}")
endfunction()

octavo_onnx_test(corpus OCTAVO_ONNX_PYTHON)
octavo_onnx_test(graphs OCTAVO_ONNX_PYTHON)
octavo_onnx_test(nodes OCTAVO_ONNX_PYTHON)
octavo_onnx_test(exporters OCTAVO_EXPORTERS_PYTHON full)
