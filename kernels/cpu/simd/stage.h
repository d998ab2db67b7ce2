// Copies rows of an image to scratch, as a Staging describes. Everything is written in order, so a
// store may run past what it is for: the next one covers the excess.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V, bool kWiden>
class Stager {
 public:
  OCTAVO_INLINE Stager(const Staging& staging, const std::byte* source_end, std::byte* to)
      : staging_(staging),
        source_end_(source_end),
        to_(to),
        flip_(Source{} + staging.flip),
        zero_(kWiden ? (I32)(typename V::I16{} + int16_t{staging.zero})
                     : (I32)(typename V::U8{} + staging.zero)) {}

  OCTAVO_INLINE void Rows(const std::byte* image, int32_t first, int32_t end) {
    const ptrdiff_t row_bytes = ptrdiff_t{staging_.width} * staging_.pixel_bytes;
    const int32_t before = std::clamp(staging_.left, 0, staging_.pixels);
    const int32_t skipped = std::clamp(-staging_.left, 0, staging_.width);
    const int32_t inside = std::min(staging_.width - skipped, staging_.pixels - before);
    const bool as_it_is = inside == staging_.pixels && inside == staging_.width;
    for (int32_t y = first; y < end; ++y) {
      const int32_t spread = staging_.row_spread;
      const int32_t source = spread == 1 ? y : (y % spread == 0 ? y / spread : -1);
      if (source < 0 || source >= staging_.height) {
        Fill(staging_.pixels);
      } else if (staging_.column_spread > 1) {
        SpreadRow(image + source * row_bytes);
      } else if (as_it_is && spread == 1) {
        const int32_t count = std::min(end, staging_.height) - y;
        Copy(image + source * row_bytes, count * row_bytes);
        y += count - 1;
      } else {
        Fill(before);
        Copy(image + source * row_bytes + ptrdiff_t{skipped} * staging_.pixel_bytes,
             ptrdiff_t{inside} * staging_.pixel_bytes);
        Fill(staging_.pixels - before - inside);
      }
    }
  }

 private:
  using I32 = typename V::I32;
  static constexpr int kSourceBytes = kWiden ? V::kBytes / 2 : V::kBytes;
  using Source = Vector<uint8_t, kSourceBytes>;

  OCTAVO_INLINE void Fill(ptrdiff_t pixels) {
    const ptrdiff_t bytes = pixels * staging_.pixel_bytes * (kWiden ? 2 : 1);
    for (ptrdiff_t at = 0; at < bytes; at += V::kBytes)
      Store<V>(to_ + at, V::Opaque(kWiden ? I32{} : zero_));
    to_ += bytes;
  }

  OCTAVO_INLINE void Convert(Source bytes, ptrdiff_t at) {
    if constexpr (kWiden) {
      Store<V>(to_ + 2 * at, (I32)(V::WidenBytes(bytes ^ flip_) - (typename V::I16)zero_));
    } else {
      Store<V>(to_ + at, (I32)(bytes ^ flip_));
    }
  }

  OCTAVO_INLINE void Copy(const std::byte* from, ptrdiff_t bytes) {
    const ptrdiff_t whole = std::min(bytes, source_end_ - from - (kSourceBytes - 1));
    ptrdiff_t at = 0;
    for (; at < whole; at += kSourceBytes) Convert(Load<V, Source>(from + at), at);
    if (at < bytes) [[unlikely]] {
      Source rest{};
      std::memcpy(&rest, from + at, bytes - at);
      Convert(rest, at);
    }
    to_ += bytes * (kWiden ? 2 : 1);
  }

  OCTAVO_INLINE void SpreadRow(const std::byte* row) {
    for (int32_t x = -staging_.left; x < staging_.pixels - staging_.left; ++x) {
      const int32_t source = x / staging_.column_spread;
      if (x >= 0 && source < staging_.width && source * staging_.column_spread == x) {
        Copy(row + ptrdiff_t{source} * staging_.pixel_bytes, staging_.pixel_bytes);
      } else {
        Fill(1);
      }
    }
  }

  const Staging staging_;
  const std::byte* source_end_;
  std::byte* to_;
  Source flip_;
  I32 zero_;
};

template <typename V>
void Stage(const Staging& staging, const std::byte* image, const std::byte* source_end,
           int32_t first_row, int32_t rows, std::byte* staged) {
  if (staging.widen) {
    Stager<V, true>(staging, source_end, staged).Rows(image, first_row, first_row + rows);
  } else {
    Stager<V, false>(staging, source_end, staged).Rows(image, first_row, first_row + rows);
  }
}

// See Microkernels::widen.
template <typename V>
void WidenWeights(const std::byte* from, size_t count, std::byte* to) {
  for (size_t at = 0; at < count; at += V::kBytes / 2)
    Store<V>(to + 2 * at, (typename V::I32)V::WidenSigned(from + at));
}

template <typename V, typename Values>
OCTAVO_INLINE void ExpandNibbles(const std::byte* from, size_t words, size_t vectors,
                                 std::byte* to) {
  constexpr int kTogether = 2 * sizeof(Values{}[0]);
  const size_t pitch = vectors * V::kBytes;
  for (size_t word = 0; word < words; ++word, from += pitch, to += kTogether * pitch) {
    for (size_t at = 0; at < pitch; at += V::kBytes) {
      const auto stored = Load<V>(from + at);
      OCTAVO_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const Values nibbles = (Values)(stored >> 4 * i) & 15;
        Store<V>(to + i * pitch + at, (typename V::I32)(nibbles - kNibbleBias));
      }
    }
  }
}

// See Microkernels::expand.
template <typename V>
void ExpandWeights(Word word, const std::byte* from, size_t words, size_t vectors, std::byte* to) {
  if (word == Word::kBytes) return ExpandNibbles<V, typename V::U8>(from, words, vectors, to);
  ExpandNibbles<V, typename V::I16>(from, words, vectors, to);
}

}  // namespace octavo::simd
