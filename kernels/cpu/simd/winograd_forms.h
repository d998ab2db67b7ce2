// Winograd's F(2, 3) and F(4, 3) along one axis, on integers that wrap.
//
// Three weights g and kSide + 2 inputs d give kSide outputs, with one product for each input:
//
//   Outputs(Weights(g) * Inputs(d)) = scale * (g0 d0 + g1 d1 + g2 d2, g0 d1 + g1 d2 + g2 d3, ...)
//
// The scale clears the usual fractions from Weights. Along both axes it is squared, and Unscale
// takes that off, which leaves the bits that SumLimit allows. For weights from -128 to 127 and
// inputs from -255 to 255, both factors fit int16.

#pragma once

#include "kernels/cpu/simd/prelude.h"

namespace octavo::simd {

template <typename V, int kSide>
struct WinogradForm;

// The scale is 2.
template <typename V>
struct WinogradForm<V, 2> {
  using U16 = typename V::U16;
  using U32 = typename V::U32;
  using I32 = typename V::I32;

  static OCTAVO_INLINE std::array<U16, 4> Weights(U16 g0, U16 g1, U16 g2) {
    const U16 ends = g0 + g2;
    return {g0 + g0, ends + g1, ends - g1, g2 + g2};
  }
  static OCTAVO_INLINE std::array<U16, 4> Inputs(const std::array<U16, 4>& d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }
  static OCTAVO_INLINE std::array<U32, 2> Outputs(const std::array<U32, 4>& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
  }
  static OCTAVO_INLINE I32 Unscale(U32 sums) { return (I32)sums >> 2; }
};

// The scale is 24. The last weight would be 24 g2, which is too large when squared, so a factor of
// 4 moves from it to Outputs. A weight then grows by at most 12 * 12, and an input by 10 * 10.
template <typename V>
struct WinogradForm<V, 4> {
  using U16 = typename V::U16;
  using U32 = typename V::U32;
  using I32 = typename V::I32;

  static OCTAVO_INLINE std::array<U16, 6> Weights(U16 g0, U16 g1, U16 g2) {
    const U16 ends = (g0 + g2) << 2;
    const U16 even = g0 + (g2 << 2);
    const U16 odd = g1 + g1;
    return {g0 * 6, ends + (odd + odd), ends - (odd + odd), even + odd, even - odd, g2 * 6};
  }
  static OCTAVO_INLINE std::array<U16, 6> Inputs(const std::array<U16, 6>& d) {
    const U16 near_even = (d[2] << 2) - d[4];
    const U16 near_odd = (d[1] << 2) - d[3];
    const U16 far_even = d[4] - d[2];
    const U16 far_odd = (d[3] - d[1]) << 1;
    return {((d[0] - d[2]) << 2) + far_even,
            near_even + near_odd,
            near_even - near_odd,
            far_even + far_odd,
            far_even - far_odd,
            d[5] - d[3] - (far_odd + far_odd)};
  }
  static OCTAVO_INLINE std::array<U32, 4> Outputs(const std::array<U32, 6>& m) {
    const U32 near_even = m[1] + m[2];
    const U32 near_odd = m[1] - m[2];
    const U32 far_even = m[3] + m[4];
    const U32 far_odd = (m[3] - m[4]) << 1;
    return {m[0] + near_even + far_even, near_odd + far_odd, near_even + (far_even << 2),
            near_odd + ((far_odd + m[5]) << 2)};
  }
  // 24 * 24 is 9 * 64, and 9 has an inverse modulo 2^32.
  static OCTAVO_INLINE I32 Unscale(U32 sums) {
    constexpr uint32_t kOneNinth = 0x38E38E39;
    static_assert(9 * kOneNinth == 1);
    return (I32)(sums * kOneNinth) >> 6;
  }
};

}  // namespace octavo::simd
