// The microkernel of a SlidingPlan, whose header has the layout.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

// A vector holds `kPieces` places along the row. `kGeneral` is OutputStage::general.
template <typename V, Word kWord, Epilogue kEpilogue, int kStride, int kPieces, bool kGeneral>
class SlidingWindow {
 public:
  [[gnu::noinline]] static void Run(const SlidingTask& task) {
    const SlidingWindow window(task);
    for (int32_t row = 0; row < task.rows; row += kOutputRows) window.Slide(row);
  }

 private:
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, kEpilogue>;
  static constexpr SlidingLayout kLayout{kWord, kEpilogue, kStride};
  static constexpr int kVectors = kLayout.vectors();
  static constexpr int kOutputRows = kLayout.output_rows();
  static constexpr int kInputRows = kOutputRows + 2;
  static constexpr bool kWidens = kWord == Word::kPairs && kEpilogue == Epilogue::kNarrow;
  // Element `row + j` is vector j of the words that start at that row.
  using Column = std::array<I32, 4>;

  struct Row {
    const std::byte* start;
    ptrdiff_t mask;  // Of offsets: 0 for padding.
  };

  OCTAVO_INLINE explicit SlidingWindow(const SlidingTask& task)
      : task_(task), spacing_(task.columns / kPieces), plain_(task.stage->plain) {}

  OCTAVO_INLINE I32 Fetch(const std::array<const std::byte*, kPieces>& pieces) const {
    if constexpr (kWidens) {
      return (I32)V::WidenBytes(Load<V, Vector<uint8_t, V::kBytes / 2>>(pieces[0]) ^ task_.flip);
    } else if constexpr (kPieces > 1) {
      return (I32)((typename V::U8)V::LoadPieces(pieces) ^ task_.flip);
    } else if constexpr (kWord == Word::kBytes) {
      return (I32)(Load<V, typename V::U8>(pieces[0]) ^ task_.flip);
    } else {
      return Load<V>(pieces[0]);
    }
  }

  // Column `x` of the first piece, and the same of the others. kEdge allows padding among them.
  template <bool kEdge>
  OCTAVO_INLINE Column Read(const Row* rows, ptrdiff_t x) const {
    Column values;
    OCTAVO_UNROLL
    for (int y = 0; y < kInputRows; ++y) {
      std::array<const std::byte*, kPieces> pieces;
      OCTAVO_UNROLL
      for (int i = 0; i < kPieces; ++i) {
        const ptrdiff_t own = x + i * kStride * spacing_;
        const bool outside = kEdge && (own < 0 || own >= task_.width);
        pieces[i] =
            outside ? task_.padding : rows[y].start + ((own * task_.pixel_bytes) & rows[y].mask);
      }
      values[y] = Fetch(pieces);
    }
    values[3] = values[kInputRows - 1];
    if constexpr (kWord == Word::kFloat) return values;
    if constexpr (kWord == Word::kBytes) {
      values = {V::ZipLowBytes(values[0], values[1]), V::ZipLowBytes(values[2], values[3]),
                V::ZipHighBytes(values[0], values[1]), V::ZipHighBytes(values[2], values[3])};
    }
    return {V::ZipLowHalves(values[0], values[1]), V::ZipHighHalves(values[0], values[1]),
            V::ZipLowHalves(values[2], values[3]), V::ZipHighHalves(values[2], values[3])};
  }

  // Floats are summed in the reference's order.
  OCTAVO_INLINE void Compute(const Column* window, I32 (*values)[kVectors]) const {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const std::byte* constants =
          Unforeseen(task_.packed) + j * kLayout.packed_vectors() * V::kBytes;
      OCTAVO_UNROLL
      for (int y = 0; y < kOutputRows; ++y) {
        I32 sums = Output::Start(constants, 1);
        OCTAVO_UNROLL
        for (int row = y / kVectors * kVectors; row < y + 3; row += kVectors) {
          OCTAVO_UNROLL
          for (int x = 0; x < 3; ++x) {
            sums =
                Accumulate<V, kWord>(sums, window[x][row + j],
                                     Load<V>(constants + kLayout.Weights(row - y, x) * V::kBytes));
          }
        }
        values[y][j] = Output::template Scale<kGeneral>(sums, constants);
      }
    }
  }

  OCTAVO_INLINE I32 ToBytes(I32 a, I32 b, I32 c, I32 d) const {
    return plain_ ? V::PackHalves(V::PackWords(a, b), V::PackWords(c, d))
                  : Output(*Unforeseen(task_.stage)).ToBytes(a, b, c, d);
  }

  // Packing puts back in order what zipping took apart.
  OCTAVO_INLINE void Write(const I32* values, std::byte* to) const {
    if constexpr (kEpilogue == Epilogue::kFloat) {
      Store<V>(to, Output(*Unforeseen(task_.stage)).Clamp(values[0]));
    } else if constexpr (kEpilogue == Epilogue::kWide) {
      Store<V>(to, Output(*Unforeseen(task_.stage)).ToHalves(values[0], values[1]));
    } else if constexpr (kPieces == 1) {
      Store<V>(to, ToBytes(values[0], values[1], values[2], values[3]));
    } else {
      V::template StorePieces<kPieces>(to, spacing_ * task_.pixel_bytes,
                                       ToBytes(values[0], values[1], values[2], values[3]), kPieces,
                                       V::kBytes / kPieces);
    }
  }

  OCTAVO_INLINE void WriteRows(const I32 (*values)[kVectors], std::byte* to, int count) const {
    const ptrdiff_t pitch = task_.columns * task_.pixel_bytes;
    const I32* last = values[kOutputRows - 1];
    if constexpr (kWidens) {  // Each row is half a vector.
      const I32 bytes = V::OrderHalves(ToBytes(values[0][0], values[0][1], last[0], last[1]));
      const auto* halves = reinterpret_cast<const std::byte*>(&bytes);
      std::memcpy(to, halves, V::kBytes / 2);
      if (count == 2) std::memcpy(to + pitch, halves + V::kBytes / 2, V::kBytes / 2);
    } else {
      Write(values[0], to);
      if (count == 2) Write(last, to + pitch);
    }
  }

  OCTAVO_INLINE void Slide(int32_t row) const {
    Row rows[kInputRows];
    OCTAVO_UNROLL
    for (int i = 0; i < kInputRows; ++i) {
      const ptrdiff_t y = ptrdiff_t{task_.top} + row * kStride + i;
      rows[i] = y < 0 || y >= task_.height
                    ? Row{task_.padding, 0}
                    : Row{task_.input + y * task_.width * task_.pixel_bytes, -1};
    }
    std::byte* output = task_.output + row * task_.columns * task_.pixel_bytes;
    const int count = kOutputRows == 2 && row + 1 < task_.rows ? 2 : 1;
    const ptrdiff_t inside = task_.width - (kPieces - 1) * kStride * spacing_;
    ptrdiff_t x = task_.left;
    Column window[3];
    OCTAVO_UNROLL
    for (int i = kStride; i < 3; ++i) window[i] = Read<true>(rows, x++);
    for (ptrdiff_t steps = task_.columns - (kPieces - 1) * spacing_; steps > 0; --steps) {
      OCTAVO_UNROLL
      for (int i = 0; i < 3 - kStride; ++i) window[i] = window[i + kStride];
      if (x >= 0 && x + kStride <= inside) [[likely]] {
        OCTAVO_UNROLL
        for (int i = 3 - kStride; i < 3; ++i) window[i] = Read<false>(rows, x++);
      } else {
        OCTAVO_UNROLL
        for (int i = 3 - kStride; i < 3; ++i) window[i] = Read<true>(rows, x++);
      }
      I32 values[kOutputRows][kVectors];
      Compute(window, values);
      WriteRows(values, output, count);
      output += task_.pixel_bytes;
    }
  }

  const SlidingTask task_;  // Stores cannot alias this copy.
  ptrdiff_t spacing_;       // Of the pieces, in output columns. They overlap by any remainder.
  bool plain_;
};

template <typename V, Word kWord, Epilogue kEpilogue, int kPieces>
void Sliding(const SlidingTask& task) {
  constexpr bool kNarrow = kEpilogue == Epilogue::kNarrow;
  if (kNarrow && task.stage->general) {
    if (task.stride == 1) return SlidingWindow<V, kWord, kEpilogue, 1, kPieces, kNarrow>::Run(task);
    return SlidingWindow<V, kWord, kEpilogue, 2, kPieces, kNarrow>::Run(task);
  }
  if (task.stride == 1) return SlidingWindow<V, kWord, kEpilogue, 1, kPieces, false>::Run(task);
  SlidingWindow<V, kWord, kEpilogue, 2, kPieces, false>::Run(task);
}

}  // namespace octavo::simd
