// The transposition that packs weights.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace octavo::tuned {

// Transposes `count` rows of pieces: the first piece of each, then `step` further on the second.
// The count is a multiple of four. Only the first `pieces` of a row are taken.
template <size_t kPiece>
void Interleave(const std::byte* rows, size_t row_bytes, size_t count, std::byte* to, size_t step,
                size_t pieces = SIZE_MAX) {
  const size_t end = kPiece * std::min(pieces, row_bytes / kPiece);
  for (size_t at = 0; at < end; at += kPiece, to += step) {
    for (size_t first = 0; first < count; first += 4) {
      for (size_t row = 0; row < 4; ++row)
        std::memcpy(to + kPiece * (first + row), rows + (first + row) * row_bytes + at, kPiece);
    }
  }
}

}  // namespace octavo::tuned
