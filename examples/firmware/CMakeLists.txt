cmake_minimum_required(VERSION 3.20)
project(Firmware LANGUAGES C CXX)

set(MODEL "" CACHE FILEPATH "A header named model.h, from `octavo convert`")
set(OCTAVO_RUNTIME ${PROJECT_SOURCE_DIR}/.. CACHE PATH "The folder octavo-runtime")
if(NOT MODEL MATCHES "/model\\.h$")
  message(FATAL_ERROR "Pass -DMODEL=/path/to/model.h")
endif()

add_subdirectory(${OCTAVO_RUNTIME} octavo-runtime)
octavo_keep_types_of(${MODEL})

add_executable(firmware board.c main.c)
cmake_path(GET MODEL PARENT_PATH model_folder)
target_include_directories(firmware PRIVATE ${model_folder})
target_link_libraries(firmware PRIVATE octavo::octavo)
target_link_options(firmware PRIVATE
  -nostartfiles -T${PROJECT_SOURCE_DIR}/board.ld -Wl,--gc-sections -Wl,-Map=firmware.map)
