# The host's side needs no toolkit, so the tests can run it against their emulation anywhere.
file(GLOB host_sources CONFIGURE_DEPENDS *.cc)
list(FILTER host_sources EXCLUDE REGEX "/(absent|backend)\\.cc$")
octavo_library(octavo_cuda_host
  SOURCES ${host_sources}
  PUBLIC octavo_runtime)
octavo_converter(octavo_cuda_host NUMERIC)
set_target_properties(octavo_cuda_host PROPERTIES EXCLUDE_FROM_ALL ON)

# With an explicit ON, a missing toolkit is an error.
if(NOT DEFINED OCTAVO_CUDA AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
endif()
option(OCTAVO_CUDA "Build the cuda back end; on if the CUDA Toolkit is found" ${CUDAToolkit_FOUND})
set(OCTAVO_CUDA_ARCHITECTURES 75-virtual 80 90 CACHE STRING
    "Compute capabilities to compile machine code and PTX for, or with -virtual PTX alone")

if(NOT OCTAVO_CUDA)
  octavo_library(octavo_cuda SOURCES absent.cc PUBLIC octavo_runtime)
  # Never linked: it gives the linter the flags for this file.
  add_library(octavo_cuda_unused OBJECT EXCLUDE_FROM_ALL backend.cc)
  target_link_libraries(octavo_cuda_unused PRIVATE octavo_options)
  return()
endif()

find_package(CUDAToolkit 12 REQUIRED GLOBAL)
set(targets)
# Machine code serves only the later desktop GPUs of its major version. A Jetson needs PTX.
foreach(architecture IN LISTS OCTAVO_CUDA_ARCHITECTURES)
  string(REPLACE -virtual "" number ${architecture})
  list(APPEND targets -gencode=arch=compute_${number},code=compute_${number})
  if(number STREQUAL architecture)
    list(APPEND targets -gencode=arch=compute_${number},code=sm_${number})
  endif()
endforeach()

set(warpgroups 0)
if(90 IN_LIST OCTAVO_CUDA_ARCHITECTURES)
  set(warpgroups 1)
endif()

# compile_cuda(NAME GENCODE...). One command, since CMake 3.25.1 cannot ask nvcc for C++20. Without
# --fmad=false, floats would round differently from the CPU's.
set(objects)
macro(compile_cuda name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  list(APPEND objects ${object})
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${object}
            -std=c++20 -O1 -I${PROJECT_SOURCE_DIR} -ccbin ${CMAKE_CXX_COMPILER} ${ARGN}
            -DOCTAVO_CUDA_WARPGROUPS=${warpgroups}
            --expt-relaxed-constexpr --fmad=false -Xptxas=--warn-on-spills
            -Xcompiler=-fPIC,-fvisibility=hidden -MD -MF ${object}.d
            "$<$<BOOL:${OCTAVO_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>"
    DEPENDS ${name}.cu
    DEPFILE ${object}.d
    COMMENT "Compiling ${name}.cu"
    COMMAND_EXPAND_LISTS VERBATIM)
endmacro()
compile_cuda(gpu ${targets})
if(warpgroups)
  compile_cuda(warpgroups -gencode=arch=compute_90a,code=sm_90a)
endif()
octavo_library(octavo_cuda COLD SOURCES backend.cc ${objects}
  PUBLIC octavo_cuda_host PRIVATE CUDA::cudart_static)
