# A toolchain file for RV32IMAC, with Debian's gcc-riscv64-unknown-elf and picolibc.

include(${CMAKE_CURRENT_LIST_DIR}/boards/common.cmake)
if(NOT FIRMWARE_COMPILER STREQUAL "gcc")
  message(FATAL_ERROR "FIRMWARE_COMPILER is '${FIRMWARE_COMPILER}', and must be gcc for RV32")
endif()

set(CMAKE_SYSTEM_PROCESSOR riscv32)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-riscv32 -M virt -bios none ${qemu_flags})
set(FIRMWARE_CORE riscv)
set(FIRMWARE_BOARD virt)

set(CMAKE_C_COMPILER riscv64-unknown-elf-gcc)
# Not g++, which would link libstdc++.
set(CMAKE_CXX_COMPILER riscv64-unknown-elf-gcc)
set(CMAKE_C_FLAGS_INIT "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs -Os")

# Debian has no C++ library for this compiler, and the runtime needs only its headers. Those for a
# Cortex-M3 fit: the same GCC, the same sizes of types, and newlib, from which picolibc descends.
find_arm_library_headers(libstdcxx newlib -mcpu=cortex-m3 -mthumb)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${libstdcxx})
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
