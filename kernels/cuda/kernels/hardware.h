// All that the kernels use of the hardware. Under nvcc these are its instructions; any other
// compiler gets declarations, which the tests' emulation defines.
//
// Every lane of a warp must reach a shuffle or a matrix instruction, and every thread of a block a
// barrier.

#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__

#define OCTAVO_DEVICE __device__ __forceinline__
#define OCTAVO_DEVICE_CALL __device__ __noinline__ inline
#define OCTAVO_UNROLL _Pragma("unroll")

namespace octavo::cuda {

OCTAVO_DEVICE int ThreadIndex() { return static_cast<int>(threadIdx.x); }
OCTAVO_DEVICE int32_t BlockIndex() { return static_cast<int32_t>(blockIdx.x); }
OCTAVO_DEVICE void SyncBlock() { __syncthreads(); }

template <typename T>
OCTAVO_DEVICE T& Shared() {
  __shared__ T memory;
  return memory;
}

OCTAVO_DEVICE int64_t ShuffleXor(int64_t value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, static_cast<long long>(value), mask);
}

OCTAVO_DEVICE int32_t Dot4(uint32_t a, uint32_t b, int32_t sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

OCTAVO_DEVICE void MultiplyTile(const uint32_t (&a)[4], const uint32_t (&b)[2],
                                int32_t (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  // Turing has only a quarter of that shape, with the same places for its elements.
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
                 : "r"(a[i]), "r"(b[i / 2]));
  }
#endif
}

}  // namespace octavo::cuda

#else

#define OCTAVO_DEVICE inline
#define OCTAVO_DEVICE_CALL inline
#define OCTAVO_UNROLL

namespace octavo::cuda {

int ThreadIndex();  // Within its block.
int32_t BlockIndex();
void SyncBlock();

// The block's shared memory. A kernel uses one type.
void* SharedBytes(size_t bytes);
template <typename T>
T& Shared() {
  return *static_cast<T*>(SharedBytes(sizeof(T)));
}

// The value of the lane whose number differs in the bits of `mask`.
int64_t ShuffleXor(int64_t value, int mask);

// Adds the products of four pairs of signed bytes.
int32_t Dot4(uint32_t a, uint32_t b, int32_t sum);

// The warp adds A (16 by 32 signed bytes) times B (32 by 8) to its sums. Lane 4g + t holds:
//
//   a[i]      row g + 8 * (i % 2),   depths 16 * (i / 2) + 4t and the next three
//   b[i]      column g,              depths 16 * i + 4t and the next three
//   sums[i]   row g + 8 * (i / 2),   column 2t + i % 2
void MultiplyTile(const uint32_t (&a)[4], const uint32_t (&b)[2], int32_t (&sums)[4]);

}  // namespace octavo::cuda

#endif
