// Which instructions the small back end uses, and the single ones that it names.
//
//   OCTAVO_HELIUM      Arm's M-profile vectors
//   OCTAVO_CORTEX_DSP  two 16-bit products in one instruction. Every Helium core has it too.
//
// Anything else, the host included, gets plain C++.

#pragma once

#include <cstdint>

// Firmware is usually built with -Os, which would make a call of each small function.
#define OCTAVO_INLINE [[gnu::always_inline]] inline

// Clang defines no __ARM_FEATURE_SIMD32 for these cores, though they have the instructions.
#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define OCTAVO_CORTEX_DSP
#endif
#if defined(__ARM_FEATURE_MVE) && defined(OCTAVO_CORTEX_DSP)
#define OCTAVO_HELIUM
#include <arm_mve.h>
#endif

namespace octavo::small {

#ifdef __ARM_FEATURE_UNALIGNED
inline constexpr bool kUnalignedWords = true;
#else
inline constexpr bool kUnalignedWords = false;
#endif

// Whether words can be loaded at all of these addresses, and at multiples of these steps from them.
template <typename... Places>
OCTAVO_INLINE bool CanLoadWords(Places... places) {
  return kUnalignedWords || (... | (uintptr_t)places) % 4 == 0;
}

// At an address for which that holds.
struct[[ gnu::may_alias, gnu::packed, gnu::aligned(kUnalignedWords ? 1 : 4) ]] Word {
  uint32_t bits;
};
OCTAVO_INLINE uint32_t LoadWord(const void* from) { return static_cast<const Word*>(from)->bits; }
OCTAVO_INLINE void StoreWord(void* to, uint32_t bits) { static_cast<Word*>(to)->bits = bits; }

#ifdef OCTAVO_CORTEX_DSP

// Two 16-bit numbers. These are written out because GCC's intrinsics do not fold the rotation
// into the instruction.
using Pair = uint32_t;

OCTAVO_INLINE Pair Twice(int32_t value) {
  return (static_cast<uint32_t>(value) & 0xFFFF) * 0x10001;
}

// Adds bytes 0 and 2 of a word, or 1 and 3.
OCTAVO_INLINE Pair AddEven(Pair pair, uint32_t bytes) {
  asm("sxtab16 %0, %1, %2" : "=r"(pair) : "r"(pair), "r"(bytes));
  return pair;
}
OCTAVO_INLINE Pair AddOdd(Pair pair, uint32_t bytes) {
  asm("sxtab16 %0, %1, %2, ror #8" : "=r"(pair) : "r"(pair), "r"(bytes));
  return pair;
}

// The larger of each two signed bytes.
OCTAVO_INLINE uint32_t LargerBytes(uint32_t a, uint32_t b) {
  uint32_t result;
  asm("ssub8 %0, %1, %2\nsel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
  return result;
}

#endif

}  // namespace octavo::small
