// Where the parts of a tile lie: in shared memory, and in the threads' registers.
//
// A stage has a line for each of the tile's rows of data, and then for each column of weights.
//
//   - Chunk c of line r lies at place c ^ swizzle(r), so that no access has a bank conflict.
//   - Within each 4 * kRun columns, line 8j + 2t + e holds channel kRun * t + 2j + e. That leaves
//     lane 4g + t with the sums of kRun neighbouring channels.
//   - With two planes of data, line 16i + 8p + g holds plane p of row 8i + g. That leaves a lane
//     with the sums of both. An Int16Layer's sums lie so too, but in a stage each of its rows is
//     one line of twice the length.

#pragma once

#include "kernels/cuda/commands/tiled_products.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

// A tile's first row, column, channel and result.
struct TilePlace {
  int32_t row;
  int32_t column;
  int32_t channel;
  int32_t result;
};

template <typename Kernel>
struct TileLayout {
  static constexpr int kRows = Kernel::kTile.rows;
  static constexpr int kColumns = Kernel::kTile.columns;
  static constexpr int kDepth = Kernel::kTile.depth;
  static constexpr int kThreads = Kernel::kThreads;
  static constexpr int kWarpsDown = Kernel::kTile.warps_down;
  static constexpr int kWarpsAcross = Kernel::kTile.warps_across;
  static constexpr int kWarpsDeep = Kernel::kTile.warps_deep;
  static constexpr int kStages = Kernel::kTile.stages;
  static constexpr int kStageBytes = Kernel::kTile.stage_bytes();
  static constexpr int kCodeBytes = std::is_base_of_v<Int16Layer, Kernel> ? 2 : 1;  // In a stage.
  static constexpr int kRun = Kernel::kRun;
  static constexpr int kRunStep = 4 * kRun;
  // A lane has sums for so many lines, 8 apart, and in each for so many runs, kRunStep apart.
  static constexpr int kOwnLines = kRows / kWarpsDown / 8;
  static constexpr int kOwnRuns = kColumns / kWarpsAcross / kRunStep;
  static constexpr int kOwnPairs = kOwnRuns * kRun / 2;

  struct Sums {
    OCTAVO_DEVICE int32_t at(int line, int run, int column) const {
      return tiles[line / 2][(kRun * run + column) / 2][line % 2 * 2 + column % 2];
    }
    int32_t tiles[kOwnLines / 2][kOwnPairs][4];
  };

  static OCTAVO_DEVICE uint32_t Thread() { return ThreadIndex(); }
  static OCTAVO_DEVICE int Lane() { return Thread() % kWarp; }
  static OCTAVO_DEVICE int WarpLine() { return Thread() / kWarp % kWarpsDown * (8 * kOwnLines); }
  static OCTAVO_DEVICE int WarpColumn() {
    return Thread() / (kWarp * kWarpsDown) % kWarpsAcross * (8 * kOwnPairs);
  }
  static OCTAVO_DEVICE int WarpDepth() {
    return kWarpsDeep == 1 ? 0 : Thread() / (kThreads / kWarpsDeep);
  }

  // This lane's first, within the tile.
  static OCTAVO_DEVICE int OwnRow(int data_shift) {
    return (WarpLine() >> data_shift) + Lane() / 4;
  }
  static OCTAVO_DEVICE int OwnColumn() { return WarpColumn() + Lane() % 4 * kRun; }
  // Of the warps that split the depth, only the first end with sums.
  static OCTAVO_DEVICE bool HasSums() { return WarpDepth() == 0; }

  // The constants of one of this lane's channels. From `channels_at`, they lie in the lines' order.
  template <typename Constants>
  static OCTAVO_DEVICE Constants OwnChannel(int channels_at, int run, int column) {
    const int line = WarpColumn() + Lane() % 4 * 2 + run * kRunStep + column / 2 * 8 + column % 2;
    return LoadWhole(Shared<Constants>(channels_at) + line);
  }

  // It only exchanges bits, so it distributes over a sum of numbers that share none.
  static constexpr int ChannelOf(int line) {
    return (line & ~(kRunStep - 2)) | (line & 6) * (kRun / 2) | (line & (kRunStep - 8)) >> 2;
  }
  // In the first stage. The swizzle repeats every 8 lines.
  template <int kLineBytes>
  static OCTAVO_DEVICE int PlaceOf(int line, int chunk) {
    return line * kLineBytes +
           (chunk ^ (kLineBytes == 4 * kChunk ? line >> 1 & 3 : line & 7)) * kChunk;
  }
  static OCTAVO_DEVICE int DataAt(int line, int chunk) {
    return Kernel::kRingAt + PlaceOf<kCodeBytes * kDepth>(line, chunk);
  }
  static OCTAVO_DEVICE int WeightsAt(int line, int chunk) {
    return Kernel::kRingAt + kRows * kDepth + PlaceOf<kDepth>(line, chunk);
  }

  // The logarithms of the lines that a row and a channel take, known to the compiler where it can.
  static OCTAVO_DEVICE int DataShift(const Kernel& kernel) {
    if (std::is_base_of_v<ByteLayer, Kernel>) return 0;
    return kCodeBytes == 2 ? 1 : kernel.data.shift();
  }
  static OCTAVO_DEVICE int WeightShift(const Kernel& kernel) {
    return std::is_base_of_v<GeneralLayer, Kernel> ? kernel.weights.shift() : 0;
  }
};

// A lane's share of a tile's results, for a layer that stores them from its registers.
template <typename Kernel>
class OwnResults {
 public:
  OCTAVO_DEVICE OwnResults(const Kernel& kernel, const TilePlace& place, int data_shift)
      : first_(place.result +
               static_cast<uint32_t>(Layout::OwnRow(data_shift)) * kernel.result_row +
               Layout::OwnColumn()),
        row_step_(8U * kernel.result_row),
        rows_(kernel.rows - place.row - Layout::OwnRow(data_shift)),
        columns_(kernel.columns - place.column - Layout::OwnColumn()) {}

  // How many of that run's columns exist, if it is less than a run.
  OCTAVO_DEVICE int32_t ColumnsFrom(int run) const { return columns_ - run * Layout::kRunStep; }
  OCTAVO_DEVICE bool Has(int row, int run) const { return 8 * row < rows_ && ColumnsFrom(run) > 0; }
  // Only of those that exist.
  OCTAVO_DEVICE uint32_t Index(int row, int run) const {
    return first_ + row * row_step_ + run * Layout::kRunStep;
  }

 private:
  using Layout = TileLayout<Kernel>;

  uint32_t first_;
  uint32_t row_step_;
  int32_t rows_;
  int32_t columns_;
};

}  // namespace octavo::cuda
