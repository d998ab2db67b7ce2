add_subdirectory(reference)
add_subdirectory(small)

octavo_library(octavo_tuned EMBEDDED
  SOURCES
    targets/amx.cc
    targets/avx2.cc
    targets/avx512.cc
    targets/avxvnni.cc
    targets/neon.cc
    tuned/copy_plan.cc
    tuned/depthwise_plan.cc
    tuned/drivers.cc
    tuned/gate_product.cc
    tuned/gemm_plan.cc
    tuned/image_run.cc
    tuned/layer.cc
    tuned/row_plan.cc
    tuned/table_run.cc
    tuned/winograd_plan.cc
  PUBLIC octavo_reference)
# GCC 12 warns of the undefined lanes in its own intrinsics, and of vectors that only inline
# functions pass.
set(OCTAVO_INTRINSICS_OPTIONS -Wno-psabi -Wno-uninitialized
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> CACHE INTERNAL "")
target_compile_options(octavo_tuned PRIVATE ${OCTAVO_INTRINSICS_OPTIONS})

# Both libraries are only headers, which serve for any processor.
find_path(OCTAVO_GEMMLOWP_DIR gemmlowp/public/gemmlowp.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(OCTAVO_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED NO_CMAKE_FIND_ROOT_PATH)
octavo_library(octavo_portable SOURCES portable/eigen_backend.cc portable/gemmlowp_backend.cc
  PUBLIC octavo_runtime)
target_include_directories(octavo_portable SYSTEM PRIVATE ${OCTAVO_EIGEN_DIR})
target_compile_options(octavo_portable PRIVATE -idirafter${OCTAVO_GEMMLOWP_DIR})

find_package(Threads REQUIRED)
octavo_library(octavo_cpu COLD
  SOURCES
    backends.cc
    cores.cc
    features.cc
    hosted_interpreter.cc
    self_test.cc
    thread_pool.cc
  PUBLIC octavo_cuda octavo_portable octavo_small octavo_tuned Threads::Threads
  PRIVATE octavo_schema)
