# What the toolchain files share.

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FIRMWARE_COMPILER)
set(FIRMWARE_COMPILER gcc CACHE STRING "gcc, or clang for Arm. Choose it in a new build folder.")

# With `-icount shift=0`, each instruction takes one nanosecond.
set(qemu_flags -nographic -semihosting -icount shift=0 -kernel)

# Gives the folders of libstdc++'s and newlib's headers, as Arm's GCC has them for these flags.
function(find_arm_library_headers cxx_variable c_variable)
  execute_process(COMMAND arm-none-eabi-g++ ${ARGN} -E -v -x c++ /dev/null
                  OUTPUT_QUIET ERROR_VARIABLE report RESULT_VARIABLE failed)
  if(failed OR NOT report MATCHES "<\\.\\.\\.>[^\n]*\n(.*/c\\+\\+/.*)\nEnd of")
    message(FATAL_ERROR "Install gcc-arm-none-eabi and libstdc++-arm-none-eabi-newlib")
  endif()
  string(REPLACE "\n" ";" folders "${CMAKE_MATCH_1}")
  list(TRANSFORM folders STRIP)
  list(GET folders -1 newlib)  # Between the two are the compiler's own.
  list(FILTER folders INCLUDE REGEX "/c\\+\\+/")
  set(${cxx_variable} ${folders} PARENT_SCOPE)
  set(${c_variable} ${newlib} PARENT_SCOPE)
endfunction()
