// The inner loops on Helium. Each is a low-overhead loop whose last round is predicated, so it
// takes any depth and reads nothing past it. GCC 12 cannot make those, so they are whole functions.
//
// Loads and multiplies alternate, since a Cortex-M55 overlaps two instructions only if they use
// different units. Only even registers can hold a sum.

#include "kernels/cpu/small/multiply.h"

#ifdef OCTAVO_HELIUM

namespace octavo::small {
namespace {

static_assert(kChunk == 16, "each pixel's sums are 64 bytes after the last one's");

// Four pixels by each row.
//
//   r0, r2, r4, r6 sums  r8 the row's own sum  r1 row  r3, r5, r7, r9 pixels  r10 results
//   r11 their end  r12 `arguments`
struct WindowArguments {
  const int8_t* pixels[4];
  int32_t depth;
  int32_t to_next_row;  // From where the loop leaves off, in whole vectors.
  int32_t offset;
};

#define OCTAVO_WINDOWS(start, each, finish)                            \
  asm(".syntax unified\n"                                              \
      "push {r4-r11, lr}\n"                                            \
      "mov r12, r0\nmov r10, r2\nmov r11, r3\n"                        \
      "1: ldm r12, {r3, r5, r7, r9, lr}\n"                             \
      "movs r0, #0\nmovs r2, #0\nmovs r4, #0\nmovs r6, #0\n" start     \
      "dlstp.8 lr, lr\n"                                               \
      "2: vldrb.8 q0, [r1], #16\n" each                                \
      "vldrb.8 q1, [r3], #16\nvmlava.s8 r0, q0, q1\n"                  \
      "vldrb.8 q2, [r5], #16\nvmlava.s8 r2, q0, q2\n"                  \
      "vldrb.8 q1, [r7], #16\nvmlava.s8 r4, q0, q1\n"                  \
      "vldrb.8 q2, [r9], #16\nvmlava.s8 r6, q0, q2\n"                  \
      "letp lr, 2b\n"                                                  \
      "ldrd r3, r5, [r12, #20]\n"                                      \
      "add r1, r3\n" finish                                            \
      "str r2, [r10, #64]\nstr r4, [r10, #128]\nstr r6, [r10, #192]\n" \
      "str r0, [r10], #4\n"                                            \
      "cmp r10, r11\n"                                                 \
      "bne 1b\n"                                                       \
      "pop {r4-r11, pc}")

[[gnu::naked, gnu::noinline]] void MultiplyCodes(const WindowArguments* /*arguments*/,
                                                 const int8_t* /*row*/, int32_t* /*sums*/,
                                                 int32_t* /*end*/) {
  OCTAVO_WINDOWS("", "", "");
}

// Bytes have no room for the offset, so it multiplies the sum of the row.
[[gnu::naked, gnu::noinline]] void MultiplyWithOffset(const WindowArguments* /*arguments*/,
                                                      const int8_t* /*row*/, int32_t* /*sums*/,
                                                      int32_t* /*end*/) {
  OCTAVO_WINDOWS("mov r8, #0\n", "vaddva.s8 r8, q0\n",
                 "mul r8, r8, r5\nadd r0, r8\nadd r2, r8\nadd r4, r8\nadd r6, r8\n");
}

// Four rows at a time by one vector, in lanes of `bits`, until the results reach their end. `load`
// puts the vector's next values in q0. Widening loads take only low registers.
//
//   r4, r6, r8, r10 sums  r0 data  r1, r2, r3, r5 rows  r7 stride  r9 depth  r12 offset
//   r11 results  stack: data, the first of the four rows
#define OCTAVO_FOUR_ROWS(bits, lanes, load)                           \
  asm(".syntax unified\n"                                             \
      "push {r0, r1, r4-r11, lr}\n"                                   \
      "ldrd r12, r11, [sp, #44]\nmov r7, r2\nmov r9, r3\n"            \
      "1: adds r2, r1, r7\nadds r3, r2, r7\nadds r5, r3, r7\n"        \
      "adds r4, r5, r7\nstr r4, [sp, #4]\n"                           \
      "movs r4, #0\nmovs r6, #0\nmov r8, r4\nmov r10, r4\n"           \
      "dlstp." bits                                                   \
      " lr, r9\n"                                                     \
      "2:" load "vldrb.s" bits " q1, [r1], #" lanes "\nvmlava.s" bits \
      " r4, q0, q1\n"                                                 \
      "vldrb.s" bits " q2, [r2], #" lanes "\nvmlava.s" bits           \
      " r6, q0, q2\n"                                                 \
      "vldrb.s" bits " q1, [r3], #" lanes "\nvmlava.s" bits           \
      " r8, q0, q1\n"                                                 \
      "vldrb.s" bits " q2, [r5], #" lanes "\nvmlava.s" bits           \
      " r10, q0, q2\n"                                                \
      "letp lr, 2b\n"                                                 \
      "stm r11!, {r4, r6, r8, r10}\n"                                 \
      "ldrd r0, r1, [sp]\nldr r2, [sp, #52]\ncmp r11, r2\nbne 1b\n"   \
      "pop {r0, r1, r4-r11, pc}")

using FourRows = void(const void* data, const int8_t* row, int32_t stride, int32_t depth,
                      int32_t offset, int32_t* sums, int32_t* sums_end);

[[gnu::naked, gnu::noinline]] void FourRowsOfBytes(const void*, const int8_t*, int32_t, int32_t,
                                                   int32_t, int32_t*, int32_t*) {
  OCTAVO_FOUR_ROWS("8", "16", "vldrb.8 q0, [r0], #16\n");
}

[[gnu::naked, gnu::noinline]] void FourRowsWithOffset(const void*, const int8_t*, int32_t, int32_t,
                                                      int32_t, int32_t*, int32_t*) {
  OCTAVO_FOUR_ROWS("16", "8", "vldrb.s16 q0, [r0], #8\nvadd.i16 q0, q0, r12\n");
}

[[gnu::naked, gnu::noinline]] void FourRowsOfWords(const void*, const int8_t*, int32_t, int32_t,
                                                   int32_t, int32_t*, int32_t*) {
  OCTAVO_FOUR_ROWS("16", "8", "vldrh.16 q0, [r0], #16\n");
}

// The last four rows may overlap those before. Fewer than four go one by one.
OCTAVO_INLINE void InFours(FourRows* multiply, const void* data, int32_t offset, const Rows& rows,
                           int32_t* sums) {
  const auto [start, stride, count, first, depth] = rows;
  if (count < 4) {
    for (int32_t row = 0; row < count; ++row) {
      int32_t alike[4];
      multiply(data, start + first + row * stride, 0, depth, offset, alike, alike + 4);
      sums[row] = alike[0];
    }
    return;
  }
  multiply(data, start + first, stride, depth, offset, sums, sums + (count & ~3));
  if (const int32_t row = count - 4; count % 4 != 0)
    multiply(data, start + first + row * stride, stride, depth, offset, sums + row, sums + count);
}

}  // namespace

void MultiplyVector(const int8_t* data, int32_t offset, const Rows& rows, int32_t* sums) {
  InFours(offset == 0 ? FourRowsOfBytes : FourRowsWithOffset, data + rows.first, offset, rows,
          sums);
}

void MultiplyVector(const int16_t* data, int32_t /*offset*/, const Rows& rows, int32_t* sums) {
  InFours(FourRowsOfWords, data + rows.first, 0, rows, sums);
}

template <>
void Windows<int8_t>::Multiply(const Rows& rows, int32_t* sums) const {
  // Only int16 data is multiplied in parts, so rows.first is 0.
  const WindowArguments arguments{{pixels_[0], pixels_[1], pixels_[2], pixels_[3]},
                                  rows.depth,
                                  rows.stride - ((rows.depth + 15) & ~15),
                                  offset_};
  (offset_ == 0 ? MultiplyCodes : MultiplyWithOffset)(&arguments, rows.weights, sums,
                                                      sums + rows.count);
}

template <>
void Windows<int16_t>::Multiply(const Rows& rows, int32_t* sums) const {
  MultiplyVector(pixels_[0], 0, rows, sums);
}

}  // namespace octavo::small

#endif
