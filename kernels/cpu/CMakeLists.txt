octavo_library(octavo_reference EMBEDDED SOURCES reference/*.cc PUBLIC octavo_runtime)
octavo_library(octavo_small EMBEDDED COLD SOURCES small/*.cc PUBLIC octavo_reference)
octavo_library(octavo_tuned EMBEDDED SOURCES targets/*.cc tuned/*.cc PUBLIC octavo_reference)
# GCC 12 warns of the undefined lanes in its own intrinsics, and of vectors that only inline
# functions pass.
set(OCTAVO_INTRINSICS_OPTIONS -Wno-psabi -Wno-uninitialized
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> CACHE INTERNAL "")
target_compile_options(octavo_tuned PRIVATE ${OCTAVO_INTRINSICS_OPTIONS})

# Both libraries are only headers, which serve for any processor.
find_path(OCTAVO_GEMMLOWP_DIR gemmlowp/public/gemmlowp.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(OCTAVO_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED NO_CMAKE_FIND_ROOT_PATH)
octavo_library(octavo_portable SOURCES portable/*.cc PUBLIC octavo_runtime)
target_include_directories(octavo_portable SYSTEM PRIVATE ${OCTAVO_EIGEN_DIR})
target_compile_options(octavo_portable PRIVATE -idirafter${OCTAVO_GEMMLOWP_DIR})
