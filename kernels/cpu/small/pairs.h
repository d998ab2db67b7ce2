// Arithmetic on two 16-bit numbers at once. With Cortex-M's DSP extension a pair is one register
// and each function one instruction; elsewhere it is two plain integers.

#pragma once

#include <cstdint>

// Firmware is usually built with -Os, which would make a call of each of these.
#define OCTAVO_INLINE [[gnu::always_inline]] inline

namespace octavo::small {

template <typename T>
OCTAVO_INLINE T LoadUnaligned(const void* address) {
  struct [[gnu::packed, gnu::may_alias]] Packed {
    T value;
  };
  return static_cast<const Packed*>(address)->value;
}

#if defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && defined(__ARM_FEATURE_UNALIGNED)

#define OCTAVO_CORTEX_DSP

using Pair = uint32_t;
using Quad = uint32_t;  // Four int8 numbers.

OCTAVO_INLINE Quad LoadQuad(const int8_t* bytes) { return LoadUnaligned<uint32_t>(bytes); }
OCTAVO_INLINE void StorePair(Pair pair, int16_t* halves) {
  using Word [[gnu::may_alias]] = uint32_t;
  *reinterpret_cast<Word*>(halves) = pair;
}
OCTAVO_INLINE Pair Twice(int32_t value) {
  return (static_cast<uint32_t>(value) & 0xFFFF) * 0x10001;
}

// These are written out because GCC's intrinsics do not fold the rotation into the instruction.

// Bytes 0 and 2, or 1 and 3.
OCTAVO_INLINE Pair Even(Quad quad) {
  asm("sxtb16 %0, %1" : "=r"(quad) : "r"(quad));
  return quad;
}
OCTAVO_INLINE Pair Odd(Quad quad) {
  asm("sxtb16 %0, %1, ror #8" : "=r"(quad) : "r"(quad));
  return quad;
}
OCTAVO_INLINE Pair AddEven(Pair pair, Quad quad) {
  asm("sxtab16 %0, %1, %2" : "=r"(pair) : "r"(pair), "r"(quad));
  return pair;
}
OCTAVO_INLINE Pair AddOdd(Pair pair, Quad quad) {
  asm("sxtab16 %0, %1, %2, ror #8" : "=r"(pair) : "r"(pair), "r"(quad));
  return pair;
}

// Adds the product of the first halves, of the second, or both.
OCTAVO_INLINE void AddFirst(int32_t& sum, Pair a, Pair b) {
  asm("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
}
OCTAVO_INLINE void AddSecond(int32_t& sum, Pair a, Pair b) {
  asm("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
}
OCTAVO_INLINE void AddBoth(int32_t& sum, Pair a, Pair b) {
  asm("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
}

// a * b / 2^32, with halves going up.
OCTAVO_INLINE int32_t RoundedHighHalf(int32_t a, int32_t b) {
  asm("smmulr %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
}

#else

struct Pair {
  int32_t first;
  int32_t second;
};
using Quad = const int8_t*;

OCTAVO_INLINE Quad LoadQuad(const int8_t* bytes) { return bytes; }
OCTAVO_INLINE void StorePair(Pair pair, int16_t* halves) {
  halves[0] = static_cast<int16_t>(pair.first);
  halves[1] = static_cast<int16_t>(pair.second);
}
OCTAVO_INLINE Pair Twice(int32_t value) { return {value, value}; }

OCTAVO_INLINE Pair Even(Quad quad) { return {quad[0], quad[2]}; }
OCTAVO_INLINE Pair Odd(Quad quad) { return {quad[1], quad[3]}; }
OCTAVO_INLINE Pair AddEven(Pair pair, Quad quad) {
  return {pair.first + quad[0], pair.second + quad[2]};
}
OCTAVO_INLINE Pair AddOdd(Pair pair, Quad quad) { return AddEven(pair, quad + 1); }

OCTAVO_INLINE void AddFirst(int32_t& sum, Pair a, Pair b) { sum += a.first * b.first; }
OCTAVO_INLINE void AddSecond(int32_t& sum, Pair a, Pair b) { sum += a.second * b.second; }
OCTAVO_INLINE void AddBoth(int32_t& sum, Pair a, Pair b) {
  sum += a.first * b.first + a.second * b.second;
}

OCTAVO_INLINE int32_t RoundedHighHalf(int32_t a, int32_t b) {
  return static_cast<int32_t>((int64_t{a} * b + (int64_t{1} << 31)) >> 32);
}

#endif

}  // namespace octavo::small
