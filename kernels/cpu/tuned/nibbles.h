// 4-bit weights that stay 4 bits when they are packed.
//
// A stored word holds several consecutive words of one channel. Each of its values has a nibble for
// each of those, the first lowest, and a nibble is the weight plus kNibbleBias.

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/tuned/microkernels.h"

namespace octavo::tuned {

// Shrinks a row of words in place. `Value` is int8_t or int16_t.
template <typename Value>
void ToNibbles(std::byte* row, size_t words) {
  constexpr size_t kTogether = 2 * sizeof(Value);
  constexpr uint32_t kOnes = sizeof(Value) == 1 ? 0x01010101 : 0x00010001;
  for (size_t first = 0; first < words; first += kTogether) {
    uint32_t stored = 0;
    for (size_t i = 0; i < kTogether; ++i) {
      uint32_t word = 0;
      if (first + i < words) std::memcpy(&word, row + 4 * (first + i), 4);
      stored |= ((word & 15 * kOnes) ^ kNibbleBias * kOnes) << 4 * i;
    }
    std::memcpy(row + 4 * (first / kTogether), &stored, 4);
  }
}

}  // namespace octavo::tuned
