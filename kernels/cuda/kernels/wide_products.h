// The epilogues of layers with int16 or float results, which store a chunk at a time.

#pragma once

#include "kernels/cuda/kernels/groups.h"
#include "kernels/cuda/kernels/tile.h"

namespace octavo::cuda {

template <typename Kernel, typename Layout = TileLayout<Kernel>>
OCTAVO_DEVICE void StoreInt16(const Kernel& kernel, const TilePlace& place, int channels_at,
                              const typename Layout::Sums& sums) {
  static_assert(Layout::kRun == kGroup);
  constexpr int kRows = Layout::kOwnLines / 2;
  const OwnResults own(kernel, place, 1);
  OCTAVO_UNROLL
  for (int run = 0; run < Layout::kOwnRuns; ++run) {
    CodeGroup<> codes[kRows];
    OCTAVO_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      const auto channel = Layout::template OwnChannel<FoldedChannel>(channels_at, run, i);
      OCTAVO_UNROLL
      for (int row = 0; row < kRows; ++row) {
        codes[row].codes[i] = ToShortCode(
            RescaleToInt16(sums.at(2 * row, run, i), sums.at(2 * row + 1, run, i), channel),
            kernel.output.codes);
      }
    }
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (!own.Has(row, run)) continue;
      StoreGroup({kernel.output.results, DataType::kInt16}, own.Index(row, run) / kGroup,
                 [&](int i) { return codes[row].codes[i]; });
    }
  }
}

template <int kIndex>
OCTAVO_DEVICE void Run(const Int16Product<kIndex>& kernel) {
  using Loop = TileLoop<Int16Product<kIndex>>;
  Loop::Run(
      kernel, [](const TilePlace&) {},
      [&](const TilePlace& place, int channels_at, const auto& sums) {
        if (Loop::Layout::HasSums()) StoreInt16(kernel, place, channels_at, sums);
      });
}

// Two planes of data never have row scales, and the totals of one fit 32 bits.
template <int kPlanes, bool kRowScales, typename Kernel, typename Layout = TileLayout<Kernel>>
OCTAVO_DEVICE void StoreReals(const Kernel& kernel, const TilePlace& place, int channels_at,
                              const typename Layout::Sums& sums) {
  constexpr int kRows = Layout::kOwnLines / kPlanes;
  const RealOutput& output = kernel.output;
  const OwnResults own(kernel, place, kPlanes - 1);
  ops::RowScale scales[kRows] = {};
  OCTAVO_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (kRowScales && own.Has(row, 0))
      scales[row] = output.rows.scales[output.rows.results.Quotient(own.Index(row, 0))];
  }
  OCTAVO_UNROLL
  for (int run = 0; run < Layout::kOwnRuns; ++run) {
    RealChannel channels[4];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i)
      channels[i] = Layout::template OwnChannel<RealChannel>(channels_at, run, i);
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (!own.Has(row, run)) continue;
      FourFloats reals;
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int32_t sum = sums.at(kPlanes * row, run, i);
        float real;
        if constexpr (kPlanes == 2) {
          real = ToReal(MultiplyAdd(sum, 256, sums.at(2 * row + 1, run, i)), channels[i]);
        } else {
          real = kRowScales ? ToReal(sum, channels[i], scales[row]) : ToReal(sum, channels[i]);
        }
        reals.values[i] = Clamp(real, output.clamp.min, output.clamp.max);
      }
      *reinterpret_cast<FourFloats*>(output.results + own.Index(row, run)) = reals;
    }
  }
}

template <int kIndex>
OCTAVO_DEVICE void Run(const RealProduct<kIndex>& kernel) {
  using Loop = TileLoop<RealProduct<kIndex>>;
  Loop::Run(
      kernel, [](const TilePlace&) {},
      [&](const TilePlace& place, int channels_at, const auto& sums) {
        if (!Loop::Layout::HasSums()) return;
        if (kernel.data.count == 2) return StoreReals<2, false>(kernel, place, channels_at, sums);
        kernel.output.rows.scales != nullptr
            ? StoreReals<1, true>(kernel, place, channels_at, sums)
            : StoreReals<1, false>(kernel, place, channels_at, sums);
      });
}

}  // namespace octavo::cuda
