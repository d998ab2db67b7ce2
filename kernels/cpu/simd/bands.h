// Interleaves rows of an image into scratch, as a Banding describes. Everything is written in
// order, so a store may run past what it is for: the next one covers the excess.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V, Word kWord, bool kWiden>
class Bander {
 public:
  OCTAVO_INLINE Bander(const Banding& banding, const std::byte* source_end, std::byte* to)
      : banding_(banding),
        source_end_(source_end),
        to_(to),
        flip_(Source{} + banding.flip),
        zero_(kWiden ? (I32)(typename V::I16{} + int16_t{banding.zero})
                     : (I32)(typename V::U8{} + banding.zero)) {}

  OCTAVO_INLINE void Bands(const std::byte* image, int64_t first_row, int32_t count) {
    // A row of padding is this, read again and again.
    const Source padding = (Source{} + banding_.zero) ^ flip_;
    for (; count > 0; --count, first_row += banding_.band_step) {
      Row rows[kRows];
      ptrdiff_t safe = PTRDIFF_MAX;
      OCTAVO_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const int64_t y = first_row + int64_t{i} * banding_.row_step;
        rows[i] = {reinterpret_cast<const std::byte*>(&padding), 0};
        if (y < 0 || y >= banding_.height) continue;
        rows[i] = {image + y * banding_.row_bytes, -1};
        safe = source_end_ - rows[i].start - kSourceBytes;
      }
      Fill(banding_.words_before);
      // Runs are whole vectors of the source, or else there is just one.
      const ptrdiff_t run_bytes = ptrdiff_t{banding_.run_words} * kSourceBytes / kUnitWords;
      std::byte* to = to_;
      for (ptrdiff_t run = 0, start = 0; run < banding_.runs; ++run, start += banding_.run_step) {
        ptrdiff_t at = start;
        do {
          if (at <= safe) [[likely]] {
            Interleave<false>(rows, at, to);
          } else {
            Interleave<true>(rows, at, to);
          }
          to += kRows * V::kBytes;
        } while ((at += kSourceBytes) < start + run_bytes);
      }
      to_ += ptrdiff_t{4} * banding_.runs * banding_.run_words;
      Fill(banding_.words_after);
    }
  }

 private:
  using I32 = typename V::I32;
  static constexpr int kRows = ValuesPerWord(kWord);
  static constexpr int kUnitWords = kRows * V::kLanes;
  static constexpr int kSourceBytes = kWiden ? V::kBytes / 2 : V::kBytes;
  using Source = Vector<uint8_t, kSourceBytes>;

  struct Row {
    const std::byte* start;
    ptrdiff_t mask;  // Of offsets: 0 for padding.
  };

  OCTAVO_INLINE void Fill(ptrdiff_t words) {
    for (ptrdiff_t at = 0; at < 4 * words; at += V::kBytes)
      Store<V>(to_ + at, V::Opaque(kWiden ? I32{} : zero_));
    to_ += 4 * words;
  }

  template <bool kNearEnd>
  OCTAVO_INLINE I32 Read(const Row& row, ptrdiff_t at) const {
    Source bytes{};
    const ptrdiff_t left = kNearEnd && row.mask != 0 ? source_end_ - row.start - at : kSourceBytes;
    if (left >= kSourceBytes) {
      bytes = Load<V, Source>(row.start + (at & row.mask));
    } else if (left > 0) {
      Source part{};
      std::memcpy(&part, row.start + at, left);
      bytes = part;
    }
    if constexpr (kWiden) {
      return (I32)(V::WidenBytes(bytes ^ flip_) - (typename V::I16)zero_);
    } else {
      return (I32)(kWord == Word::kBytes ? bytes ^ flip_ : bytes);
    }
  }

  // Zips work within each 128 bits, so the sources are first dealt out among those.
  template <bool kNearEnd>
  OCTAVO_INLINE void Interleave(const Row* rows, ptrdiff_t at, std::byte* to) const {
    I32 values[kRows];
    OCTAVO_UNROLL
    for (int i = 0; i < kRows; ++i) {
      values[i] = Read<kNearEnd>(rows[i], at);
      if constexpr (kWord == Word::kBytes) values[i] = V::DealBytes(values[i]);
      if constexpr (kWord == Word::kPairs) values[i] = V::DealHalves(values[i]);
    }
    const auto store_zipped = [](std::byte* first, I32 a, I32 b) __attribute__((always_inline)) {
      Store<V>(first, V::ZipLowHalves(a, b));
      Store<V>(first + V::kBytes, V::ZipHighHalves(a, b));
    };
    if constexpr (kWord == Word::kBytes) {
      store_zipped(to, V::ZipLowBytes(values[0], values[1]), V::ZipLowBytes(values[2], values[3]));
      store_zipped(to + 2 * V::kBytes, V::ZipHighBytes(values[0], values[1]),
                   V::ZipHighBytes(values[2], values[3]));
    } else if constexpr (kWord == Word::kPairs) {
      store_zipped(to, values[0], values[1]);
    } else {
      Store<V>(to, values[0]);
    }
  }

  const Banding banding_;
  const std::byte* source_end_;
  std::byte* to_;
  Source flip_;
  I32 zero_;
};

template <typename V, Word kWord>
void StageBands(const Banding& banding, const std::byte* image, const std::byte* source_end,
                int32_t first_row, int32_t bands, std::byte* staged) {
  if constexpr (kWord == Word::kPairs) {
    if (banding.widen)
      return Bander<V, kWord, true>(banding, source_end, staged).Bands(image, first_row, bands);
  }
  Bander<V, kWord, false>(banding, source_end, staged).Bands(image, first_row, bands);
}

}  // namespace octavo::simd
