// The epilogue of a layer with 8-bit results, and its tail.

#pragma once

#include "kernels/cuda/kernels/groups.h"
#include "kernels/cuda/kernels/tile.h"

namespace octavo::cuda {

template <typename Kernel>
class ByteEpilogue {
 public:
  using Layout = TileLayout<Kernel>;
  using Sums = typename Layout::Sums;

  OCTAVO_DEVICE ByteEpilogue(const Kernel& kernel, const TilePlace& place)
      : kernel_(kernel), output_(kernel.output), own_(kernel, place, 0) {}

  // The tail's other operand, with a thread for each row.
  static OCTAVO_DEVICE void PrefetchOther(const Kernel& kernel, const TilePlace& place) {
    const int row = ThreadIndex();
    if (kernel.output.tail.other != nullptr &&
        row < std::min(+Layout::kRows, kernel.rows - place.row))
      Prefetch(kernel.output.tail.other + (place.result + row * kernel.result_row));
  }

  OCTAVO_DEVICE void Finish(int channels_at, const Sums& sums) const {
    if (!Layout::HasSums()) return;
    const bool adds = kernel_.stores_directly() && output_.tail.other != nullptr;
    Run others[kUnits];
    if (adds) {
      ForEachUnit([&](int unit, int row, int run) {
        others[unit] = own_.Has(row, run) ? Other(row, run) : Run();
      });
    }
    Run codes[kUnits];
    output_.is_rectified() ? Rescale<true>(channels_at, sums, codes)
                           : Rescale<false>(channels_at, sums, codes);
    if (!kernel_.stores_directly()) return StoreSlowly(codes);
    if (adds) {
      ForEachUnit([&](int unit, int, int) {
        OCTAVO_UNROLL
        for (int i = 0; i < kWords; ++i)
          codes[unit].words[i] =
              AddBytes(output_.tail.sum, codes[unit].words[i], others[unit].words[i]);
      });
    }
    ForEachUnit([&](int unit, int row, int run) {
      if (own_.Has(row, run)) Result(row, run) = codes[unit];
    });
  }

 private:
  using Run = Packed<Layout::kRun>;
  static constexpr int kWords = Layout::kRun / 4;
  static constexpr int kUnits = Layout::kOwnLines * Layout::kOwnRuns;  // A unit is a run of a row.

  template <typename Visit>
  static OCTAVO_DEVICE void ForEachUnit(const Visit& visit) {
    OCTAVO_UNROLL
    for (int unit = 0; unit < kUnits; ++unit)
      visit(unit, unit / Layout::kOwnRuns, unit % Layout::kOwnRuns);
  }
  OCTAVO_DEVICE Run Other(int row, int run) const {
    return *reinterpret_cast<const Run*>(output_.tail.other + own_.Index(row, run));
  }
  OCTAVO_DEVICE Run& Result(int row, int run) const {
    return *reinterpret_cast<Run*>(output_.results + own_.Index(row, run));
  }

  template <bool kRectified>
  OCTAVO_DEVICE void Rescale(int channels_at, const Sums& sums, Run (&codes)[kUnits]) const {
    OCTAVO_UNROLL
    for (int i = 0; i < Layout::kOwnRuns * kWords; ++i) {
      const int run = i / kWords;
      const int column = i % kWords * 4;
      FoldedChannel four[4];
      OCTAVO_UNROLL
      for (int k = 0; k < 4; ++k)
        four[k] = Layout::template OwnChannel<FoldedChannel>(channels_at, run, column + k);
      OCTAVO_UNROLL
      for (int row = 0; row < Layout::kOwnLines; ++row) {
        const auto sum = [&](int k) { return sums.at(row, run, column + k); };
        codes[row * Layout::kOwnRuns + run].words[column / 4] =
            ToBytes<kRectified>({sum(0), sum(1), sum(2), sum(3)}, four, output_.zero_point);
      }
    }
  }

  // A loop cannot index registers, so each thread keeps its codes in the scratch.
  OCTAVO_DEVICE void StoreSlowly(const Run (&codes)[kUnits]) const {
    constexpr int kOwners = Layout::kThreads / Layout::kWarpsDeep;
    Run* kept = Shared<Run>(kernel_.scratch_at()) + ThreadIndex();
    ForEachUnit([&](int unit, int, int) { kept[unit * kOwners] = codes[unit]; });
    OCTAVO_ROLLED
    for (uint32_t unit = 0; unit < kUnits; ++unit, kept += kOwners) {
      const int row = unit / Layout::kOwnRuns;
      const int run = unit % Layout::kOwnRuns;
      if (!own_.Has(row, run)) continue;
      if (kernel_.has_whole_runs()) {
        const Run other = output_.tail.other != nullptr ? Other(row, run) : Run();
        Run result = *kept;
        OCTAVO_UNROLL
        for (int i = 0; i < kWords; ++i)
          result.words[i] = ApplyTail(output_.tail, result.words[i], other.words[i]);
        Result(row, run) = result;
      } else if (kernel_.columns % 4 == 0) {
        StorePieces(reinterpret_cast<const uint32_t*>(kept), row, run);
      } else {
        StorePieces(reinterpret_cast<const uint8_t*>(kept), row, run);
      }
    }
  }

  template <typename Piece>
  OCTAVO_DEVICE void StorePieces(const Piece* pieces, int row, int run) const {
    const int bytes = std::min(+Layout::kRun, own_.ColumnsFrom(run));
    OCTAVO_ROLLED
    for (int at = 0; at < bytes; at += sizeof(Piece))
      StoreThroughTail(output_.tail, output_.results, own_.Index(row, run) + at, *pieces++);
  }

  const Kernel& kernel_;
  const ByteOutput& output_;
  OwnResults<Kernel> own_;
};

template <int kIndex>
OCTAVO_DEVICE void Run(const ByteProduct<kIndex>& kernel) {
  using Epilogue = ByteEpilogue<ByteProduct<kIndex>>;
  TileLoop<ByteProduct<kIndex>>::Run(
      kernel, [&](const TilePlace& place) { Epilogue::PrefetchOther(kernel, place); },
      [&](const TilePlace& place, int channels_at, const auto& sums) {
        Epilogue(kernel, place).Finish(channels_at, sums);
      });
}

}  // namespace octavo::cuda
