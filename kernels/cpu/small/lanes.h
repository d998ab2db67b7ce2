// Arithmetic on 32-bit numbers, one at a time or in Helium's four lanes. Loops are written once
// over either struct, and use the built-in operators for the rest.

#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/small/core.h"
#include "runtime/arithmetic.h"

namespace octavo::small {

// The lanes' Rescale clamps its results to this, so that a zero point can be added.
inline constexpr int32_t kRescaleLimit = 1 << 30;

struct OneLane {
  using Vector = int32_t;
  static constexpr int32_t kCount = 1;

  template <typename T>
  OCTAVO_INLINE static Vector Load(const T* from) {
    return *from;
  }
  template <typename T>
  OCTAVO_INLINE static Vector LookUp(const T* table, Vector index) {
    return table[index];
  }
  template <typename T>
  OCTAVO_INLINE static void Store(T* to, Vector value) {
    *to = static_cast<T>(value);
  }

  OCTAVO_INLINE static Vector Splat(int32_t value) { return value; }
  OCTAVO_INLINE static Vector Min(Vector a, Vector b) { return a < b ? a : b; }
  OCTAVO_INLINE static Vector Max(Vector a, Vector b) { return a < b ? b : a; }
  OCTAVO_INLINE static int64_t Total(Vector value) { return value; }
  OCTAVO_INLINE static int32_t Largest(Vector value) { return value; }
  // Gives `a` where `test` has any bit set, and `b` elsewhere.
  OCTAVO_INLINE static Vector Select(Vector test, Vector a, Vector b) { return test != 0 ? a : b; }

  // To the range of a code type.
  template <typename T>
  OCTAVO_INLINE static Vector Saturate(Vector value) {
    using Limits = std::numeric_limits<T>;
#ifdef __ARM_FEATURE_SAT
    return Limits::is_signed ? static_cast<int32_t>(__builtin_arm_ssat(value, 8 * sizeof(T)))
                             : static_cast<int32_t>(__builtin_arm_usat(value, 8 * sizeof(T)));
#else
    return Clamp<int32_t>(value, Limits::min(), Limits::max());
#endif
  }

  // q15::Multiply
  OCTAVO_INLINE static Vector MultiplyWords(Vector a, Vector b) {
    return (a * b + (1 << 14)) >> 15;
  }

  struct Factor {
    int32_t fraction;
    int32_t shift;
  };
  OCTAVO_INLINE static Factor Splat(Multiplier multiplier) {
    return {multiplier.fraction, multiplier.shift};
  }
  OCTAVO_INLINE static Factor LoadFactors(const int32_t* pairs) { return {pairs[0], pairs[1]}; }

  // Nearly all are: a fraction of at least 2^30, and a shift to the right.
  OCTAVO_INLINE static bool IsUsual(Factor factor) { return (Doubled(factor) & factor.shift) < 0; }
  OCTAVO_INLINE static Vector RescaleUsual(Vector value, Factor factor) {
#ifdef OCTAVO_CORTEX_DSP
    // Doubling wraps the fraction around by 2^32, which adding `value` makes up for.
    int32_t product;
    asm("smmlar %0, %1, %2, %1" : "=r"(product) : "r"(value), "r"(Doubled(factor)));
#else
    const auto product = static_cast<int32_t>((int64_t{value} * factor.fraction + (1 << 30)) >> 31);
#endif
    // Rounding by one last bit equals adding a half before the whole shift.
    return (((product + (product >> 31)) >> ~factor.shift) + 1) >> 1;
  }
  // For a fraction that is not negative.
  OCTAVO_INLINE static Vector Rescale(Vector value, Factor factor) {
    if (__builtin_expect(IsUsual(factor), true)) return RescaleUsual(value, factor);
    return RescaleAny(value, factor.fraction, factor.shift);
  }

 private:
  [[gnu::const]] static Vector RescaleAny(Vector value, Vector fraction, Vector shift);
  OCTAVO_INLINE static int32_t Doubled(Factor factor) {
    return static_cast<int32_t>(static_cast<uint32_t>(factor.fraction) << 1);
  }
};

#ifdef OCTAVO_HELIUM

struct FourLanes {
  using Vector = int32x4_t;
  static constexpr int32_t kCount = 4;

  OCTAVO_INLINE static Vector Load(const int8_t* from) { return vldrbq_s32(from); }
  OCTAVO_INLINE static Vector Load(const uint8_t* from) { return Signed(vldrbq_u32(from)); }
  OCTAVO_INLINE static Vector Load(const int16_t* from) { return vldrhq_s32(from); }
  OCTAVO_INLINE static Vector Load(const int32_t* from) { return vldrwq_s32(from); }

  OCTAVO_INLINE static Vector LookUp(const int8_t* table, Vector index) {
    return vldrbq_gather_offset_s32(table, Unsigned(index));
  }
  OCTAVO_INLINE static Vector LookUp(const uint8_t* table, Vector index) {
    return Signed(vldrbq_gather_offset_u32(table, Unsigned(index)));
  }
  OCTAVO_INLINE static Vector LookUp(const int16_t* table, Vector index) {
    return vldrhq_gather_shifted_offset_s32(table, Unsigned(index));
  }
  OCTAVO_INLINE static Vector LookUp(const int32_t* table, Vector index) {
    return vldrwq_gather_shifted_offset_s32(table, Unsigned(index));
  }

  OCTAVO_INLINE static void Store(int8_t* to, Vector value) { vstrbq_s32(to, value); }
  OCTAVO_INLINE static void Store(uint8_t* to, Vector value) { vstrbq_u32(to, Unsigned(value)); }
  OCTAVO_INLINE static void Store(int16_t* to, Vector value) { vstrhq_s32(to, value); }
  OCTAVO_INLINE static void Store(int32_t* to, Vector value) { vstrwq_s32(to, value); }

  OCTAVO_INLINE static Vector Splat(int32_t value) { return vdupq_n_s32(value); }
  OCTAVO_INLINE static Vector Min(Vector a, Vector b) { return vminq_s32(a, b); }
  OCTAVO_INLINE static Vector Max(Vector a, Vector b) { return vmaxq_s32(a, b); }
  OCTAVO_INLINE static int64_t Total(Vector value) { return vaddlvq_s32(value); }
  OCTAVO_INLINE static int32_t Largest(Vector value) { return vmaxvq_s32(INT32_MIN, value); }
  OCTAVO_INLINE static Vector Select(Vector test, Vector a, Vector b) { return test != 0 ? a : b; }

  template <typename T>
  OCTAVO_INLINE static Vector Saturate(Vector value) {
    using Limits = std::numeric_limits<T>;
    return Min(Max(value, Splat(Limits::min())), Splat(Limits::max()));
  }

  OCTAVO_INLINE static Vector MultiplyWords(Vector a, Vector b) {
    return vrshrq_n_s32(vmulq_s32(a, b), 15);
  }

  struct Factor {
    Vector fraction;
    Vector shift;
  };
  OCTAVO_INLINE static Factor Splat(Multiplier multiplier) {
    return {Splat(multiplier.fraction), Splat(multiplier.shift)};
  }
  OCTAVO_INLINE static Factor LoadFactors(const int32_t* pairs) {
    const int32x4x2_t both = vld2q_s32(pairs);
    return {both.val[0], both.val[1]};
  }

  OCTAVO_INLINE static Vector RescaleUsual(Vector value, Factor factor) {
    const Vector product = vqrdmulhq_s32(value, factor.fraction);
    // The shift rounds halves up, so a negative product first loses one.
    return vrshlq_s32(vaddq_s32(product, vshrq_n_s32(product, 31)), factor.shift);
  }
  OCTAVO_INLINE static Vector Rescale(Vector value, Factor factor) {
    const Vector right = Min(factor.shift, Splat(0));
    const Vector product = vqrdmulhq_s32(vqshlq_s32(value, factor.shift - right), factor.fraction);
    const Vector result = vrshlq_s32(product + ((product & right) >> 31), right);
    return Min(Max(result, Splat(-kRescaleLimit)), Splat(kRescaleLimit));
  }

 private:
  OCTAVO_INLINE static Vector Signed(uint32x4_t value) { return vreinterpretq_s32_u32(value); }
  OCTAVO_INLINE static uint32x4_t Unsigned(Vector value) { return vreinterpretq_u32_s32(value); }
};

using WidestLanes = FourLanes;
#else
using WidestLanes = OneLane;
#endif

// Calls body(lanes, i) over [0, count), with the widest lanes that fit. The caller should be
// [[gnu::flatten]].
template <typename Body>
OCTAVO_INLINE void ForLanes(int32_t count, const Body& body) {
  int32_t i = 0;
  if constexpr (WidestLanes::kCount > 1) {
    for (const int32_t whole = count & -WidestLanes::kCount; i != whole; i += WidestLanes::kCount)
      body(WidestLanes(), i);
  }
  if (i == count) return;
  do {  // At -Os, GCC would test at the top and jump back.
    body(OneLane(), i);
  } while (++i != count);
}

// Stores the code of a value of at most 31 bits. A narrower range is left to CodeLimits.
template <typename Lanes, typename Code>
OCTAVO_INLINE void StoreCode(Code* to, typename Lanes::Vector value, int32_t zero_point) {
  Lanes::Store(to, Lanes::template Saturate<Code>(value + zero_point));
}

// LookUpCurve
template <typename Lanes>
OCTAVO_INLINE typename Lanes::Vector Interpolate(const int16_t* samples,
                                                 typename Lanes::Vector value) {
  const auto index = (value >> 7) + 256;
  const auto first = Lanes::LookUp(samples, index);
  return first + (((Lanes::LookUp(samples + 1, index) - first) * (value & 127) + 64) >> 7);
}

// An output's zero point and range. Kernels saturate to the type in one instruction, and most
// activations need no more, so a narrower range is a pass of its own.
struct CodeLimits {
  static CodeLimits Of(const OutputCodes& codes) {
    return {static_cast<int16_t>(codes.zero_point), static_cast<int16_t>(codes.range.min),
            static_cast<int16_t>(codes.range.max)};
  }

  template <typename Code>
  [[gnu::flatten, gnu::noinline]] void Apply(Code* codes, int32_t count) const {
    const int32_t least = low;
    const int32_t most = high;
    if (least == std::numeric_limits<Code>::min() && most == std::numeric_limits<Code>::max())
      return;
    ForLanes(count, [=](auto lanes, int32_t i) {
      using Lanes = decltype(lanes);
      const auto raised = Lanes::Max(Lanes::Load(codes + i), Lanes::Splat(least));
      Lanes::Store(codes + i, Lanes::Min(raised, Lanes::Splat(most)));
    });
  }

  int16_t zero_point;
  int16_t low;
  int16_t high;
};

}  // namespace octavo::small
