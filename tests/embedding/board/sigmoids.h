// A check that runs on the host and on each board, whose sigmoids are all different code.

#pragma once

#include "kernels/cpu/small/sigmoids.h"
#include "runtime/fixed_point16.h"

namespace octavo::testing {

// For every word and every count of integer bits, in runs that end within a vector.
inline bool SigmoidsAreExact() {
  constexpr int32_t kRun = 61;
  for (int bits = 0; bits <= 6; ++bits) {
    for (int32_t first = INT16_MIN; first <= INT16_MAX; first += kRun) {
      int16_t words[kRun];
      int16_t tanh[kRun];
      for (int32_t i = 0; i < kRun; ++i) words[i] = static_cast<int16_t>(first + i);
      small::Tanh(words, kRun, bits, tanh);
      small::Logistic(words, kRun, bits);
      for (int32_t i = 0; i < kRun; ++i) {
        const auto word = static_cast<int16_t>(first + i);
        if (words[i] != q15::Logistic(word, bits) || tanh[i] != q15::Tanh(word, bits)) return false;
      }
    }
  }
  return true;
}

}  // namespace octavo::testing
