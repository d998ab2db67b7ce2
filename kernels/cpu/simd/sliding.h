// The microkernel of a SlidingPlan, whose header has the layout.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V, int kStride, int kPieces, bool kGeneral>
class SlidingWindow {
 public:
  [[gnu::noinline]] static void Run(const SlidingTask& task) {
    const SlidingWindow window(task);
    for (int32_t row = 0; row < task.rows; row += kOutputRows) window.Slide(row);
  }

 private:
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, Epilogue::kNarrow>;
  using Column = std::array<I32, 4>;
  static constexpr int kOutputRows = SlidingRows(kStride);
  static constexpr int kInputRows = kOutputRows + 2;

  struct Row {
    const std::byte* start;
    ptrdiff_t mask;  // Of offsets: 0 for padding.
  };

  OCTAVO_INLINE explicit SlidingWindow(const SlidingTask& task)
      : flip_((I32)(typename V::U8{} + task.flip)),
        task_(task),
        spacing_(task.columns / kPieces),
        plain_(task.stage->plain) {}

  // Column `x` of the first piece, and the same of the others. kEdge allows padding among them.
  template <bool kEdge>
  OCTAVO_INLINE Column Read(const Row* rows, ptrdiff_t x) const {
    I32 bytes[kInputRows];
    OCTAVO_UNROLL
    for (int y = 0; y < kInputRows; ++y) {
      std::array<const std::byte*, kPieces> pieces;
      OCTAVO_UNROLL
      for (int i = 0; i < kPieces; ++i) {
        const ptrdiff_t own = x + i * kStride * spacing_;
        const bool outside = kEdge && (own < 0 || own >= task_.width);
        pieces[i] =
            outside ? task_.padding : rows[y].start + ((own * task_.channels) & rows[y].mask);
      }
      bytes[y] = V::LoadPieces(pieces) ^ flip_;
    }
    const I32 low[] = {V::ZipLowBytes(bytes[0], bytes[1]),
                       V::ZipLowBytes(bytes[2], bytes[kInputRows - 1])};
    const I32 high[] = {V::ZipHighBytes(bytes[0], bytes[1]),
                        V::ZipHighBytes(bytes[2], bytes[kInputRows - 1])};
    return {V::ZipLowHalves(low[0], low[1]), V::ZipHighHalves(low[0], low[1]),
            V::ZipLowHalves(high[0], high[1]), V::ZipHighHalves(high[0], high[1])};
  }

  // Packing puts back in order what zipping took apart.
  OCTAVO_INLINE void Write(const I32* values, std::byte* to) const {
    const I32 bytes =
        plain_
            ? V::PackHalves(V::PackWords(values[0], values[1]), V::PackWords(values[2], values[3]))
            : Output(*Unforeseen(task_.stage)).ToBytes(values[0], values[1], values[2], values[3]);
    if constexpr (kPieces == 1) {
      Store<V>(to, bytes);
    } else {
      V::template StorePieces<kPieces>(to, spacing_ * task_.channels, bytes, kPieces,
                                       V::kBytes / kPieces);
    }
  }

  OCTAVO_INLINE void Compute(const Column* window, I32 (*values)[4]) const {
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      const std::byte* constants =
          Unforeseen(task_.packed) + j * SlidingVectors(kStride) * V::kBytes;
      const std::byte* weights = constants + Output::kConstantBytes;
      OCTAVO_UNROLL
      for (int y = 0; y < kOutputRows; ++y) {
        I32 sums = Output::Start(constants, 1);
        OCTAVO_UNROLL
        for (int x = 0; x < 3; ++x)
          sums = V::DotBytes(sums, window[x][j], Load<V>(weights + (3 * y + x) * V::kBytes));
        values[y][j] = Output::template Scale<kGeneral>(sums, constants);
      }
    }
  }

  OCTAVO_INLINE void Slide(int32_t row) const {
    Row rows[kInputRows];
    OCTAVO_UNROLL
    for (int i = 0; i < kInputRows; ++i) {
      const ptrdiff_t y = ptrdiff_t{task_.top} + row * kStride + i;
      rows[i] = y < 0 || y >= task_.height
                    ? Row{task_.padding, 0}
                    : Row{task_.input + y * task_.width * task_.channels, -1};
    }
    const ptrdiff_t pitch = task_.columns * task_.channels;
    std::byte* output = task_.output + row * pitch;
    // A row too many is written first, in the place of the real one.
    const ptrdiff_t down = row + 1 < task_.rows ? pitch : 0;
    const ptrdiff_t inside = task_.width - (kPieces - 1) * kStride * spacing_;
    ptrdiff_t x = task_.left;
    Column window[3];
    OCTAVO_UNROLL
    for (int i = kStride; i < 3; ++i) window[i] = Read<true>(rows, x++);
    for (ptrdiff_t left = task_.columns - (kPieces - 1) * spacing_; left > 0; --left) {
      OCTAVO_UNROLL
      for (int i = 0; i < 3 - kStride; ++i) window[i] = window[i + kStride];
      if (x >= 0 && x + kStride <= inside) [[likely]] {
        OCTAVO_UNROLL
        for (int i = 3 - kStride; i < 3; ++i) window[i] = Read<false>(rows, x++);
      } else {
        OCTAVO_UNROLL
        for (int i = 3 - kStride; i < 3; ++i) window[i] = Read<true>(rows, x++);
      }
      I32 values[kOutputRows][4];
      Compute(window, values);
      if constexpr (kOutputRows == 2) Write(values[1], output + down);
      Write(values[0], output);
      output += task_.channels;
    }
  }

  I32 flip_;
  const SlidingTask task_;  // Stores cannot alias this copy.
  ptrdiff_t spacing_;       // Of the pieces, in output columns. They overlap by any remainder.
  bool plain_;
};

template <typename V, int kStride, int kPieces>
void Sliding(const SlidingTask& task) {
  if (task.stage->general) return SlidingWindow<V, kStride, kPieces, true>::Run(task);
  SlidingWindow<V, kStride, kPieces, false>::Run(task);
}

template <typename V, int kStride>
inline constexpr std::array kSlidingKernels = {Sliding<V, kStride, 1>, Sliding<V, kStride, 2>,
                                               Sliding<V, kStride, 4>};

}  // namespace octavo::simd
