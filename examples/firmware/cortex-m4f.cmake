# A toolchain file for a Cortex-M4 with its FPU.

set(core_flags -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16)
set(machine mps2-an386)
include(${CMAKE_CURRENT_LIST_DIR}/boards/cortex-m.cmake)
