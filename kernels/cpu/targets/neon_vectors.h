// 64-bit Arm, as a target. avx512_vectors.h says what each member does.

#pragma once

#include <arm_neon.h>

#include "kernels/cpu/simd/backend.h"

// The directive replaces the assembler's architecture for the rest of the file. A build that has
// the instruction already may have more that it would take away, such as SVE.
#ifdef __ARM_FEATURE_DOTPROD
#define OCTAVO_ALLOW_DOT_PRODUCT
#else
#define OCTAVO_ALLOW_DOT_PRODUCT ".arch armv8.2-a+dotprod\n\t"
#endif

namespace octavo::targets {

template <bool kDot>
struct Neon : simd::Vectors<16> {
  static constexpr bool kHasBytes = kDot;
  static constexpr bool kHasSaturatingBytes = false;
  static constexpr bool kUnsignedData = false;
  static constexpr bool kOverlapsEpilogue = false;
  static constexpr int kMaxVectors = 4;
  static constexpr int TileRows(int vectors) { return vectors == 4 ? 4 : 8; }

  // In assembly, so that the rest of the file needs no more than the baseline. Without the
  // instruction, only weights that are read in place come here.
  static OCTAVO_INLINE I32 DotBytes(I32 sums, I32 data, I32 weights) {
    if constexpr (kDot) {
      asm(OCTAVO_ALLOW_DOT_PRODUCT "sdot %0.4s, %1.16b, %2.16b"
          : "+w"(sums)
          : "w"(data), "w"(weights));
      return sums;
    } else {
      const auto a = (int8x16_t)data;
      const auto b = (int8x16_t)weights;
      return simd::Add<Neon>(sums,
                             (I32)vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b))),
                                             vpaddlq_s16(vmull_high_s8(a, b))));
    }
  }
  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    const auto a = (int16x8_t)data;
    const auto b = (int16x8_t)weights;
    return simd::Add<Neon>(
        sums, (I32)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
  }
  static OCTAVO_INLINE I32 DotFloats(I32 sums, I32 data, I32 weights) {
    return (I32)vfmaq_f32((F32)sums, (F32)data, (F32)weights);
  }
  static OCTAVO_INLINE I16 MultiplyHalves(I16 a, I16 b) { return vqrdmulhq_s16(a, b); }
  static OCTAVO_INLINE F32 MultiplyAdd(F32 sums, F32 a, F32 b) { return vfmaq_f32(sums, a, b); }
  static OCTAVO_INLINE I16 ShiftLowestHalves(I16 bits) {
    return vshlq_s16(vdupq_n_s16(INT16_MIN), -bits);
  }
  static OCTAVO_INLINE F32 AtLeast(F32 value, F32 low) { return vmaxq_f32(low, value); }
  static OCTAVO_INLINE F32 AtMost(F32 value, F32 high) { return vminq_f32(high, value); }
  static OCTAVO_INLINE F32 ClampFloats(F32 value, F32 low, F32 high) {
    // vmaxq_f32 would turn a negative zero into a bound of zero, unlike the reference.
    value = value < low ? low : value;
    return value > high ? high : value;
  }
  static OCTAVO_INLINE I32 Opaque(I32 value) {
    asm volatile("" : "+w"(value));
    return value;
  }

  static OCTAVO_INLINE U64 MultiplyEven(I32 a, I32 b) {
    return (U64)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
  }
  static OCTAVO_INLINE U64 MultiplyEvenSigned(I32 a, I32 b) {
    return (U64)vmull_s32(vmovn_s64((int64x2_t)a), vmovn_s64((int64x2_t)b));
  }
  static OCTAVO_INLINE I32 OddToEven(I32 value) { return vtrn2q_s32(value, value); }
  static OCTAVO_INLINE I32 HighWords(U64 even, U64 odd) {
    return vtrn2q_s32((int32x4_t)even, (int32x4_t)odd);
  }
  static OCTAVO_INLINE I32 DecrementBelow(I32 value, I32 threshold) {
    return simd::Add<Neon>(value, value < threshold);
  }
  static OCTAVO_INLINE int32_t Largest(I32 value) { return vmaxvq_s32(value); }
  static OCTAVO_INLINE bool AnyZero(I32 value) { return vminvq_u32((uint32x4_t)value) == 0; }

  static OCTAVO_INLINE I32 PackWords(I32 a, I32 b) {
    return (I32)vqmovn_high_s32(vqmovn_s32(a), b);
  }
  static OCTAVO_INLINE I32 PackHalves(I32 a, I32 b) {
    return (I32)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b);
  }
  static OCTAVO_INLINE I32 AddHalves(I32 a, I32 b) {
    return (I32)vqaddq_s16((int16x8_t)a, (int16x8_t)b);
  }
  static OCTAVO_INLINE I32 ZipLowBytes(I32 a, I32 b) {
    return (I32)vzip1q_s8((int8x16_t)a, (int8x16_t)b);
  }
  static OCTAVO_INLINE I32 ZipHighBytes(I32 a, I32 b) {
    return (I32)vzip2q_s8((int8x16_t)a, (int8x16_t)b);
  }
  static OCTAVO_INLINE I32 ZipLowHalves(I32 a, I32 b) {
    return (I32)vzip1q_s16((int16x8_t)a, (int16x8_t)b);
  }
  static OCTAVO_INLINE I32 ZipHighHalves(I32 a, I32 b) {
    return (I32)vzip2q_s16((int16x8_t)a, (int16x8_t)b);
  }
  static OCTAVO_INLINE I32 OrderHalves(I32 value) { return value; }
  static OCTAVO_INLINE I32 OrderBytes(I32 value) { return value; }
  static OCTAVO_INLINE I32 DealHalves(I32 value) { return value; }
  static OCTAVO_INLINE I32 DealBytes(I32 value) { return value; }

  static OCTAVO_INLINE I32 ShuffleBytes(I32 tables, I32 indices) {
    return (I32)vqtbl1q_u8((uint8x16_t)tables, (uint8x16_t)indices);
  }
  static OCTAVO_INLINE I32 LoadTables(const int8_t* first, const int8_t* /*second*/) {
    return (I32)vld1q_s8(first);
  }

  static OCTAVO_INLINE I16 WidenBytes(simd::Vector<uint8_t, 8> bytes) {
    return (I16)vmovl_u8((uint8x8_t)bytes);
  }
  static OCTAVO_INLINE I16 WidenSigned(const std::byte* bytes) {
    return vmovl_s8(simd::Load<Neon, int8x8_t>(bytes));
  }
  template <typename Code>
  static OCTAVO_INLINE I32 Widen(const Code* codes) {
    return __builtin_convertvector(simd::Load<Neon, simd::Vector<Code, 4 * sizeof(Code)>>(codes),
                                   I32);
  }

  static OCTAVO_INLINE I32 LoadPartial(const void* from, int words) {
    I32 value = {};
    std::memcpy(&value, from, size_t{4} * words);
    return value;
  }
  static OCTAVO_INLINE void StorePartial(std::byte* to, I32 value, int bytes) {
    simd::StorePiecesByCopy<Neon, 1>(to, 0, value, 1, bytes);
  }
  template <int kPieces>
  static OCTAVO_INLINE void StorePieces(std::byte* to, size_t stride, I32 value, int count,
                                        int bytes) {
    simd::StorePiecesByCopy<Neon, kPieces>(to, stride, value, count, bytes);
  }

  static OCTAVO_INLINE I32 LookUp(const uint8_t* table, I32 bytes) {
    uint8x16_t result = vdupq_n_u8(0);
    OCTAVO_UNROLL
    for (int first = 0; first < 256; first += 64) {
      result = vqtbx4q_u8(result, vld1q_u8_x4(table + first),
                          vsubq_u8((uint8x16_t)bytes, vdupq_n_u8(first)));
    }
    return (I32)result;
  }
};

}  // namespace octavo::targets
