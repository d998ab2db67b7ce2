// AVX-512 with VNNI, as a target. Its comments also say what the other targets' members must do.

#pragma once

#include <immintrin.h>

#include "kernels/cpu/simd/prelude.h"

// VNNI appears only in assembly, so that avx512bw can build on this struct.
#define OCTAVO_AVX512_FEATURES "avx512f,avx512bw,avx512dq,avx512vl,fma,bmi2,prfchw"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)

namespace octavo::targets {

struct Avx512 : simd::Vectors<64> {
  static constexpr bool kHasBytes = true;
  static constexpr bool kHasSaturatingBytes = false;  // See row_product.h.
  static constexpr bool kUnsignedData = true;
  static constexpr bool kOverlapsEpilogue = true;  // See overlapped_tiles.h.
  static constexpr int kMaxVectors = 4;
  static constexpr int TileRows(int vectors) { return vectors == 4 ? 6 : 8; }

  // GCC copies the sums around the intrinsics, and then runs out of registers.
  static OCTAVO_INLINE I32 DotBytes(I32 sums, I32 data, I32 weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "vm"(weights));
    return sums;
  }
  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(data), "vm"(weights));
    return sums;
  }
  static OCTAVO_INLINE I32 DotFloats(I32 sums, I32 data, I32 weights) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(data), "vm"(weights));
    return sums;
  }
  static OCTAVO_INLINE F32 MultiplyAdd(F32 sums, F32 a, F32 b) {
    return _mm512_fmadd_ps(a, b, sums);
  }
  // A NaN passes through these three.
  static OCTAVO_INLINE F32 AtLeast(F32 value, F32 low) { return _mm512_max_ps(low, value); }
  static OCTAVO_INLINE F32 AtMost(F32 value, F32 high) { return _mm512_min_ps(high, value); }
  static OCTAVO_INLINE F32 ClampFloats(F32 value, F32 low, F32 high) {
    return _mm512_min_ps(high, _mm512_max_ps(low, value));
  }
  // Pins a value to a register at this point, and hides it from the compiler.
  static OCTAVO_INLINE I32 Opaque(I32 value) {
    asm volatile("" : "+v"(value));
    return value;
  }

  static OCTAVO_INLINE U64 MultiplyEven(I32 a, I32 b) {
    return (U64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE U64 MultiplyEvenSigned(I32 a, I32 b) {
    return (U64)_mm512_mul_epi32((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 OddToEven(I32 value) {
    return (I32)_mm512_shuffle_epi32((__m512i)value, _MM_PERM_DDBB);
  }
  static OCTAVO_INLINE I32 HighWords(U64 even, U64 odd) {
    return (I32)_mm512_mask_shuffle_epi32((__m512i)odd, 0x5555, (__m512i)even, _MM_PERM_DDBB);
  }
  static OCTAVO_INLINE I32 DecrementBelow(I32 value, I32 threshold) {
    return (I32)_mm512_mask_add_epi32((__m512i)value,
                                      _mm512_cmplt_epi32_mask((__m512i)value, (__m512i)threshold),
                                      (__m512i)value, _mm512_set1_epi32(-1));
  }
  static OCTAVO_INLINE int32_t Largest(I32 value) {
    return _mm512_reduce_max_epi32((__m512i)value);
  }
  static OCTAVO_INLINE bool AnyZero(I32 value) {
    return _mm512_testn_epi32_mask((__m512i)value, (__m512i)value) != 0;
  }

  // On int16 lanes: a * b / 2^15 with halves going up, if they are not both the lowest value.
  static OCTAVO_INLINE I16 MultiplyHalves(I16 a, I16 b) {
    return (I16)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
  }

  // The lowest int16, shifted right by 0 to 15 bits.
  static OCTAVO_INLINE I16 ShiftLowestHalves(I16 bits) {
    return (I16)_mm512_srav_epi16(_mm512_set1_epi16(INT16_MIN), (__m512i)bits);
  }

  // These saturate, and work within each 128 bits.
  static OCTAVO_INLINE I32 PackWords(I32 a, I32 b) {
    return (I32)_mm512_packs_epi32((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 PackHalves(I32 a, I32 b) {
    return (I32)_mm512_packs_epi16((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 AddHalves(I32 a, I32 b) {
    return (I32)_mm512_adds_epi16((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 ZipLowBytes(I32 a, I32 b) {
    return (I32)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 ZipHighBytes(I32 a, I32 b) {
    return (I32)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 ZipLowHalves(I32 a, I32 b) {
    return (I32)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b);
  }
  static OCTAVO_INLINE I32 ZipHighHalves(I32 a, I32 b) {
    return (I32)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b);
  }
  // Put the results of one and of two packings in order.
  static OCTAVO_INLINE I32 OrderHalves(I32 value) {
    return (I32)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), (__m512i)value);
  }
  static OCTAVO_INLINE I32 OrderBytes(I32 value) {
    return (I32)_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), (__m512i)value);
  }
  // The inverses of those two: after them, zipping gives words in order.
  static OCTAVO_INLINE I32 DealHalves(I32 value) {
    return (I32)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), (__m512i)value);
  }
  static OCTAVO_INLINE I32 DealBytes(I32 value) { return OrderBytes(value); }

  // Each 16 bytes are a table for the indices, from 0 to 15, that lie in the same place.
  static OCTAVO_INLINE I32 ShuffleBytes(I32 tables, I32 indices) {
    return (I32)_mm512_shuffle_epi8((__m512i)tables, (__m512i)indices);
  }
  // Such a table for the first 32 bytes, and one for any after those.
  static OCTAVO_INLINE I32 LoadTables(const int8_t* first, const int8_t* second) {
    return (I32)_mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(_mm_loadu_epi8(first)), 0xFF00,
                                            _mm_loadu_epi8(second));
  }

  static OCTAVO_INLINE I16 WidenBytes(simd::Vector<uint8_t, 32> bytes) {
    return (I16)_mm512_cvtepu8_epi16((__m256i)bytes);
  }
  static OCTAVO_INLINE I16 WidenSigned(const std::byte* bytes) {
    return (I16)_mm512_cvtepi8_epi16(_mm256_loadu_epi8(bytes));
  }
  static OCTAVO_INLINE I32 Widen(const int8_t* codes) {
    return (I32)_mm512_cvtepi8_epi32(_mm_loadu_epi8(codes));
  }
  static OCTAVO_INLINE I32 Widen(const uint8_t* codes) {
    return (I32)_mm512_cvtepu8_epi32(_mm_loadu_epi8(codes));
  }
  static OCTAVO_INLINE I32 Widen(const int16_t* codes) {
    return (I32)_mm512_cvtepi16_epi32(_mm256_loadu_epi16(codes));
  }

  // Fewer words than a vector has, and then zeros.
  static OCTAVO_INLINE I32 LoadPartial(const void* from, int words) {
    return (I32)_mm512_maskz_loadu_epi32(_bzhi_u32(~0U, words), from);
  }
  // Halves or quarters, each from its own place.
  template <size_t kPieces>
  static OCTAVO_INLINE I32 LoadPieces(const std::array<const std::byte*, kPieces>& from) {
    if constexpr (kPieces == 2) {
      return (I32)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_epi8(from[0])),
                                     _mm256_loadu_epi8(from[1]), 1);
    } else {
      __m512i value = _mm512_castsi128_si512(_mm_loadu_epi8(from[0]));
      value = _mm512_inserti32x4(value, _mm_loadu_epi8(from[1]), 1);
      value = _mm512_inserti32x4(value, _mm_loadu_epi8(from[2]), 2);
      return (I32)_mm512_inserti32x4(value, _mm_loadu_epi8(from[3]), 3);
    }
  }
  static OCTAVO_INLINE void StorePartial(std::byte* to, I32 value, int bytes) {
    _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, bytes), (__m512i)value);
  }
  // The first `bytes` of each of the first `count` of `kPieces` equal parts.
  template <int kPieces>
  static OCTAVO_INLINE void StorePieces(std::byte* to, size_t stride, I32 value, int count,
                                        int bytes) {
    if (__builtin_constant_p(bytes) && bytes * kPieces == kBytes && count == kPieces &&
        stride * kPieces == kBytes) {
      return _mm512_storeu_si512(to, (__m512i)value);
    }
    const uint32_t mask = (uint64_t{1} << bytes) - 1;
    if constexpr (kPieces == 2) {
      _mm256_mask_storeu_epi8(to, mask, _mm512_castsi512_si256((__m512i)value));
      if (count > 1)
        _mm256_mask_storeu_epi8(to + stride, mask, _mm512_extracti64x4_epi64((__m512i)value, 1));
    } else {
      _mm_mask_storeu_epi8(to, mask, _mm512_castsi512_si128((__m512i)value));
      if (count > 1)
        _mm_mask_storeu_epi8(to + stride, mask, _mm512_extracti32x4_epi32((__m512i)value, 1));
      if (count > 2)
        _mm_mask_storeu_epi8(to + 2 * stride, mask, _mm512_extracti32x4_epi32((__m512i)value, 2));
      if (count > 3)
        _mm_mask_storeu_epi8(to + 3 * stride, mask, _mm512_extracti32x4_epi32((__m512i)value, 3));
    }
  }

  // Each byte through a table of 256. Not every VNNI core permutes bytes, so this reads 128 pairs.
  static OCTAVO_INLINE __m512i LookUpLowBytes(const uint8_t* table, __m512i halves) {
    const __m512i index = _mm512_srli_epi16(halves, 1);
    const __m512i low =
        _mm512_permutex2var_epi16(_mm512_loadu_si512(table), index, _mm512_loadu_si512(table + 64));
    const __m512i high = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), index,
                                                   _mm512_loadu_si512(table + 192));
    const __m512i pair =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(halves, _mm512_set1_epi16(128)), low, high);
    return _mm512_mask_srli_epi16(pair, _mm512_test_epi16_mask(halves, _mm512_set1_epi16(1)), pair,
                                  8);
  }
  static OCTAVO_INLINE I32 LookUpByPairs(const uint8_t* table, I32 bytes) {
    const __m512i odd =
        _mm512_slli_epi16(LookUpLowBytes(table, _mm512_srli_epi16((__m512i)bytes, 8)), 8);
    return (I32)_mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, LookUpLowBytes(table, (__m512i)bytes),
                                       odd);
  }
  // In assembly, so that the rest of the file does not need VBMI.
  static OCTAVO_INLINE I32 LookUpByBytes(const uint8_t* table, I32 bytes) {
    __m512i halves[2];
    OCTAVO_UNROLL
    for (int i = 0; i < 2; ++i) {
      halves[i] = _mm512_loadu_si512(table + 128 * i);
      asm volatile("vpermt2b %2, %1, %0"
                   : "+v"(halves[i])
                   : "v"(bytes), "v"(_mm512_loadu_si512(table + 128 * i + 64)));
    }
    return (I32)_mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)bytes), halves[0], halves[1]);
  }
  static OCTAVO_INLINE I32 LookUp(const uint8_t* table, I32 bytes) {
    return __builtin_cpu_supports("avx512vbmi") ? LookUpByBytes(table, bytes)
                                                : LookUpByPairs(table, bytes);
  }
};

}  // namespace octavo::targets

OCTAVO_END_TARGET
