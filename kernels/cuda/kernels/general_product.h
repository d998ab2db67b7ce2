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

// Four bytes of a plane's padding, for the row that has a result at `index`.
OCTAVO_DEVICE uint32_t PaddingOf(const GeneralLayer& layer, int plane, int32_t index) {
  const int32_t zero_point = DataZeroPoint(layer.output, index, layer.data_zero_point);
  return PlaneByte(layer.data.type, zero_point, plane) * 0x01010101;
}

// The sums pass through shared memory. Then each thread keeps to one channel, so that its constants
// are worked out once, and neighbouring threads store neighbouring results.
template <typename Kernel>
class GeneralTile {
 public:
  OCTAVO_DEVICE explicit GeneralTile(const Kernel& kernel) : kernel_(kernel), tile_(kernel) {}

  OCTAVO_DEVICE void Run() const {
    const SumOutput& output = kernel_.output;
    if (output.row_scales != nullptr) AwaitEarlierKernels();
    uint32_t padding[Block::kDataLoads];
    OCTAVO_UNROLL
    for (int i = 0; i < Block::kDataLoads; ++i)
      padding[i] = PaddingOf(kernel_, tile_.PlaneToLoad(), tile_.RowToLoad(i) * kernel_.result_row);
    typename Block::Sums sums = {};
    tile_.Accumulate([&](int i) { return Chunk{{padding[i], padding[i], padding[i], padding[i]}}; },
                     [] {}, sums);
    if (Block::HasSums()) Share(sums);
    SyncBlock();

    // The first two are the same code as the last, with the common types known to the compiler.
    SumOutput known = output;
    if (kernel_.weights.count == 1 && output.results.type == DataType::kFloat32) {
      known.results.type = DataType::kFloat32;
      StoreAll<true>(known);
    } else if (kernel_.weights.count == 1 && output.results.type == DataType::kInt16 &&
               output.wide_rounding) {
      known.results.type = DataType::kInt16;
      known.wide_rounding = true;
      StoreAll<true>(known);
    } else {
      StoreAll<false>(output);
    }
  }

 private:
  using Block = BlockTile<Kernel>;
  static constexpr int kPitch = Kernel::kPitch;
  static constexpr int kSums = Kernel::kTile.partial_sum_bytes();  // Their offset.

  static OCTAVO_DEVICE void Share(typename Block::Sums& sums) {
    struct alignas(8) Pair {
      int32_t sums[2];
    };
    int32_t* first = Shared<int32_t>(kSums) + Block::OwnRow() * kPitch + Block::OwnColumn();
    OCTAVO_UNROLL
    for (int row = 0; row < Block::kOwnRows; ++row) {
      OCTAVO_UNROLL
      for (int i = 0; i < 8 * Block::kOwnRuns; i += 2) {
        *reinterpret_cast<Pair*>(first + 8 * row * kPitch + i / 8 * 32 + i % 8) = {
            {sums.at(row, i / 8, i % 8), sums.at(row, i / 8, i % 8 + 1)}};
      }
    }
  }

  // Of one plane of the weights.
  OCTAVO_DEVICE int64_t SumAt(int row, int column) const {
    const int32_t* first = Shared<int32_t>(kSums) + (row << tile_.data_shift()) * kPitch + column;
    return tile_.data_shift() == 0 ? first[0] : int64_t{first[0]} * 256 + first[kPitch];
  }

  template <bool kOnePlane>
  OCTAVO_DEVICE void StoreAll(const SumOutput& output) const {
    const int shift = kOnePlane ? 0 : tile_.weight_shift();
    const int column = ThreadIndex() % Block::kColumns >> shift;
    if (column >= kernel_.columns - tile_.first_column) return;
    const int rows = std::min(Block::kRows >> tile_.data_shift(), kernel_.rows - tile_.first_row);
    const int32_t channel = tile_.first_channel + column;
    const Channel own = output.channels[channel];
    const auto store = [&](int row, int64_t sum) {
      StoreSum(output, channel, own, tile_.first_result + row * kernel_.result_row + column, sum);
    };
    // The threads of a channel's planes take rows in turn.
    const int first =
        (ThreadIndex() / Block::kColumns << shift) + (ThreadIndex() & ((1 << shift) - 1));
    const int step = Block::kThreads / Block::kColumns << shift;
    if constexpr (kOnePlane) {
      OCTAVO_UNROLL_TWICE
      for (int row = first; row < rows; row += step) store(row, SumAt(row, column));
    } else {
      OCTAVO_ROLLED
      for (int row = first; row < rows; row += step) {
        int64_t sum = 0;
        OCTAVO_ROLLED
        for (int plane = 0; plane < kernel_.weights.count; ++plane)
          sum += FactorOf(kernel_, plane, own) * SumAt(row, (column << shift) + plane);
        store(row, sum);
      }
    }
  }

  const Kernel& kernel_;
  Block tile_;
};

template <int kIndex>
OCTAVO_DEVICE void Run(const GeneralProduct<kIndex>& kernel) {
  GeneralTile(kernel).Run();
}

}  // namespace octavo::cuda
