// AVX2 with FMA, as a target. avx512_vectors.h says what each member does. Its one product of
// bytes, vpmaddubsw, saturates, so 8-bit data is widened to pairs.

#pragma once

#include <immintrin.h>

#include "kernels/cpu/simd/prelude.h"

// The few such processors without prefetchw take it as no operation.
#define OCTAVO_AVX2_FEATURES "avx2,fma,prfchw"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX2_FEATURES)

#include "kernels/cpu/simd/backend.h"

namespace octavo::targets {

struct Avx2 : simd::Vectors<32> {
  static constexpr bool kHasBytes = false;
  static constexpr bool kHasSaturatingBytes = true;
  static constexpr bool kUnsignedData = true;
  static constexpr bool kOverlapsEpilogue = false;
  static constexpr int kMaxVectors = 2;
  static constexpr int TileRows(int vectors) { return vectors == 2 ? 6 : 8; }

  // Left to itself, GCC gathers the products first, and then runs out of registers.
  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    I32 products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sums), "=&x"(products)
        : "x"(data), "xm"(weights));
    return sums;
  }
  // DotPairs of a + b and c + d, with only two more registers.
  static OCTAVO_INLINE I32 DotSums(I32 sums, I32 a, I32 b, I32 c, I32 d) {
    I32 left;
    I32 right;
    asm("vpaddw %3, %4, %1\n\tvpaddw %5, %6, %2\n\tvpmaddwd %1, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sums), "=&x"(left), "=&x"(right)
        : "x"(a), "x"(b), "x"(c), "x"(d));
    return sums;
  }
  // The products of two neighbouring bytes, which saturate together.
  static OCTAVO_INLINE I16 MultiplyBytes(I32 data, I32 weights) {
    return (I16)_mm256_maddubs_epi16((__m256i)data, (__m256i)weights);
  }
  // Adds those to each int16.
  static OCTAVO_INLINE I16 DotSaturating(I16 sums, I32 data, I32 weights) {
    I16 products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+x"(sums), "=&x"(products)
        : "x"(data), "xm"(weights));
    return sums;
  }
  static OCTAVO_INLINE I32 DotFloats(I32 sums, I32 data, I32 weights) {
    asm("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(data), "xm"(weights));
    return sums;
  }
  static OCTAVO_INLINE I16 MultiplyHalves(I16 a, I16 b) {
    return (I16)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
  }
  // The table has the high byte. The low one is that for 8 bits fewer, or zero at a negative index.
  static OCTAVO_INLINE I16 ShiftLowestHalves(I16 bits) {
    const __m256i table = _mm256_setr_epi64x(0xFFFEFCF8F0E0C080, -1, 0xFFFEFCF8F0E0C080, -1);
    return (I16)_mm256_shuffle_epi8(table, (__m256i)((I8)(bits | bits << 8) - (I8)(I16{} + 8)));
  }
  static OCTAVO_INLINE F32 MultiplyAdd(F32 sums, F32 a, F32 b) {
    return _mm256_fmadd_ps(a, b, sums);
  }
  static OCTAVO_INLINE F32 AtLeast(F32 value, F32 low) { return _mm256_max_ps(low, value); }
  static OCTAVO_INLINE F32 AtMost(F32 value, F32 high) { return _mm256_min_ps(high, value); }
  static OCTAVO_INLINE F32 ClampFloats(F32 value, F32 low, F32 high) {
    return _mm256_min_ps(high, _mm256_max_ps(low, value));
  }
  static OCTAVO_INLINE I32 Opaque(I32 value) {
    asm volatile("" : "+x"(value));
    return value;
  }

  static OCTAVO_INLINE U64 MultiplyEven(I32 a, I32 b) {
    return (U64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE U64 MultiplyEvenSigned(I32 a, I32 b) {
    return (U64)_mm256_mul_epi32((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 OddToEven(I32 value) {
    return (I32)_mm256_shuffle_epi32((__m256i)value, 0xF5);
  }
  static OCTAVO_INLINE I32 HighWords(U64 even, U64 odd) {
    return (I32)_mm256_blend_epi32((__m256i)OddToEven((I32)even), (__m256i)odd, 0xAA);
  }
  static OCTAVO_INLINE I32 DecrementBelow(I32 value, I32 threshold) {
    return simd::Add<Avx2>(value, value < threshold);
  }
  static OCTAVO_INLINE int32_t Largest(I32 value) {
    __m128i best = _mm_max_epi32(_mm256_castsi256_si128((__m256i)value),
                                 _mm256_extracti128_si256((__m256i)value, 1));
    best = _mm_max_epi32(best, _mm_shuffle_epi32(best, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epi32(best, _mm_shuffle_epi32(best, 0xB1)));
  }
  static OCTAVO_INLINE bool AnyZero(I32 value) {
    return _mm256_movemask_epi8((__m256i)(value == 0)) != 0;
  }

  static OCTAVO_INLINE I32 PackWords(I32 a, I32 b) {
    return (I32)_mm256_packs_epi32((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 PackHalves(I32 a, I32 b) {
    return (I32)_mm256_packs_epi16((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 AddHalves(I32 a, I32 b) {
    return (I32)_mm256_adds_epi16((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 ZipLowBytes(I32 a, I32 b) {
    return (I32)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 ZipHighBytes(I32 a, I32 b) {
    return (I32)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 ZipLowHalves(I32 a, I32 b) {
    return (I32)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 ZipHighHalves(I32 a, I32 b) {
    return (I32)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
  }
  static OCTAVO_INLINE I32 OrderHalves(I32 value) {
    return (I32)_mm256_permute4x64_epi64((__m256i)value, 0xD8);
  }
  static OCTAVO_INLINE I32 OrderBytes(I32 value) {
    return (I32)_mm256_permutevar8x32_epi32((__m256i)value,
                                            _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }
  static OCTAVO_INLINE I32 DealHalves(I32 value) { return OrderHalves(value); }
  static OCTAVO_INLINE I32 DealBytes(I32 value) {
    return (I32)_mm256_permutevar8x32_epi32((__m256i)value,
                                            _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
  }

  static OCTAVO_INLINE I32 ShuffleBytes(I32 tables, I32 indices) {
    return (I32)_mm256_shuffle_epi8((__m256i)tables, (__m256i)indices);
  }
  static OCTAVO_INLINE I32 LoadTables(const int8_t* first, const int8_t* /*second*/) {
    return (I32)_mm256_broadcastsi128_si256(simd::Load<Avx2, __m128i>(first));
  }

  static OCTAVO_INLINE I16 WidenBytes(simd::Vector<uint8_t, 16> bytes) {
    return (I16)_mm256_cvtepu8_epi16((__m128i)bytes);
  }
  static OCTAVO_INLINE I16 WidenSigned(const std::byte* bytes) {
    return (I16)_mm256_cvtepi8_epi16(simd::Load<Avx2, __m128i>(bytes));
  }
  static OCTAVO_INLINE I32 Widen(const int8_t* codes) {
    return (I32)_mm256_cvtepi8_epi32(_mm_loadu_si64(codes));
  }
  static OCTAVO_INLINE I32 Widen(const uint8_t* codes) {
    return (I32)_mm256_cvtepu8_epi32(_mm_loadu_si64(codes));
  }
  static OCTAVO_INLINE I32 Widen(const int16_t* codes) {
    return (I32)_mm256_cvtepi16_epi32(simd::Load<Avx2, __m128i>(codes));
  }

  static OCTAVO_INLINE I32 LoadPartial(const void* from, int words) {
    return (I32)_mm256_maskload_epi32(static_cast<const int*>(from),
                                      (__m256i)(simd::LaneIndices<Avx2>() < words));
  }
  static OCTAVO_INLINE void StorePartial(std::byte* to, I32 value, int bytes) {
    simd::StorePiecesByCopy<Avx2, 1>(to, 0, value, 1, bytes);
  }
  template <int kPieces>
  static OCTAVO_INLINE void StorePieces(std::byte* to, size_t stride, I32 value, int count,
                                        int bytes) {
    simd::StorePiecesByCopy<Avx2, kPieces>(to, stride, value, count, bytes);
  }

  // A shuffle reads 16 entries, and gives zero for an index with its top bit set. The saturating
  // sum sets that bit in all bytes but those of one row, in each half of the table.
  static OCTAVO_INLINE I32 LookUp(const uint8_t* table, I32 bytes) {
    const auto* rows = reinterpret_cast<const __m128i*>(table);
    I32 within = bytes & 0x7F7F7F7F;
    I32 halves[2] = {};
    OCTAVO_UNROLL
    for (int row = 0; row < 8; ++row) {
      const __m256i index = _mm256_adds_epu8((__m256i)within, _mm256_set1_epi8(0x70));
      OCTAVO_UNROLL
      for (int half = 0; half < 2; ++half) {
        const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128(rows + 8 * half + row));
        halves[half] = Opaque(halves[half] | (I32)_mm256_shuffle_epi8(entries, index));
      }
      within = Opaque((I32)((U8)within - 16));
    }
    return (I32)_mm256_blendv_epi8((__m256i)halves[0], (__m256i)halves[1], (__m256i)bytes);
  }
};

}  // namespace octavo::targets

OCTAVO_END_TARGET
