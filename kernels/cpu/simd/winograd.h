// The microkernels of a WinogradPlan. A patch gives kSide by kSide outputs.

#pragma once

#include "kernels/cpu/simd/tile.h"
#include "kernels/cpu/simd/winograd_forms.h"

namespace octavo::simd {

// One block of weights, from bytes by [word][vector][tap] to pairs by [place][word][vector].
template <typename V, int kSide>
void TransformWeights(const std::byte* from, size_t vectors, std::byte* to) {
  using U16 = typename V::U16;
  using Form = WinogradForm<V, kSide>;
  constexpr ptrdiff_t kTapBytes = V::kBytes / 2;
  const size_t place_bytes = vectors * V::kBytes + kWinogradGap;
  for (; vectors > 0; --vectors, from += 9 * kTapBytes, to += V::kBytes) {
    std::array<U16, kSide + 2> columns[3];
    OCTAVO_UNROLL
    for (int x = 0; x < 3; ++x) {
      const std::byte* top = from + kTapBytes * x;
      columns[x] = Form::Weights((U16)V::WidenSigned(top), (U16)V::WidenSigned(top + 3 * kTapBytes),
                                 (U16)V::WidenSigned(top + 6 * kTapBytes));
    }
    std::byte* place = to;
    OCTAVO_UNROLL
    for (int y = 0; y < kSide + 2; ++y) {
      const auto across = Form::Weights(columns[0][y], columns[1][y], columns[2][y]);
      OCTAVO_UNROLL
      for (int x = 0; x < kSide + 2; ++x, place = Unforeseen(place + place_bytes))
        Store<V>(place, (typename V::I32)across[x]);
    }
  }
}

// Neighbouring patches share the transforms of two columns.
template <typename V, int kSide>
void TransformPatches(const PatchRow& row) {
  using U16 = typename V::U16;  // Lanes past the channels hold anything.
  using Form = WinogradForm<V, kSide>;
  constexpr int kSpan = kSide + 2;
  using Line = std::array<U16, kSpan>;
  const auto [staged, pitch, pixel_bytes, patches, to, place_bytes, patch_bytes] = row;
  const auto read = [stride = pitch](const std::byte* top) __attribute__((always_inline)) {
    Line column;
    OCTAVO_UNROLL
    for (int y = 0; y < kSpan; ++y) column[y] = Load<V, U16>(top + y * stride);
    return Form::Inputs(column);
  };
  // Last first, so that the vector before covers what one stores past the channels.
  for (ptrdiff_t at = static_cast<ptrdiff_t>(place_bytes - 1) / V::kBytes * V::kBytes; at >= 0;
       at -= V::kBytes) {
    const std::byte* from = staged + at + pixel_bytes;
    std::byte* patch = to + at;
    Line columns[kSpan];
    columns[kSide] = read(from - pixel_bytes);
    columns[kSide + 1] = read(from);
    for (int32_t left = patches; left > 0; --left, patch += patch_bytes) {
      OCTAVO_UNROLL
      for (int x = 0; x < kSpan; ++x)
        columns[x] = x < 2 ? columns[kSide + x] : read(from += pixel_bytes);
      std::byte* place = patch;
      OCTAVO_UNROLL
      for (int y = 0; y < kSpan; ++y) {
        Line across;
        OCTAVO_UNROLL
        for (int x = 0; x < kSpan; ++x) across[x] = columns[x][y];
        across = Form::Inputs(across);
        OCTAVO_UNROLL
        for (int x = 0; x < kSpan; ++x, place = Unforeseen(place + place_bytes))
          Store<V>(place, (typename V::I32)across[x]);
      }
    }
  }
}

template <typename V, int kSide, int kVectors>
class WinogradBlock {
 public:
  // The groups of patches are as nearly alike as they can be.
  static void Run(const WinogradTask& task) {
    static constexpr auto kMultiply = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{&Multiply<kIndex + 1>...};
    }(std::make_index_sequence<kGroup>());
    WinogradBlock block(task);
    int32_t first = 0;
    for (auto groups = static_cast<int32_t>(DivideUp(task.patches, kGroup)); groups > 0; --groups) {
      const int32_t count = (task.patches - first) / groups;
      kMultiply[count - 1](task, first, block.products_);
      block.Complete(count);
      first += count;
    }
  }

 private:
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using Form = WinogradForm<V, kSide>;
  template <int kRows>
  using Pixels = Tile<V, Epilogue::kNarrow, kRows, kVectors>;
  static constexpr int kGroup = V::TileRows(kVectors);
  static constexpr int kSpan = kSide + 2;
  static constexpr ptrdiff_t kPlaces = kSpan * kSpan;
  static_assert(kGroup * kVectors <= kMaxTileRows);

  OCTAVO_INLINE explicit WinogradBlock(const WinogradTask& task)
      : products_(reinterpret_cast<U32*>(task.products)), task_(task) {}

  template <int kPatches>
  [[gnu::noinline]] static void Multiply(const WinogradTask& task, int32_t first, U32* products) {
    const std::byte* rows[kPatches];
    OCTAVO_UNROLL
    for (int i = 0; i < kPatches; ++i) rows[i] = task.input + (first + i) * task.patch_bytes;
    const std::byte* weights = task.weights;
    const ptrdiff_t bytes = ptrdiff_t{4} * task.words;
    for (ptrdiff_t at = 0; at != kPlaces * bytes; ++products) {
      I32 sums[kPatches * kVectors];
      OCTAVO_UNROLL
      for (I32& sum : sums) sum = V::Opaque(I32{});
      const ptrdiff_t end = at + bytes;
      do {
        Pixels<kPatches>::template AddWord<Word::kPairs>(rows, at, weights, sums);
      } while ((at += 4) != end);
      weights += kWinogradGap;
      OCTAVO_UNROLL
      for (int i = 0; i < kPatches * kVectors; ++i) products[i * kPlaces] = (U32)V::Opaque(sums[i]);
    }
  }

  // Transforms a patch's products down each column, and gives the rows of that.
  OCTAVO_INLINE void Columns(int patch, std::array<U32, kSpan> (*rows)[kVectors]) const {
    for (int j = 0; j < kVectors; ++j) {
      const U32* products = Unforeseen(products_ + (patch * kVectors + j) * kPlaces);
      OCTAVO_UNROLL
      for (int x = 0; x < kSpan; ++x) {
        std::array<U32, kSpan> column;
        OCTAVO_UNROLL
        for (int y = 0; y < kSpan; ++y) column[y] = products[y * kSpan + x];
        const auto outputs = Form::Outputs(column);
        OCTAVO_UNROLL
        for (int y = 0; y < kSide; ++y) rows[y][j][x] = outputs[y];
      }
    }
  }

  [[gnu::noinline]] static void CompleteEdge(const GemmTask& epilogue, int pixel, int count,
                                             I32* sums) {
    for (int x = 0; x < count; ++x) Pixels<1>::Complete(epilogue, pixel + x, sums + x * kVectors);
  }

  [[gnu::noinline]] void Complete(int count) {
    const GemmTask epilogue = task_.epilogue;  // Stores cannot alias these copies.
    const int32_t rows = task_.rows;
    const int32_t columns = task_.columns;
    int32_t row = row_;
    int32_t column = column_;
    for (int patch = 0; patch < count; ++patch) {
      std::array<U32, kSpan> halfway[kSide][kVectors];
      Columns(patch, halfway);
      for (int y = 0; y < std::min(kSide, rows - row); ++y) {
        I32 sums[kSide * kVectors];
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          const I32 start = Pixels<1>::Output::Start(Pixels<1>::Constants(epilogue, j), 1);
          const auto outputs = Form::Outputs(halfway[y][j]);
          OCTAVO_UNROLL
          for (int x = 0; x < kSide; ++x)
            sums[x * kVectors + j] = Add<V>(Form::Unscale(outputs[x]), start);
        }
        const int pixel = (row + y) * columns + column;
        if (column + kSide <= columns) [[likely]] {
          Pixels<kSide>::Complete(epilogue, pixel, sums);
        } else {
          I32 copy[kSide * kVectors];  // So that the sums need no address.
          OCTAVO_UNROLL
          for (int i = 0; i < kSide * kVectors; ++i) copy[i] = sums[i];
          CompleteEdge(task_.epilogue, pixel, columns - column, copy);
        }
      }
      if ((column += kSide) >= columns) {
        column = 0;
        row += kSide;
      }
    }
    row_ = row;
    column_ = column;
  }

  U32* products_;  // By [patch][vector][place].
  const WinogradTask& task_;
  int32_t row_ = 0;  // Of the next patch's first pixel.
  int32_t column_ = 0;
};

template <typename V, int kSide>
inline constexpr WinogradKernels kWinogradKernels = {
    TransformWeights<V, kSide>,
    TransformPatches<V, kSide>,
    {WinogradBlock<V, kSide, 1>::Run, WinogradBlock<V, kSide, 2>::Run}};

}  // namespace octavo::simd
