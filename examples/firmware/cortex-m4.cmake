# A toolchain file for a Cortex-M4 without an FPU.

set(core_flags -mcpu=cortex-m4 -mthumb -mfloat-abi=soft)
set(machine mps2-an386)
include(${CMAKE_CURRENT_LIST_DIR}/boards/cortex-m.cmake)
