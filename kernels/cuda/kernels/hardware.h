// All that the kernels use of the hardware. Under nvcc these are its instructions; any other
// compiler gets the declarations alone, which the tests' emulation defines.
//
// Every lane of a warp must reach a shuffle or a matrix instruction, and every thread of a block a
// barrier.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define OCTAVO_DEVICE __device__ __forceinline__
#define OCTAVO_DEVICE_CALL __device__ __noinline__ inline
#define OCTAVO_INSTRUCTION OCTAVO_DEVICE
#define OCTAVO_UNROLL _Pragma("unroll")
#define OCTAVO_UNROLL_TWICE _Pragma("unroll 2")
#define OCTAVO_ROLLED _Pragma("unroll 1")
#else
#define OCTAVO_DEVICE inline
#define OCTAVO_DEVICE_CALL inline
#define OCTAVO_INSTRUCTION
#define OCTAVO_UNROLL
#define OCTAVO_UNROLL_TWICE
#define OCTAVO_ROLLED
#endif

namespace octavo::cuda {

OCTAVO_INSTRUCTION int ThreadIndex();  // Within its block.
OCTAVO_INSTRUCTION int32_t BlockIndex();
OCTAVO_INSTRUCTION void SyncBlock();

// A kernel may start while those before it still run. Until it has called this, it may read only
// what no run writes, such as weights, and may write nothing but shared memory.
OCTAVO_INSTRUCTION void AwaitEarlierKernels();
OCTAVO_INSTRUCTION void AdmitNextKernel();

// The block's shared memory, of the size that its kernel states.
OCTAVO_INSTRUCTION std::byte* SharedBytes();
template <typename T>
OCTAVO_DEVICE T* Shared(int offset = 0) {
  return reinterpret_cast<T*>(SharedBytes() + offset);
}

// Starts to copy 16 aligned bytes to an offset in shared memory. CommitCopies closes a group of the
// thread's copies, and AwaitCopies waits until at most the latest kPending groups are unfinished.
OCTAVO_INSTRUCTION void CopyAsync(int offset, const void* from);
OCTAVO_INSTRUCTION void CopyAsyncIf(bool wanted, int offset, const void* from);
OCTAVO_INSTRUCTION void CommitCopies();
template <int kPending>
OCTAVO_DEVICE void AwaitCopies();

// Asks for the line at that address to be brought into L2.
OCTAVO_INSTRUCTION void Prefetch(const void* address);

// The value of the lane whose number differs in the bits of `mask`.
OCTAVO_INSTRUCTION int32_t ShuffleXor(int32_t value, int mask);

// Byte i of the result is the one that nibble i of `selector` picks from the eight of low and high.
OCTAVO_INSTRUCTION uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector);
// Four numbers as signed bytes, each saturated, with the first the lowest.
OCTAVO_INSTRUCTION uint32_t PackBytes(int32_t a, int32_t b, int32_t c, int32_t d);
OCTAVO_INSTRUCTION uint32_t PackUnsignedBytes(int32_t a, int32_t b, int32_t c, int32_t d);
// The larger of each of two pairs of signed halves.
OCTAVO_INSTRUCTION uint32_t MaxHalves(uint32_t a, uint32_t b);

// One instruction, which the compiler does not always find.
OCTAVO_INSTRUCTION int64_t MultiplyAdd(int32_t a, int32_t b, int64_t addend);
// Adds the products of four pairs of signed bytes.
OCTAVO_INSTRUCTION int32_t Dot4(uint32_t a, uint32_t b, int32_t sum);
// Adds the products of two signed halves with the lower or the upper two signed bytes.
OCTAVO_INSTRUCTION int32_t Dot2(uint32_t halves, uint32_t bytes, bool upper, int32_t sum);

// Lane 8i + r gives the offset in shared memory of row r of matrix i, which has 16 bytes. In
// words[i], lane 4g + t gets bytes 4t to 4t + 3 of row g.
OCTAVO_INSTRUCTION void LoadMatrices(int offset, uint32_t (&words)[4]);

// The warp adds A (16 by 32 signed bytes) times B (32 by 8) to its sums. Lane 4g + t holds:
//
//   a[i]      row g + 8 * (i % 2),   depths 16 * (i / 2) + 4t and the next three
//   b0, b1    column g,              depths 4t and 16 + 4t, each with the next three
//   sums[i]   row g + 8 * (i / 2),   column 2t + i % 2
OCTAVO_INSTRUCTION void MultiplyTile(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                                     int32_t (&sums)[4]);

#ifdef __CUDACC__

OCTAVO_DEVICE int ThreadIndex() { return static_cast<int>(threadIdx.x); }
OCTAVO_DEVICE int32_t BlockIndex() { return static_cast<int32_t>(blockIdx.x); }
OCTAVO_DEVICE void SyncBlock() { __syncthreads(); }

// Before Hopper, kernels do not overlap.
OCTAVO_DEVICE void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
OCTAVO_DEVICE void AdmitNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

OCTAVO_DEVICE std::byte* SharedBytes() {
  extern __shared__ __align__(1024) std::byte shared_memory[];
  return shared_memory;
}
OCTAVO_DEVICE uint32_t SharedAddress(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(SharedBytes())) + offset;
}

// Turing has no asynchronous copies, so there they finish at once.
OCTAVO_DEVICE void CopyAsync(int offset, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(offset)), "l"(from)
               : "memory");
#else
  *Shared<uint4>(offset) = *static_cast<const uint4*>(from);
#endif
}
OCTAVO_DEVICE void CopyAsyncIf(bool wanted, int offset, const void* from) {
#if __CUDA_ARCH__ >= 800
  // Predicated by hand, as the compiler would branch.
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(
          SharedAddress(offset)),
      "l"(from), "r"(static_cast<int>(wanted))
      : "memory");
#else
  if (wanted) CopyAsync(offset, from);
#endif
}
OCTAVO_DEVICE void CommitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
template <int kPending>
OCTAVO_DEVICE void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

OCTAVO_DEVICE void Prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

OCTAVO_DEVICE int32_t ShuffleXor(int32_t value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

OCTAVO_DEVICE uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector) {
  return __byte_perm(low, high, selector);
}
OCTAVO_DEVICE uint32_t PackBytes(int32_t a, int32_t b, int32_t c, int32_t d) {
  uint32_t word;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(word) : "r"(d), "r"(c));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(b), "r"(a));
  return word;
}
OCTAVO_DEVICE uint32_t PackUnsignedBytes(int32_t a, int32_t b, int32_t c, int32_t d) {
  uint32_t word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(word) : "r"(d), "r"(c));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(b), "r"(a));
  return word;
}
OCTAVO_DEVICE uint32_t MaxHalves(uint32_t a, uint32_t b) { return __vmaxs2(a, b); }

OCTAVO_DEVICE int64_t MultiplyAdd(int32_t a, int32_t b, int64_t addend) {
  uint32_t low;
  uint32_t high;
  asm("mad.lo.cc.s32 %0, %2, %3, %4; madc.hi.s32 %1, %2, %3, %5;"
      : "=&r"(low), "=r"(high)
      : "r"(a), "r"(b), "r"(static_cast<int32_t>(addend)), "r"(static_cast<int32_t>(addend >> 32)));
  return static_cast<int64_t>(uint64_t{high} << 32 | low);
}
OCTAVO_DEVICE int32_t Dot4(uint32_t a, uint32_t b, int32_t sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}
OCTAVO_DEVICE int32_t Dot2(uint32_t halves, uint32_t bytes, bool upper, int32_t sum) {
  return upper ? __dp2a_hi(static_cast<int>(halves), static_cast<int>(bytes), sum)
               : __dp2a_lo(static_cast<int>(halves), static_cast<int>(bytes), sum);
}

OCTAVO_DEVICE void LoadMatrices(int offset, uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(offset))
               : "memory");
}

OCTAVO_DEVICE void MultiplyTile(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                                int32_t (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  // Turing has only a quarter of that shape, with the same places for its elements.
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
                 : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}

#else

void AwaitCopies(int pending);
template <int kPending>
void AwaitCopies() {
  AwaitCopies(kPending);
}

#endif

// The largest of the warp's values. From Ampere on that is one instruction.
OCTAVO_DEVICE uint32_t WarpMax(uint32_t value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_max_sync(0xFFFFFFFF, value);
#else
  OCTAVO_UNROLL
  for (int mask = 1; mask < 32; mask *= 2)
    value = std::max<uint32_t>(value, ShuffleXor(static_cast<int32_t>(value), mask));
  return value;
#endif
}

}  // namespace octavo::cuda
