// The main loop of the implicit GEMM: one block's tile, on tensor cores.
//
// Asynchronous copies fill a ring of stages in shared memory, several steps ahead. Each warp loads
// the fragments of its next 32 depths while it multiplies the present ones, also across the step's
// one barrier. A stage is the tile's rows of data and then its columns of weights:
//
//   - Chunk c of line r lies at place c ^ swizzle(r), so that no access has a bank conflict.
//   - Within each 32 columns, line 8j + 2t + e holds channel 8t + 2j + e. That leaves lane 4g + t
//     with the sums of eight neighbouring channels.

#pragma once

#include "kernels/cuda/commands/products.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

template <typename Kernel>
class BlockTile {
 public:
  static constexpr int kRows = Kernel::kTile.rows;
  static constexpr int kColumns = Kernel::kTile.columns;
  static constexpr int kThreads = Kernel::kThreads;
  static constexpr int kWarpsDown = Kernel::kTile.warps_down;
  static constexpr int kWarpsAcross = Kernel::kTile.warps_across;
  static constexpr int kWarpsDeep = Kernel::kTile.warps_deep;
  // A lane has sums for so many rows, 8 apart, and in each for runs of 8 columns, 32 apart.
  static constexpr int kOwnRows = kRows / kWarpsDown / 8;
  static constexpr int kOwnRuns = kColumns / kWarpsAcross / 32;

  struct Sums {
    OCTAVO_DEVICE int32_t& at(int row, int run, int column) {
      return tiles[row / 2][4 * run + column / 2][row % 2 * 2 + column % 2];
    }
    int32_t tiles[kOwnRows / 2][4 * kOwnRuns][4];
  };

  OCTAVO_DEVICE explicit BlockTile(const Kernel& kernel) : kernel_(kernel) {
    const auto [rest, across] = kernel.grid.across.Divide(BlockIndex());
    const auto [problem, down] = kernel.grid.down.Divide(rest);
    const Product::Origin origin =
        kernel.origins != nullptr ? kernel.origins[problem] : Product::Origin{0, 0};
    first_row = down * (kRows >> data_shift());
    first_column = across * (kColumns >> weight_shift());
    first_channel = origin.channel + first_column;
    first_result = problem * kernel.result_step + first_row * kernel.result_row + first_column;
    data_ = kernel.data.bytes + origin.data + PlaneToLoad() * kernel.data_plane_bytes;
    OCTAVO_UNROLL
    for (int i = 0; i < kDataLoads; ++i) {
      rows_[i] = RowToLoad(i) * kernel.pixel_chunks;
      outside_[i] = Reach::kPastDepth;
    }
    if (kernel.ys == nullptr) return;
    OCTAVO_UNROLL
    for (int i = 0; i < kDataLoads; ++i) {
      const Pixel pixel = kernel.raster[RowToLoad(i)];
      const Reach y = kernel.ys[pixel.y];
      const Reach x = kernel.xs[pixel.x];
      rows_[i] = pixel.image * kernel.image_chunks + y.offset + x.offset;
      outside_[i] = ~(y.taps | x.taps);
    }
  }

  // Within the tile.
  static OCTAVO_DEVICE int OwnRow() { return WarpRow() + Lane() / 4; }
  static OCTAVO_DEVICE int OwnColumn() { return WarpColumn() + Lane() % 4 * 8; }
  // Of the warps that split the depth, only the first end with sums.
  static OCTAVO_DEVICE bool HasSums() { return WarpDepth() == 0; }
  // The i-th row of the product that this thread loads. Those past the end repeat the last.
  OCTAVO_DEVICE int32_t RowToLoad(int i) const {
    return std::min<uint32_t>(first_row + ((LoadLine() + i * kLines) >> data_shift()),
                              kernel_.rows - 1);
  }
  OCTAVO_DEVICE int PlaneToLoad() const { return LoadLine() & data_shift(); }
  OCTAVO_DEVICE int data_shift() const { return kHasPlanes ? kernel_.data.shift() : 0; }
  OCTAVO_DEVICE int weight_shift() const { return kHasPlanes ? kernel_.weights.shift() : 0; }

  // Adds the tile's product to `sums`. `padding(i)` gives the chunk that pads RowToLoad(i),
  // and `fetch_more()` may start other copies. On return all have landed, and the ring is free.
  template <typename Padding, typename FetchMore>
  OCTAVO_DEVICE void Accumulate(const Padding& padding, const FetchMore& fetch_more,
                                Sums& sums) const {
    const int32_t steps = kernel_.grid.steps;
    const auto* data = reinterpret_cast<const Chunk*>(data_);
    const Reach* reaches = kernel_.chunks + LoadChunk();
    const int8_t* weights =
        kernel_.weights.bytes + LoadChunk() / kSlabChunks * kernel_.slab_bytes +
        ((first_channel << weight_shift()) + ChannelOf(LoadLine())) * kSlabDepth +
        LoadChunk() % kSlabChunks * kChunk;
    const int64_t weights_step = int64_t{kernel_.slab_bytes} * (kDepth / kSlabDepth);

    // Constant weights can be fetched while the kernel that writes the data still runs.
    Reach first_reaches[kStages];
    OCTAVO_UNROLL
    for (int i = 0; i < kStages && i < steps; ++i) {
      first_reaches[i] = reaches[i * kChunks];
      FetchWeights(i * kStageBytes, weights);
      weights += weights_step;
    }
    Reach reach = {};
    if (kStages < steps) reach = *(reaches += kStages * kChunks);
    AwaitEarlierKernels();
    OCTAVO_UNROLL
    for (int i = 0; i < kStages; ++i) {
      if (i < steps) FetchData(i * kStageBytes, data, first_reaches[i], padding);
      if (i == kStages - 1) fetch_more();
      CommitCopies();
    }

    Fragments fragments[2];
    int stage = 0;
    AwaitCopies<kStages - 1>();
    SyncBlock();
    LoadFragments(stage, 0, fragments[0]);
    OCTAVO_ROLLED
    for (int32_t left = steps; left > 0; --left) {
      OCTAVO_UNROLL
      for (int part = 0; part + 1 < kParts; ++part) {
        LoadFragments(stage, part + 1, fragments[(part + 1) % 2]);
        Multiply(fragments[part % 2], sums);
      }
      // Past this barrier the next stage is full, and all have read the last of this one.
      AwaitCopies<kStages - 2>();
      SyncBlock();
      const int freed = stage;
      stage = stage + kStageBytes == kernel_.grid.ring_bytes ? 0 : stage + kStageBytes;
      LoadFragments(stage, 0, fragments[0]);
      if (left > kStages) {
        FetchWeights(freed, weights);
        FetchData(freed, data, reach, padding);
        weights += weights_step;
        reach = *(reaches += kChunks);
      }
      CommitCopies();
      Multiply(fragments[1], sums);
    }
    AwaitCopies<0>();
    SyncBlock();
    if constexpr (kWarpsDeep > 1) AddPartialSums(sums);
  }

  int32_t first_row;
  int32_t first_column;
  int32_t first_channel;
  int32_t first_result;

 private:
  static constexpr bool kHasPlanes = std::is_base_of_v<GeneralLayer, Kernel>;
  static constexpr int kDepth = Kernel::kTile.depth;
  static constexpr int kStages = Kernel::kTile.stages;
  static constexpr int kStageBytes = Kernel::kTile.stage_bytes();
  static constexpr int kChunks = kDepth / kChunk;  // In a line.
  static constexpr int kSlabChunks = kSlabDepth / kChunk;
  static constexpr int kLines = kThreads / kChunks;  // That the block loads with one instruction.
  static constexpr int kParts = kDepth / 32 / kWarpsDeep;  // Of a stage, for one warp.

 public:
  static constexpr int kDataLoads = kRows / kLines;

 private:
  static_assert(kParts % 2 == 0 && kLines % 8 == 0 && kRows % kLines == 0 &&
                kColumns % kLines == 0);
  static_assert(kDepth <= kMaxTileDepth && kColumns <= kMaxTileColumns);

  struct Fragments {
    uint32_t data[kOwnRows / 2][4];
    uint32_t weights[2 * kOwnRuns][4];  // Each is two tiles of 8 columns.
  };

  static OCTAVO_DEVICE uint32_t Thread() { return ThreadIndex(); }
  static OCTAVO_DEVICE int Lane() { return Thread() % kWarp; }
  static OCTAVO_DEVICE int WarpRow() { return Thread() / kWarp % kWarpsDown * (8 * kOwnRows); }
  static OCTAVO_DEVICE int WarpColumn() {
    return Thread() / (kWarp * kWarpsDown) % kWarpsAcross * (32 * kOwnRuns);
  }
  static OCTAVO_DEVICE int WarpDepth() {
    return kWarpsDeep == 1 ? 0 : Thread() / (kThreads / kWarpsDeep);
  }
  static OCTAVO_DEVICE int LoadLine() { return Thread() / kChunks; }
  static OCTAVO_DEVICE int LoadChunk() { return Thread() % kChunks; }

  // It only exchanges bits, so it distributes over a sum of numbers that share none.
  static constexpr int ChannelOf(int line) {
    return (line & ~30) | (line & 6) << 2 | (line & 24) >> 2;
  }
  // The swizzle repeats every 8 lines.
  static OCTAVO_DEVICE int PlaceOf(int line, int chunk) {
    return line * kDepth + (chunk ^ (kChunks == 4 ? line >> 1 & 3 : line & 7)) * kChunk;
  }

  template <typename Padding>
  OCTAVO_DEVICE void FetchData(int stage, const Chunk* data, Reach reach,
                               const Padding& padding) const {
    const int first = stage + PlaceOf(LoadLine(), LoadChunk());
    OCTAVO_UNROLL
    for (int i = 0; i < kDataLoads; ++i) {
      CopyAsyncIf((outside_[i] & reach.taps) == 0, first + i * kLines * kDepth,
                  data + (rows_[i] + reach.offset));
    }
    OCTAVO_UNROLL
    for (int i = 0; i < kDataLoads; ++i) {
      if ((outside_[i] & reach.taps) != 0) *Shared<Chunk>(first + i * kLines * kDepth) = padding(i);
    }
  }

  static OCTAVO_DEVICE void FetchWeights(int stage, const int8_t* weights) {
    const int first = stage + kRows * kDepth + PlaceOf(LoadLine(), LoadChunk());
    OCTAVO_UNROLL
    for (int line = 0; line < kColumns; line += kLines)
      CopyAsync(first + line * kDepth, weights + ChannelOf(line) * kSlabDepth);
  }

  static OCTAVO_DEVICE void LoadFragments(int stage, int part, Fragments& fragments) {
    const int chunk = 2 * (WarpDepth() * kParts + part);
    const int data = PlaceOf(WarpRow() + (Lane() & 15), chunk + (Lane() >> 4));
    const int weights =
        PlaceOf(kRows + WarpColumn() + (Lane() >> 4) * 8 + (Lane() & 7), chunk + (Lane() >> 3 & 1));
    OCTAVO_UNROLL
    for (int i = 0; i < kOwnRows / 2; ++i)
      LoadMatrices(stage + data + i * 16 * kDepth, fragments.data[i]);
    OCTAVO_UNROLL
    for (int i = 0; i < 2 * kOwnRuns; ++i)
      LoadMatrices(stage + weights + i * 16 * kDepth, fragments.weights[i]);
  }

  static OCTAVO_DEVICE void Multiply(const Fragments& fragments, Sums& sums) {
    OCTAVO_UNROLL
    for (int j = 0; j < 4 * kOwnRuns; ++j) {
      const uint32_t* weights = &fragments.weights[j / 2][j % 2 * 2];
      OCTAVO_UNROLL
      for (int i = 0; i < kOwnRows / 2; ++i)
        MultiplyTile(fragments.data[i], weights[0], weights[1], sums.tiles[i][j]);
    }
  }

  // Through the first partial_sum_bytes() of shared memory.
  static OCTAVO_DEVICE void AddPartialSums(Sums& sums) {
    constexpr int kOwners = kThreads / kWarpsDeep;
    constexpr int kTiles = kOwnRows / 2 * 4 * kOwnRuns;
    const auto tile = [&](int i) { return sums.tiles[i / (4 * kOwnRuns)][i % (4 * kOwnRuns)]; };
    Chunk* partial = Shared<Chunk>() + Thread() % kOwners;
    if (!HasSums()) {
      OCTAVO_UNROLL
      for (int i = 0; i < kTiles; ++i) {
        Chunk chunk;
        OCTAVO_UNROLL
        for (int k = 0; k < 4; ++k) chunk.words[k] = tile(i)[k];
        partial[((WarpDepth() - 1) * kTiles + i) * kOwners] = chunk;
      }
    }
    SyncBlock();
    if (!HasSums()) return;
    OCTAVO_UNROLL
    for (int i = 0; i < (kWarpsDeep - 1) * kTiles; ++i) {
      const Chunk chunk = partial[i * kOwners];
      OCTAVO_UNROLL
      for (int k = 0; k < 4; ++k) tile(i % kTiles)[k] += static_cast<int32_t>(chunk.words[k]);
    }
  }

  const Kernel& kernel_;
  const int8_t* data_;
  uint32_t rows_[kDataLoads];
  uint32_t outside_[kDataLoads];
};

}  // namespace octavo::cuda
