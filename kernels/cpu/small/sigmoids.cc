// Both functions start from q15::TwoOverOnePlus(q15::ExpOfNegative(-|x|)). In the exponential, both
// roundings are of values that are not negative, and the last factor is zero.

#include "kernels/cpu/small/sigmoids.h"

#include "kernels/cpu/small/lanes.h"
#include "runtime/fixed_point16.h"

namespace octavo::small {
namespace {

#ifdef OCTAVO_HELIUM

// Eight words at a time, for which q15::Multiply is one instruction. GCC 12 makes three times as
// many of intrinsics.
//
//   r0 from  r1 to  r3 integer bits  r4 is_tanh  r5 -quarter  r6 integer bits - 13
//   r2, r12 constants  q0 value  q1 quarters  q2 x, then half  q3 x², then the estimate
//   q4 the exponential
[[gnu::naked, gnu::noinline]] void Apply(const int16_t* /*from*/, int16_t* /*to*/,
                                         int32_t /*count*/, int32_t /*integer_bits*/,
                                         int32_t /*is_tanh*/) {
#define OCTAVO_FACTOR(bit, factor)                        \
  "vshl.i16 q2, q1, #(15 - " #bit ")\nmovw r2, #" #factor \
  "\n"                                                    \
  "vpt.s16 lt, q2, zr\nvqrdmulht.s16 q4, q4, r2\n"
  asm(R"(
    .syntax unified
    push {r4-r6, lr}
    ldr r4, [sp, #16]
    vpush {d8-d11}
    sub r6, r3, #13
    negs r5, r6
    mov r12, #-1
    lsl r5, r12, r5
    mov r12, #8192
    dlstp.16 lr, r2
1:  vldrh.16 q0, [r0], #16
    vneg.s16 q1, q0
    vmin.s16 q1, q1, q0
    vdup.16 q2, r5
    vorr q2, q2, q1
    vsub.i16 q1, q2, q1
    vshl.u16 q1, r6
    vshl.s16 q2, r3
    mov r2, #4096
    vadd.i16 q2, q2, r2
    vqrdmulh.s16 q3, q2, q2
    vqrdmulh.s16 q4, q3, q3
    vrshr.s16 q4, q4, #2
    vqrdmulh.s16 q5, q3, q2
    vadd.i16 q4, q4, q5
    movw r2, #10923
    vqrdmulh.s16 q4, q4, r2
    vrhadd.s16 q4, q4, q3
    vadd.i16 q4, q4, q2
    movw r2, #28918
    vqrdmulh.s16 q4, q4, r2
    vqadd.s16 q4, q4, r2
  )" OCTAVO_FACTOR(0, 25520) OCTAVO_FACTOR(1, 19875) OCTAVO_FACTOR(2, 12055) OCTAVO_FACTOR(3, 4435)
          OCTAVO_FACTOR(4, 600) OCTAVO_FACTOR(5, 11) R"(
    movs r2, #63
    vpt.u16 hi, q1, r2
    vmovt.i16 q4, #0
    mov r2, #32768
    vhadd.u16 q2, q4, r2
    movw r2, #(65536 - 15420)
    vqrdmulh.s16 q3, q2, r2
    movw r2, #23130
    vadd.i16 q3, q3, r2
    vdup.16 q5, r12
    .rept 3
    vqrdmulh.s16 q4, q2, q3
    vsub.i16 q4, q5, q4
    vqrdmulh.s16 q4, q3, q4
    vshl.i16 q4, q4, #2
    vadd.i16 q3, q3, q4
    .endr
    cbnz r4, 2f
    vqshl.s16 q3, q3, #1
    vmvn.i16 q4, #0x8000
    vpt.s16 lt, q0, zr
    vsubt.i16 q3, q4, q3
    vpt.i16 eq, q0, zr
    vmovt.i16 q3, #0x4000
    b 3f
2:  vsub.i16 q3, q3, q5
    vqshl.s16 q3, q3, #2
    vpt.s16 lt, q0, zr
    vnegt.s16 q3, q3
    vpt.i16 eq, q0, zr
    vmovt.i16 q3, #0
3:  vstrh.16 q3, [r1], #16
    letp lr, 1b
    vpop {d8-d11}
    pop {r4-r6, pc}
  )");
#undef OCTAVO_FACTOR
}

#else

// q15::Multiply, for a `word` below 2^14 in magnitude or, with kLarge, from there to 2^15. Shifted
// to the top, the large one wraps around by 2^32, which adding `value` makes up for.
template <bool kLarge = false>
OCTAVO_INLINE int32_t Multiply(int32_t value, int32_t word) {
#ifdef OCTAVO_CORTEX_DSP
  const uint32_t top = static_cast<uint32_t>(word) << 17;
  int32_t product;
  if (kLarge) {
    asm("smmlar %0, %1, %2, %1" : "=r"(product) : "r"(value), "r"(top));
  } else {
    asm("smmulr %0, %1, %2" : "=r"(product) : "r"(value), "r"(top));
  }
  return product;
#else
  return q15::Multiply(value, word);
#endif
}

template <int kBit>
OCTAVO_INLINE void ApplyFactor(int32_t quarters, int32_t& result) {
  constexpr int32_t kFactor = q15::ExpFactor(kBit);
  if ((quarters & (1 << kBit)) != 0) result = Multiply<(kFactor >= 1 << 14)>(result, kFactor);
}

OCTAVO_INLINE int32_t Exp(int32_t negative, int32_t integer_bits) {
  const int32_t remainder = negative | -(1 << (13 - integer_bits));
  const int32_t quarters = (remainder - negative) >> (13 - integer_bits);
  const int32_t x = remainder * (1 << integer_bits) + (1 << 12);
  const int32_t x2 = Multiply(x, x);
  const int32_t tail = Multiply(((Multiply(x2, x2) + 2) >> 2) + Multiply(x2, x), q15::kOneThird);
  int32_t result = OneLane::Saturate<int16_t>(
      Multiply<true>(x + ((tail + x2 + 1) >> 1), q15::kExpMinusOneEighth) +
      q15::kExpMinusOneEighth);
  ApplyFactor<0>(quarters, result);
  ApplyFactor<1>(quarters, result);
  ApplyFactor<2>(quarters, result);
  ApplyFactor<3>(quarters, result);
  if (quarters < 16) return result;
  ApplyFactor<4>(quarters, result);
  ApplyFactor<5>(quarters, result);
  return quarters < 64 ? result : 0;
}

OCTAVO_INLINE int32_t TwoOverOnePlus(int32_t value) {
  const int32_t half = (value + q15::kOne + 1) >> 1;
  int32_t estimate = q15::k48Over17 + Multiply(half, q15::kMinus32Over17);
#pragma GCC unroll 3
  for (int step = 0; step < 3; ++step)
    estimate += 4 * Multiply(estimate, (1 << 13) - Multiply<true>(estimate, half));
  return estimate;
}

[[gnu::noinline]] void Apply(const int16_t* from, int16_t* to, int32_t count, int32_t integer_bits,
                             int32_t is_tanh) {
  const int16_t* end = from + count;
  do {
    const int32_t value = *from++;
    int32_t result = is_tanh != 0 ? 0 : 1 << 14;
    if (value != 0) {
      const int32_t sign = value >> 31;
      const int32_t doubled = TwoOverOnePlus(Exp(sign - (value ^ sign), integer_bits));
      result = is_tanh != 0 ? (OneLane::Saturate<int16_t>(4 * (doubled - (1 << 13))) ^ sign) - sign
                            : OneLane::Saturate<int16_t>(2 * doubled) ^ (sign & q15::kOne);
    }
    *to++ = static_cast<int16_t>(result);
  } while (from != end);
}

#endif

}  // namespace

void Logistic(int16_t* words, int32_t count, int32_t integer_bits) {
  Apply(words, words, count, integer_bits, /*is_tanh=*/0);
}

void Tanh(const int16_t* from, int32_t count, int32_t integer_bits, int16_t* to) {
  Apply(from, to, count, integer_bits + 1, /*is_tanh=*/1);
}

}  // namespace octavo::small
