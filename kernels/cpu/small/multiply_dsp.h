// The loops of multiply_pairs.cc on Cortex-M's DSP instructions.
//
// Each needs all 14 registers, which no compiler gives to inline assembly at every optimization
// level, so they are whole functions. Words of weights and data must satisfy CanLoadWords.

#pragma once

#include "kernels/cpu/small/multiply.h"

#ifdef OCTAVO_CORTEX_DSP

namespace octavo::small::dsp {

static_assert(kChunk == 16, "the second pixel's sums are 64 bytes on");

// Puts a positive multiple of four bytes in a window, and gives the place after them.
OCTAVO_INLINE int16_t* Widen(const void* codes, int32_t count, Pair offsets, int16_t* to) {
  Pair even;
  Pair odd;
  asm volatile(
      "1: ldr %[odd], [%[codes]], #4\n"
      "subs %[count], #4\n"
      "sxtab16 %[even], %[offsets], %[odd]\n"
      "sxtab16 %[odd], %[offsets], %[odd], ror #8\n"
      "strd %[even], %[odd], [%[to]], #16\n"
      "bne 1b"
      :
      [codes] "+r"(codes), [count] "+r"(count), [to] "+r"(to), [even] "=&r"(even), [odd] "=&r"(odd)
      : [offsets] "r"(offsets)
      : "cc", "memory");
  return to;
}

// Two pixels by pairs of rows, until `sums` reaches `sums_end`. `depth` is a positive multiple
// of 4.
//
// It takes one instruction for each multiply-accumulate. The loop is unrolled four times, and is
// entered where the remainder starts.
//
//   r0 windows  r1 row  r2 stride  r3 the windows' end  r4-r7 sums  r8-r11 weights  r12, lr data
//   stack: windows, the step to the next pair of rows, sums, their end, the loop's entry
[[gnu::naked, gnu::noinline]] static void MultiplyWindows(const int16_t* /*windows*/,
                                                          const int8_t* /*row*/, int32_t /*stride*/,
                                                          int32_t /*depth*/, int32_t* /*sums*/,
                                                          int32_t* /*sums_end*/) {
  asm(R"(
    .syntax unified
    push {r4-r11, lr}
    ldrd r9, r10, [sp, #36]
    rsb r8, r3, r2, lsl #1
    rsb r4, r3, #0
    and r4, r4, #12
    adr.w r11, 2f
    add r11, r11, r4, lsl #4
    add r3, r0, r3, lsl #2
    push {r0, r8-r11}
1:  movs r4, #0
    movs r5, #0
    movs r6, #0
    movs r7, #0
    mov pc, r11
    .p2align 2  @ Without it, Clang lets the linker move this code by two bytes, which upsets adr.
2:  .rept 4
    ldr.w r9, [r1, r2]
    ldr r8, [r1], #4
    ldrd r12, lr, [r0], #8
    sxtb16 r10, r8
    sxtb16 r8, r8, ror #8
    sxtb16 r11, r9
    sxtb16 r9, r9, ror #8
    smlad r4, r12, r10, r4
    smlad r5, r12, r11, r5
    smlad r4, lr, r8, r4
    smlad r5, lr, r9, r5
    ldrd r12, lr, [r0], #8
    smlad r6, r12, r10, r6
    smlad r7, r12, r11, r7
    smlad r6, lr, r8, r6
    smlad r7, lr, r9, r7
    .endr
    cmp r0, r3
    bne 2b
    ldm sp, {r0, r8-r11}
    strd r6, r7, [r9, #64]
    strd r4, r5, [r9], #8
    str r9, [sp, #8]
    add r1, r8
    cmp r9, r10
    bne 1b
    add sp, #20
    pop {r4-r11, pc}
  )");
}

// Four rows at a time by one vector, whose next four values `load` puts in r8 and r9 as AddEven and
// AddOdd would, until `sums` reaches `sums_end`.
//
//   r0 data  r1 row  r2 stride  r3 the data's end  r4-r7 sums  r10, r11 weights  r12 offsets
//   lr three strides  stack: data, the first of the four rows
#define OCTAVO_FOUR_ROWS(load) \
  asm(".syntax unified\n"                                                \
      "push {r0, r1, r4-r11, lr}\n"                                      \
      "ldr r12, [sp, #44]\n"                                             \
      "add lr, r2, r2, lsl #1\n"                                         \
      "1: movs r4, #0\nmovs r5, #0\nmovs r6, #0\nmovs r7, #0\n"          \
      "2:" load "ldr r10, [r1, r2]\n" OCTAVO_ROW("r5")                   \
          "ldr r10, [r1, r2, lsl #1]\n" OCTAVO_ROW("r6")                 \
          "ldr r10, [r1, lr]\n" OCTAVO_ROW("r7")                         \
          "ldr r10, [r1], #4\n" OCTAVO_ROW("r4")                         \
          "cmp r0, r3\nbne 2b\n"                                         \
          "ldrd r8, r9, [sp, #48]\nstm r8!, {r4-r7}\nstr r8, [sp, #48]\n" \
          "ldrd r0, r1, [sp]\nadd r1, r1, r2, lsl #2\nstr r1, [sp, #4]\n" \
          "cmp r8, r9\nbne 1b\n"                                         \
          "pop {r0, r1, r4-r11, pc}")
#define OCTAVO_ROW(sum)       \
  "sxtb16 r11, r10\n"         \
  "sxtb16 r10, r10, ror #8\n" \
  "smlad " sum ", r8, r11, " sum "\nsmlad " sum ", r9, r10, " sum "\n"

[[gnu::naked, gnu::noinline]] static void MultiplyFourRows(
    const int8_t* /*data*/, const int8_t* /*row*/, int32_t /*stride*/, const int8_t* /*end*/,
    Pair /*offsets*/, int32_t* /*sums*/, int32_t* /*sums_end*/) {
  OCTAVO_FOUR_ROWS(
      "ldr r9, [r0], #4\n"
      "sxtab16 r8, r12, r9\n"
      "sxtab16 r9, r12, r9, ror #8\n");
}

[[gnu::naked, gnu::noinline]] static void MultiplyFourRows(
    const int16_t* /*data*/, const int8_t* /*row*/, int32_t /*stride*/, const int16_t* /*end*/,
    Pair /*offsets*/, int32_t* /*sums*/, int32_t* /*sums_end*/) {
  OCTAVO_FOUR_ROWS(
      "ldr r9, [r0, #4]\n"
      "ldr r10, [r0], #8\n"
      "pkhbt r8, r10, r9, lsl #16\n"
      "pkhtb r9, r9, r10, asr #16\n");
}

#undef OCTAVO_ROW
#undef OCTAVO_FOUR_ROWS

}  // namespace octavo::small::dsp

#endif
