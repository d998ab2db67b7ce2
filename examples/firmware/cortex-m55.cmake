# A toolchain file for a Cortex-M55 with Helium and its FPU.

set(core_flags -mcpu=cortex-m55 -mthumb -mfloat-abi=hard)
set(machine mps3-an547)
include(${CMAKE_CURRENT_LIST_DIR}/boards/cortex-m.cmake)
