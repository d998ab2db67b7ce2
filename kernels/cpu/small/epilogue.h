// From 32-bit sums to int8 codes, on the DSP instructions or Helium, where every multiplier is
// usual or has no shift. The steps are those of the lanes' RescaleUsual and StoreCode, in two
// thirds of the instructions that compilers take.

#pragma once

#include "kernels/cpu/small/multiply.h"

#ifdef OCTAVO_CORTEX_DSP

namespace octavo::small {

static_assert(kChunk == 16, "each pixel's sums are 64 bytes after the last one's");

// The loops load these into r0 to r7.
struct Epilogue {
  const int32_t* sums;
  const int32_t* bias;
  const int32_t* pairs;
  int8_t* to;
  int32_t count;       // A positive multiple of kEpilogueLanes.
  int32_t pairs_step;  // In bytes, for that many channels.
  int32_t zero_point;
  int32_t pixel_step;
};

#ifdef OCTAVO_HELIUM

inline constexpr int32_t kEpilogueLanes = 4;

// Narrowing twice saturates, and leaves each code in the low byte of its lane.
#define OCTAVO_PIXEL(load, store)                  \
  "vldrw.32 q3, " load                             \
  "\n"                                             \
  "vadd.i32 q3, q3, q2\nvqrdmulh.s32 q3, q3, q0\n" \
  "vpt.s32 lt, q3, zr\nvsubt.i32 q3, q3, r12\n"    \
  "vrshl.s32 q3, q3, q1\nvadd.i32 q3, q3, r8\n"    \
  "vqmovnb.s32 q3, q3\nvqmovnb.s16 q3, q3\n"       \
  "vstrb.32 q3, " store "\n"
#define OCTAVO_EPILOGUE(start, others) \
  asm(".syntax unified\n"                                                     \
      "push {r4-r8, lr}\nldm r0, {r0-r7}\n"                                   \
      "mov r12, #1\nmov r8, r6\nlsr lr, r4, #2\n" start "dls lr, lr\n"        \
      "1: vld20.32 {q0, q1}, [r2]\nvld21.32 {q0, q1}, [r2]\nadd r2, r5\n"     \
      "vldrw.32 q2, [r1], #16\n" others OCTAVO_PIXEL("[r0], #16", "[r3], #4") \
      "le lr, 1b\n"                                                           \
      "pop {r4-r8, pc}")

[[gnu::naked, gnu::noinline]] static void StoreWindows(const Epilogue* /*epilogue*/) {
  OCTAVO_EPILOGUE("adds r4, r3, r7\nadds r6, r4, r7\nadds r7, r6, r7\n",
                  OCTAVO_PIXEL("[r0, #64]", "[r4], #4") OCTAVO_PIXEL("[r0, #128]", "[r6], #4")
                      OCTAVO_PIXEL("[r0, #192]", "[r7], #4"));
}

// As StorePixel, but a product loses one only in the lanes that have a shift.
[[gnu::naked, gnu::noinline]] static void StoreUnshifted(const Epilogue* /*epilogue*/) {
  asm(".syntax unified\n"
      "push {r4-r6, lr}\nldm r0, {r0-r6}\n"
      "mov r12, #1\nlsr lr, r4, #2\ndls lr, lr\n"
      "1: vld20.32 {q0, q1}, [r2]\nvld21.32 {q0, q1}, [r2]\nadd r2, r5\n"
      "vldrw.32 q2, [r1], #16\nvldrw.32 q3, [r0], #16\n"
      "vadd.i32 q3, q3, q2\nvqrdmulh.s32 q3, q3, q0\n"
      "vptt.s32 lt, q3, zr\nvcmpt.s32 lt, q1, zr\nvsubt.i32 q3, q3, r12\n"
      "vrshl.s32 q3, q3, q1\nvadd.i32 q3, q3, r6\n"
      "vqmovnb.s32 q3, q3\nvqmovnb.s16 q3, q3\nvstrb.32 q3, [r3], #4\n"
      "le lr, 1b\n"
      "pop {r4-r6, pc}");
}

#else

inline constexpr int32_t kEpilogueLanes = 1;

// The last rounding's one and twice the zero point are added together, before the last shift.
#define OCTAVO_PIXEL(load, store)                  \
  "ldr r12, " load                                 \
  "\n"                                             \
  "add r12, lr\nsmmlar r12, r12, r8, r12\n"        \
  "add r12, r12, r12, asr #31\nasr r12, r12, r9\n" \
  "qadd r12, r12, r6\nssat r12, #8, r12, asr #1\n" \
  "strb r12, " store "\n"
#define OCTAVO_EPILOGUE(start, others) \
  asm(".syntax unified\n"                                                   \
      "push {r4-r9, lr}\nldm r0, {r0-r7}\n"                                 \
      "add r4, r3\nlsls r6, r6, #1\nadds r6, #1\n" start                    \
      "1: ldrd r8, r9, [r2]\nldr lr, [r1], #4\nadd r2, r5\n"                \
      "lsl r8, r8, #1\nmvn r9, r9\n" others OCTAVO_PIXEL("[r0], #4", "[r3], #1") \
      "cmp r3, r4\nbne 1b\n"                                                \
      "pop {r4-r9, pc}")

[[gnu::naked, gnu::noinline]] static void StoreWindows(const Epilogue* /*epilogue*/) {
  OCTAVO_EPILOGUE("", OCTAVO_PIXEL("[r0, #64]", "[r3, r7]"));
}

// As StorePixel. With no shift, the rounded high word of the doubled product is already the result.
[[gnu::naked, gnu::noinline]] static void StoreUnshifted(const Epilogue* /*epilogue*/) {
  asm(".syntax unified\n"
      "push {r4-r8, lr}\nldm r0, {r0-r6}\nadd r4, r3\n"
      "1: ldrd r8, r7, [r2]\nldr lr, [r1], #4\nldr r12, [r0], #4\nadd r2, r5\n"
      "add r12, lr\nlsl r8, r8, #1\ncbnz r7, 3f\nsmmulr r12, r12, r8\n"
      "2: add r12, r6\nssat r12, #8, r12\nstrb r12, [r3], #1\n"
      "cmp r3, r4\nbne 1b\n"
      "pop {r4-r8, pc}\n"
      "3: smmlar r12, r12, r8, r12\nadd r12, r12, r12, asr #31\n"
      "mvns r7, r7\nasr r12, r12, r7\nadd r12, #1\nasr r12, r12, #1\nb 2b");
}

#endif

[[gnu::naked, gnu::noinline]] static void StorePixel(const Epilogue* /*epilogue*/) {
  OCTAVO_EPILOGUE("", "");
}

#undef OCTAVO_EPILOGUE
#undef OCTAVO_PIXEL

}  // namespace octavo::small

#endif
