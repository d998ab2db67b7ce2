octavo_library(octavo_cuda_cases SOURCES cases.cc commands.cc float_cases.cc layer_cases.cc networks.cc
  PUBLIC octavo_kernel_cases)
target_compile_options(octavo_cuda_cases PRIVATE $<$<CONFIG:Release>:-O1>)

# It must start on a machine that has only the C library and a driver. The linker drops the shared
# libraries that it never calls, and check/main.cc compiles {fmt} itself.
file(GLOB check_sources CONFIGURE_DEPENDS check/*.cc)
add_executable(octavo-gpu-check EXCLUDE_FROM_ALL ${check_sources})
target_link_libraries(octavo-gpu-check PRIVATE octavo_cuda_cases octavo_cuda_host)
target_compile_options(octavo-gpu-check PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(octavo-gpu-check PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed -s
  LINKER:--undefined=XXH3_64bits_withSeed -l:libxxhash.a)

# The emulation switches stacks in x86-64 assembly.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  octavo_test(cuda
    block.cc emulated_device.cc ${tests} ../cases/manifest.cc
    LIBRARIES octavo_test_layers octavo_cuda_cases octavo_cuda_host nlohmann_json::nlohmann_json)
  # The kernels are always sanitized. The rest is left fast.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  set_property(SOURCE emulated_device.cc PROPERTY COMPILE_OPTIONS ${sanitizers} -g1 -fno-strict-aliasing)
  set_property(SOURCE block.cc PROPERTY COMPILE_OPTIONS -O3)
  target_link_options(cuda_test PRIVATE ${sanitizers})
  list(JOIN OCTAVO_CUDA_ARCHITECTURES "," architectures)
  set_property(SOURCE disassembly_test.cc toolkit_test.cc PROPERTY COMPILE_DEFINITIONS
    OCTAVO_CUDA=$<BOOL:${OCTAVO_CUDA}> OCTAVO_BINARY_DIR="${PROJECT_BINARY_DIR}"
    OCTAVO_CUDA_ARCHITECTURES=",${architectures},")
  if(OCTAVO_CUDA)
    add_dependencies(cuda_test octavo-gpu-check)
  endif()
endif()
