cmake_minimum_required(VERSION 3.20)
project(Firmware LANGUAGES C CXX)

set(MODEL "" CACHE FILEPATH "A header named model.h, from `octavo convert`")
set(OCTAVO_RUNTIME ${PROJECT_SOURCE_DIR}/.. CACHE PATH "The folder octavo-runtime")
set(FIRMWARE_FLAGS "" CACHE STRING "More flags for all sources, such as -O2 -mno-unaligned-access")
if(NOT MODEL MATCHES "/model\\.h$")
  message(FATAL_ERROR "Pass -DMODEL=/path/to/model.h")
endif()
if(NOT FIRMWARE_BOARD)
  message(FATAL_ERROR "Pass a toolchain file of this folder, such as --toolchain cortex-m4.cmake")
endif()

separate_arguments(flags UNIX_COMMAND "${FIRMWARE_FLAGS}")
add_compile_options(${flags})

add_subdirectory(${OCTAVO_RUNTIME} octavo-runtime)
octavo_keep_types_of(${MODEL})

add_library(board OBJECT board.c boards/${FIRMWARE_CORE}.c)
string(TOUPPER BOARD_${FIRMWARE_BOARD} board_macro)
target_compile_definitions(board PRIVATE ${board_macro})
target_include_directories(board PUBLIC .)
target_link_options(board INTERFACE
  -nostartfiles -T${PROJECT_SOURCE_DIR}/boards/${FIRMWARE_BOARD}.ld -T${PROJECT_SOURCE_DIR}/board.ld
  -Wl,--gc-sections)

add_executable(firmware main.c)
cmake_path(GET MODEL PARENT_PATH model_folder)
target_include_directories(firmware PRIVATE ${model_folder})
target_link_libraries(firmware PRIVATE board octavo::octavo)
target_link_options(firmware PRIVATE -Wl,-Map=firmware.map)

# CMake puts the toolchain file's emulator before the image. Its files are in the build folder.
add_custom_target(run COMMAND firmware USES_TERMINAL)
add_dependencies(run firmware)
