// The transposition that packs weights.

#pragma once

#include <cstddef>
#include <cstring>

namespace octavo::tuned {

// Transposes `count` rows of pieces: the first piece of each, then `step` further on the second.
// The count is a multiple of four.
template <size_t kPiece>
void Interleave(const std::byte* rows, size_t row_bytes, size_t count, std::byte* to, size_t step) {
  for (size_t at = 0; at < row_bytes; at += kPiece, to += step) {
    for (size_t first = 0; first < count; first += 4) {
      for (size_t row = 0; row < 4; ++row)
        std::memcpy(to + kPiece * (first + row), rows + (first + row) * row_bytes + at, kPiece);
    }
  }
}

}  // namespace octavo::tuned
