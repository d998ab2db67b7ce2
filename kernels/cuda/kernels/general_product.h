// Layers of any types. The sums of their planes are added in 64 bits, which is exact.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/kernels/tile.h"

namespace octavo::cuda {

// What a plane of the weights counts for.
OCTAVO_DEVICE int32_t FactorOf(const GeneralLayer& layer, int plane, const Channel& channel) {
  const DataType type = layer.weights.type;
  return plane < PlaneCount(type) ? PlaneFactor(type, plane)
                                  : PlaneRemainder(type) - channel.zero_point;
}

// The sums pass through the scratch. Then each thread keeps to one channel, so that its constants
// are worked out once, and neighbouring threads store neighbouring results.
template <typename Kernel>
class GeneralEpilogue {
 public:
  using Layout = TileLayout<Kernel>;
  using Sums = typename Layout::Sums;

  OCTAVO_DEVICE explicit GeneralEpilogue(const Kernel& kernel)
      : kernel_(kernel), scratch_(Shared<int32_t>(kernel.scratch_at())) {}

  OCTAVO_DEVICE void Finish(const TilePlace& place, const Sums& sums) const {
    if (Layout::HasSums()) Share(sums);
    SyncBlock();
    const int shift = kernel_.weights.shift();
    const int column = ThreadIndex() % Layout::kColumns >> shift;
    if (column >= kernel_.columns - place.column) return;
    const int rows = std::min(Layout::kRows >> kernel_.data.shift(), kernel_.rows - place.row);
    const int32_t channel = place.channel + column;
    const Channel own = kernel_.output.channels[channel];
    // The threads of a channel's planes take rows in turn.
    const int first =
        (ThreadIndex() / Layout::kColumns << shift) + (ThreadIndex() & ((1 << shift) - 1));
    OCTAVO_ROLLED
    for (int row = first; row < rows; row += Layout::kThreads / Layout::kColumns << shift) {
      int64_t sum = 0;
      OCTAVO_ROLLED
      for (int plane = 0; plane < kernel_.weights.count; ++plane)
        sum += FactorOf(kernel_, plane, own) * SumAt(row, (column << shift) + plane);
      StoreSum(kernel_.output, channel, own, place.result + row * kernel_.result_row + column, sum);
    }
  }

 private:
  static constexpr int kPitch = Kernel::kPitch;

  OCTAVO_DEVICE void Share(const Sums& sums) const {
    struct alignas(8) Pair {
      int32_t sums[2];
    };
    int32_t* first = scratch_ + Layout::OwnRow(0) * kPitch + Layout::OwnColumn();
    OCTAVO_UNROLL
    for (int line = 0; line < Layout::kOwnLines; ++line) {
      OCTAVO_UNROLL
      for (int run = 0; run < Layout::kOwnRuns; ++run) {
        *reinterpret_cast<Pair*>(first + 8 * line * kPitch + run * Layout::kRunStep) = {
            {sums.at(line, run, 0), sums.at(line, run, 1)}};
      }
    }
  }

  // Of one plane of the weights.
  OCTAVO_DEVICE int64_t SumAt(int row, int column) const {
    if (kernel_.data.count == 1) return scratch_[row * kPitch + column];
    const int32_t* high = scratch_ + (row + (row & ~7)) * kPitch + column;
    return int64_t{high[0]} * 256 + high[8 * kPitch];
  }

  const Kernel& kernel_;
  int32_t* scratch_;
};

template <int kIndex>
OCTAVO_DEVICE void Run(const GeneralProduct<kIndex>& kernel) {
  TileLoop<GeneralProduct<kIndex>>::Run(
      kernel, [](const TilePlace&) {},
      [&](const TilePlace& place, int /*channels_at*/, const auto& sums) {
        GeneralEpilogue(kernel).Finish(place, sums);
      });
}

}  // namespace octavo::cuda
