# cmake -DROOT=FOLDER -P CheckLayering.cmake
#
# Fails if a source file includes a header from a folder that its own may not use.

cmake_minimum_required(VERSION 3.25)

set(uses_runtime schema/)
set(uses_kernels/cuda runtime/)
# The list of all back ends lives beside the processor's, and names the GPU's by its one header.
set(uses_kernels/cpu schema/ runtime/ kernels/cuda/backend.h)
set(uses_quantizer schema/ runtime/ kernels/)
set(uses_tools ${uses_quantizer} quantizer/)
set(uses_python ${uses_tools} tools/)

set(ours "(\\.\\.|bench|examples|kernels|python|quantizer|runtime|schema|tests|tools)/")
set(checked 0)
foreach(folder IN ITEMS runtime kernels/cuda kernels/cpu quantizer tools python)
  list(JOIN uses_${folder} "|" allowed)
  set(patterns *.c *.cc *.cu *.h *.hpp *.inc)
  list(TRANSFORM patterns PREPEND ${ROOT}/${folder}/)
  file(GLOB_RECURSE files RELATIVE ${ROOT} ${patterns})
  foreach(file IN LISTS files)
    file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include *[<\"]${ours}")
    foreach(line IN LISTS lines)
      math(EXPR checked "${checked} + 1")
      string(REGEX REPLACE "^[^<\"]*.([^>\"]*).*" "\\1" header "${line}")
      if(NOT header MATCHES "^(${folder}/|${allowed})" OR header MATCHES "\\.\\./")
        message(SEND_ERROR " ${file} may not include ${header}")
      endif()
    endforeach()
  endforeach()
endforeach()
if(checked EQUAL 0)
  message(FATAL_ERROR "'${ROOT}' holds no sources to check")
endif()
