// The microkernels of a WinogradPlan, whose header has the formulas.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

// One block of weights, from bytes by [word][vector][tap] to pairs by [place][word][vector].
template <typename V>
void TransformWeights(const std::byte* from, size_t vectors, std::byte* to) {
  using I16 = typename V::I16;
  constexpr ptrdiff_t kTapBytes = V::kBytes / 2;
  const size_t place_bytes = vectors * V::kBytes + kWinogradGap;
  const auto spread = [](I16 a, I16 b, I16 c) __attribute__((always_inline)) {
    const I16 ends = a + c;
    return std::array<I16, 4>{a + a, ends + b, ends - b, c + c};
  };
  for (; vectors > 0; --vectors, from += 9 * kTapBytes, to += V::kBytes) {
    std::array<I16, 4> rows[3];
    OCTAVO_UNROLL
    for (int y = 0; y < 3; ++y) {
      const std::byte* row = from + kTapBytes * 3 * y;
      rows[y] = spread(V::WidenSigned(row), V::WidenSigned(row + kTapBytes),
                       V::WidenSigned(row + 2 * kTapBytes));
    }
    OCTAVO_UNROLL
    for (int x = 0; x < 4; ++x) {
      const std::array<I16, 4> column = spread(rows[0][x], rows[1][x], rows[2][x]);
      OCTAVO_UNROLL
      for (int y = 0; y < 4; ++y)
        Store<V>(to + (4 * y + x) * place_bytes, (typename V::I32)column[y]);
    }
  }
}

// Neighbouring patches share two columns, which stay in registers.
template <typename V>
void TransformPatches(const PatchRow& row) {
  using U16 = typename V::U16;  // Lanes past the channels hold anything, and may wrap.
  using Column = std::array<U16, 4>;
  const auto [staged, pitch, pixel_bytes, patches, to, place_bytes, patch_bytes] = row;
  const auto read = [pitch = pitch](const std::byte* top) __attribute__((always_inline)) {
    const U16 second = Load<V, U16>(top + pitch);
    const U16 third = Load<V, U16>(top + 2 * pitch);
    return Column{Load<V, U16>(top) - third, second + third, third - second,
                  second - Load<V, U16>(top + 3 * pitch)};
  };
  // Last first, so that the vector before covers what one stores past the channels.
  for (ptrdiff_t at = static_cast<ptrdiff_t>(place_bytes - 1) / V::kBytes * V::kBytes; at >= 0;
       at -= V::kBytes) {
    const std::byte* from = staged + at;
    std::byte* patch = to + at;
    Column a = read(from);
    Column b = read(from + pixel_bytes);
    for (int32_t left = patches; left > 0; --left, patch += patch_bytes) {
      from += 2 * pixel_bytes;
      const Column c = read(from);
      const Column d = read(from + pixel_bytes);
      std::byte* place = patch;
      OCTAVO_UNROLL
      for (int y = 0; y < 4; ++y) {
        for (const U16 value : {a[y] - c[y], b[y] + c[y], c[y] - b[y], b[y] - d[y]}) {
          Store<V>(place, (typename V::I32)value);
          place = Unforeseen(place + place_bytes);
        }
      }
      a = c;
      b = d;
    }
  }
}

template <typename V, int kVectors>
class WinogradBlock {
 public:
  static void Run(const WinogradTask& task) {
    WinogradBlock block(task);
    for (int32_t first = 0; first < task.patches;) {
      // Two groups of four beat one of six and one of two.
      const int32_t left = task.patches - first;
      const int32_t group = left <= 2 ? 2 : (left <= 4 || left == 7 || left == 8 ? 4 : kGroup);
      if (group == kGroup) {
        block.Multiply<kGroup>(first);
      } else if (group == 4) {
        block.Multiply<4>(first);
      } else {
        block.Multiply<2>(first);
      }
      block.Complete(std::min(group, left));
      first += group;
    }
  }

 private:
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  static constexpr int kGroup = kWinogradGroup;
  template <int kRows>
  using Pixels = Tile<V, Epilogue::kNarrow, kRows, kVectors>;

  OCTAVO_INLINE explicit WinogradBlock(const WinogradTask& task) : task_(task) {}

  template <int kPatches>
  [[gnu::noinline]] void Multiply(int32_t first) {
    const std::byte* rows[kPatches];
    OCTAVO_UNROLL
    for (int i = 0; i < kPatches; ++i) rows[i] = task_.input + (first + i) * task_.patch_bytes;
    const std::byte* weights = task_.weights;
    const ptrdiff_t bytes = ptrdiff_t{4} * task_.words;
    ptrdiff_t at = 0;
    for (auto& place : products_) {
      I32 sums[kPatches * kVectors];
      OCTAVO_UNROLL
      for (I32& sum : sums) sum = V::Opaque(I32{});
      const ptrdiff_t end = at + bytes;
      do {
        Pixels<kPatches>::template AddWord<Word::kPairs>(rows, at, weights, sums);
      } while ((at += 4) != end);
      weights += kWinogradGap;
      OCTAVO_UNROLL
      for (int i = 0; i < kPatches * kVectors; ++i) place[i] = (U32)V::Opaque(sums[i]);
    }
  }

  // The sums of one row of a patch's pixels.
  OCTAVO_INLINE void Gather(int patch, int y, I32* sums) const {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      U32 row[4];
      OCTAVO_UNROLL
      for (int x = 0; x < 4; ++x) {
        const auto get = [&](int down) __attribute__((always_inline)) {
          return products_[4 * (y + down) + x][patch * kVectors + j];
        };
        row[x] = y == 0 ? get(0) + get(1) + get(2) : get(0) - get(1) - get(2);
      }
      const I32 start =
          VectorEpilogue<V, Epilogue::kNarrow>::Start(Pixels<1>::Constants(task_.epilogue, j), 1);
      sums[j] = Add<V>((I32)(row[0] + row[1] + row[2]) >> 2, start);
      sums[kVectors + j] = Add<V>((I32)(row[1] - row[2] - row[3]) >> 2, start);
    }
  }

  [[gnu::noinline]] void Complete(int count) {
    const GemmTask epilogue = task_.epilogue;  // Stores cannot alias these copies.
    const int32_t rows = task_.rows;
    const int32_t columns = task_.columns;
    int32_t row = row_;
    int32_t column = column_;
    for (int patch = 0; patch < count; ++patch) {
      OCTAVO_UNROLL
      for (int y = 0; y < 2; ++y) {
        if (row + y == rows) break;
        I32 sums[2 * kVectors];
        Gather(patch, y, sums);
        const int pixel = (row + y) * columns + column;
        if (column + 1 < columns) [[likely]] {
          Pixels<2>::Complete(epilogue, pixel, sums);
        } else {
          Pixels<1>::Complete(epilogue, pixel, sums);
        }
      }
      if ((column += 2) >= columns) {
        column = 0;
        row += 2;
      }
    }
    row_ = row;
    column_ = column;
  }

  U32 products_[16][kGroup * kVectors];
  const WinogradTask& task_;
  int32_t row_ = 0;  // Of the next patch's first pixel.
  int32_t column_ = 0;
};

template <typename V>
inline constexpr WinogradKernels kWinogradKernels = {
    TransformWeights<V>, TransformPatches<V>, {WinogradBlock<V, 1>::Run, WinogradBlock<V, 2>::Run}};

}  // namespace octavo::simd
