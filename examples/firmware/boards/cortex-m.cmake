# Debian's gcc-arm-none-eabi, or Clang with that GCC's libraries, for `core_flags` and `machine`.

include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -M ${machine} ${qemu_flags})
set(FIRMWARE_CORE cortex_m)
string(REGEX MATCH "^mps." FIRMWARE_BOARD ${machine})

list(JOIN core_flags " " flags)
set(CMAKE_C_FLAGS_INIT "${flags} -Os")
if(FIRMWARE_COMPILER STREQUAL "gcc")
  set(CMAKE_C_COMPILER arm-none-eabi-gcc)
  set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
elseif(FIRMWARE_COMPILER STREQUAL "clang")
  find_program(CMAKE_C_COMPILER NAMES clang-19 clang REQUIRED)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-19 clang++ REQUIRED)
  set(CMAKE_C_COMPILER_TARGET arm-none-eabi)
  set(CMAKE_CXX_COMPILER_TARGET arm-none-eabi)
  find_arm_library_headers(libstdcxx newlib ${core_flags})
  set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${newlib})
  set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${libstdcxx} ${newlib})
  # The libraries have GCC's short enums. Clang would also keep a frame pointer, which GCC does not.
  string(APPEND CMAKE_C_FLAGS_INIT " -nostdlibinc -fshort-enums -fomit-frame-pointer")
  # GCC links, since it knows which build of its libraries suits the core.
  set(CMAKE_C_LINK_EXECUTABLE
      "arm-none-eabi-g++ ${flags} -z noexecstack <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
  set(CMAKE_CXX_LINK_EXECUTABLE ${CMAKE_C_LINK_EXECUTABLE})
else()
  message(FATAL_ERROR "FIRMWARE_COMPILER is '${FIRMWARE_COMPILER}', and must be gcc or clang")
endif()
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
