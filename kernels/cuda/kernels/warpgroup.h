// Hopper's matrix instruction, which four warps issue together and which reads its second operand
// straight from shared memory. Only sm_90a has it. As with hardware.h, the tests emulate it.

#pragma once

#include <span>

#include "kernels/cuda/kernels/hardware.h"

namespace octavo::cuda {

// Lets the instruction see what this thread has written to shared memory, after the next barrier.
OCTAVO_INSTRUCTION void PublishToWarpgroups();

// Starts to do what MultiplyTile(a[i], part i of B's columns 8j to 8j + 7, sums[j]) would, for all
// i and j. Each column of B is a line of 32 * kParts bytes, swizzled as in tile_layout.h, from an
// offset that is a multiple of 1024. Until the wait, B must stay and the sums may not be touched.
template <int kParts, int kPairs>
OCTAVO_DEVICE void StartGroupProduct(const uint32_t (&a)[kParts][4], int b_at,
                                     int32_t (&sums)[kPairs][4]);
template <int kPairs>
OCTAVO_DEVICE void AwaitGroupProduct(int32_t (&sums)[kPairs][4]);

#ifdef __CUDACC__

OCTAVO_DEVICE void PublishToWarpgroups() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#define OCTAVO_SUMS(j) "+r"(sums[j][0]), "+r"(sums[j][1]), "+r"(sums[j][2]), "+r"(sums[j][3])

OCTAVO_DEVICE void StartPart(const uint32_t (&a)[4], uint64_t b, int32_t (&sums)[8][4]) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, 1;"
      : OCTAVO_SUMS(0), OCTAVO_SUMS(1), OCTAVO_SUMS(2), OCTAVO_SUMS(3), OCTAVO_SUMS(4),
        OCTAVO_SUMS(5), OCTAVO_SUMS(6), OCTAVO_SUMS(7)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
      : "memory");
}

OCTAVO_DEVICE void StartPart(const uint32_t (&a)[4], uint64_t b, int32_t (&sums)[16][4]) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
      "{%64, %65, %66, %67}, %68, 1;"
      : OCTAVO_SUMS(0), OCTAVO_SUMS(1), OCTAVO_SUMS(2), OCTAVO_SUMS(3), OCTAVO_SUMS(4),
        OCTAVO_SUMS(5), OCTAVO_SUMS(6), OCTAVO_SUMS(7), OCTAVO_SUMS(8), OCTAVO_SUMS(9),
        OCTAVO_SUMS(10), OCTAVO_SUMS(11), OCTAVO_SUMS(12), OCTAVO_SUMS(13), OCTAVO_SUMS(14),
        OCTAVO_SUMS(15)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
      : "memory");
}

// Stops the compiler from moving a use of the sums across this point.
template <int kPairs>
OCTAVO_DEVICE void Hold(int32_t (&sums)[kPairs][4]) {
  OCTAVO_UNROLL
  for (int j = 0; j < kPairs; ++j) asm volatile("" : OCTAVO_SUMS(j)::"memory");
}

#undef OCTAVO_SUMS

// B's descriptor has its swizzle, the step between groups of 8 lines, and its address, the last two
// in chunks.
template <int kParts, int kPairs>
OCTAVO_DEVICE void StartGroupProduct(const uint32_t (&a)[kParts][4], int b_at,
                                     int32_t (&sums)[kPairs][4]) {
  static_assert(kParts == 2 || kParts == 4);
  constexpr uint64_t kForm = uint64_t{4 / kParts} << 62 | uint64_t{16 * kParts} << 32 | 1 << 16;
  const uint64_t b = kForm | (SharedAddress(b_at) & 0x3FFFF) >> 4;
  Hold(sums);
  OCTAVO_UNROLL
  for (const auto& part : a)
    asm volatile("" ::"r"(part[0]), "r"(part[1]), "r"(part[2]), "r"(part[3]) : "memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  OCTAVO_UNROLL
  for (int i = 0; i < kParts; ++i) StartPart(a[i], b + 2 * i, sums);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPairs>
OCTAVO_DEVICE void AwaitGroupProduct(int32_t (&sums)[kPairs][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  Hold(sums);
}

#else

void StartGroupProduct(std::span<const uint32_t[4]> a, int b_at);
void FinishGroupProduct(std::span<int32_t[4]> sums);

template <int kParts, int kPairs>
void StartGroupProduct(const uint32_t (&a)[kParts][4], int b_at, int32_t (& /*sums*/)[kPairs][4]) {
  StartGroupProduct(a, b_at);
}
template <int kPairs>
void AwaitGroupProduct(int32_t (&sums)[kPairs][4]) {
  FinishGroupProduct(sums);
}

#endif

}  // namespace octavo::cuda
