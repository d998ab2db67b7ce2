# A toolchain file for a Cortex-M0+. QEMU has none with enough memory, so the image runs on a
# Cortex-M3 that traps unaligned loads and stores, as an M0+ does.

set(core_flags -mcpu=cortex-m0plus -mthumb -mfloat-abi=soft)
set(machine mps2-an385)
include(${CMAKE_CURRENT_LIST_DIR}/boards/cortex-m.cmake)
