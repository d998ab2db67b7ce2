// A layer with 8-bit results, and its tail. The codes pass through shared memory, so that the tail
// and the stores work on whole chunks of whole rows.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/kernels/tile.h"

namespace octavo::cuda {

template <typename Kernel>
class ByteTile {
 public:
  OCTAVO_DEVICE explicit ByteTile(const Kernel& kernel)
      : kernel_(kernel), output_(kernel.output), tile_(kernel) {}

  OCTAVO_DEVICE void Run() const {
    const FoldedChannel* channels = output_.channels + tile_.first_channel + Block::OwnColumn();
    const bool in_chunks = kernel_.columns % kChunk == 0;
    const bool adds = in_chunks && output_.tail.is_sum();
    const Chunk padding = *kernel_.padding;
    typename Block::Sums sums;
    OCTAVO_UNROLL
    for (int i = 0; i < 8 * Block::kOwnRuns; ++i) {
      const int32_t offset = Block::HasSums() ? channels[i / 8 * 32 + i % 8].offset : 0;
      OCTAVO_UNROLL
      for (int row = 0; row < Block::kOwnRows; ++row) sums.at(row, i / 8, i % 8) = offset;
    }
    const auto fetch_other = [&] {
      if (!adds) return;
      ForEachChunk([&](int32_t index, int /*code*/, int other) {
        CopyAsync(other, output_.tail.other + index);
      });
    };
    tile_.Accumulate([&](int) { return padding; }, fetch_other, sums);
    if (Block::HasSums()) ShareCodes(channels, sums);
    SyncBlock();

    if (adds) {
      ForEachChunk([&](int32_t index, int code, int other) {
        Result(index) = AddBytes(output_.tail.sum, *Shared<Chunk>(code), *Shared<Chunk>(other));
      });
    } else if (in_chunks && output_.tail.is_empty()) {
      ForEachChunk([&](int32_t index, int code, int) { Result(index) = *Shared<Chunk>(code); });
    } else if (kernel_.columns % 4 == 0) {
      StoreUnits<uint32_t>();
    } else {
      StoreUnits<uint8_t>();
    }
  }

 private:
  using Block = BlockTile<Kernel>;
  static constexpr int kPitch = Kernel::kTile.pitch();
  static constexpr int kCodes = Kernel::kTile.partial_sum_bytes();  // Their offset.

  // Those of the tile that exist.
  OCTAVO_DEVICE int rows() const { return std::min(+Block::kRows, kernel_.rows - tile_.first_row); }
  OCTAVO_DEVICE Chunk& Result(int32_t index) const {
    return *reinterpret_cast<Chunk*>(output_.results + index);
  }

  OCTAVO_DEVICE void ShareCodes(const FoldedChannel* channels, typename Block::Sums& sums) const {
    struct alignas(8) Run {
      uint32_t words[2];
    };
    OCTAVO_UNROLL
    for (int run = 0; run < Block::kOwnRuns; ++run) {
      Run codes[Block::kOwnRows];
      OCTAVO_UNROLL
      for (int word = 0; word < 2; ++word) {
        const FoldedChannel* first = channels + 32 * run + 4 * word;
        const FoldedChannel four[] = {first[0], first[1], first[2], first[3]};
        OCTAVO_UNROLL
        for (int row = 0; row < Block::kOwnRows; ++row) {
          const auto sum = [&](int i) { return sums.at(row, run, 4 * word + i); };
          codes[row].words[word] =
              ToBytes({sum(0), sum(1), sum(2), sum(3)}, four, output_.zero_point);
        }
      }
      const int first = kCodes + Block::OwnRow() * kPitch + Block::OwnColumn() + 32 * run;
      OCTAVO_UNROLL
      for (int row = 0; row < Block::kOwnRows; ++row)
        *Shared<Run>(first + 8 * row * kPitch) = codes[row];
    }
  }

  // Calls visit(index in the results, offset of the codes, offset of the other operand's copy).
  template <typename Visit>
  OCTAVO_DEVICE void ForEachChunk(const Visit& visit) const {
    constexpr uint32_t kAcross = Block::kColumns / kChunk;
    const int column = ThreadIndex() % kAcross * kChunk;
    if (column >= kernel_.columns - tile_.first_column) return;
    OCTAVO_ROLLED
    for (int row = ThreadIndex() / kAcross; row < rows(); row += Block::kThreads / kAcross) {
      visit(tile_.first_result + row * kernel_.result_row + column, kCodes + row * kPitch + column,
            kernel_.other_offset() + row * Block::kColumns + column);
    }
  }

  template <typename Unit>
  OCTAVO_DEVICE void StoreUnits() const {
    constexpr uint32_t kAcross = Block::kColumns / sizeof(Unit);
    const int column = ThreadIndex() % kAcross * sizeof(Unit);
    if (column >= kernel_.columns - tile_.first_column) return;
    OCTAVO_ROLLED
    for (int row = ThreadIndex() / kAcross; row < rows(); row += Block::kThreads / kAcross) {
      StoreThroughTail(output_.tail, output_.results,
                       tile_.first_result + row * kernel_.result_row + column,
                       *Shared<Unit>(kCodes + row * kPitch + column));
    }
  }

  const Kernel& kernel_;
  const ByteOutput& output_;
  Block tile_;
};

template <int kIndex>
OCTAVO_DEVICE void Run(const ByteProduct<kIndex>& kernel) {
  ByteTile(kernel).Run();
}

}  // namespace octavo::cuda
