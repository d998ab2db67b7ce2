// The main loop of the implicit GEMM, on tensor cores.
//
// Asynchronous copies fill a ring of stages in shared memory, several steps ahead. A block that
// persists takes one tile after another, and the next one's first stages arrive during this one's
// epilogue.

#pragma once

#include "kernels/cuda/kernels/tile_loader.h"
#include "kernels/cuda/kernels/warpgroup.h"

namespace octavo::cuda {

template <typename Kernel>
class TileLoop {
 public:
  using Layout = TileLayout<Kernel>;
  using Sums = typename Layout::Sums;

  // Calls started(place) when a tile's copies have begun, and finish(place, offset of its channels
  // in shared memory, sums) with all threads when it has been multiplied.
  template <typename Started, typename Finish>
  static OCTAVO_DEVICE void Run(const Kernel& kernel, const Started& started,
                                const Finish& finish) {
    constexpr int kChannelBytes = Kernel::kRingAt / 2;
    TileLoader loader(kernel);
    uint32_t tile = BlockIndex();
    int channels_at = 0;
    TilePlace place = loader.Start(tile, channels_at);
    OCTAVO_ROLLED
    for (;; channels_at ^= kChannelBytes) {
      started(place);
      Sums sums = {};
      Accumulate(kernel.grid.steps, loader, sums);
      const TilePlace done = place;
      tile += kernel.grid.blocks;
      const bool more = Kernel::kTile.persists && tile < kernel.grid.tiles;
      if (more) {
        SyncBlock();  // All have left the ring.
        place = loader.Start(tile, channels_at ^ kChannelBytes);
      }
      finish(done, channels_at, sums);
      if (!more) return;
    }
  }

 private:
  static constexpr int kDepth = Layout::kDepth;
  static constexpr int kStages = Layout::kStages;
  static constexpr int kStageBytes = Layout::kStageBytes;
  static constexpr int kWarpsDeep = Layout::kWarpsDeep;
  static constexpr int kParts = kDepth / 32 / kWarpsDeep;  // Of a stage, for one warp.

  static OCTAVO_DEVICE void Accumulate(int32_t steps, TileLoader<Kernel>& loader, Sums& sums) {
    int stage = 0;
    int freed = (kStages - 1) * kStageBytes;
    OCTAVO_ROLLED
    do {
      const auto fetch = [&] {
        if (steps >= kStages) loader.Fetch(freed);
        CommitCopies();
      };
      AwaitCopies<kStages - 2>();
      if constexpr (ByWarpgroups<Kernel>) PublishToWarpgroups();
      SyncBlock();  // Now the stage is full, and all have read the last of the one before.
      if constexpr (ByWarpgroups<Kernel>) {
        uint32_t data[kParts][4];
        OCTAVO_UNROLL
        for (int part = 0; part < kParts; ++part) LoadData(stage, part, data[part]);
        StartGroupProduct(data, stage + Layout::WeightsAt(0, 0), sums.tiles[0]);
        fetch();
        AwaitGroupProduct(sums.tiles[0]);
      } else {
        MultiplyPart(stage, 0, sums);
        fetch();
        OCTAVO_UNROLL
        for (int part = 1; part < kParts; ++part) MultiplyPart(stage, part, sums);
      }
      freed = stage;
      stage = stage == (kStages - 1) * kStageBytes ? 0 : stage + kStageBytes;
    } while (--steps > 0);
    if constexpr (kWarpsDeep > 1) AddPartialSums(sums);
  }

  // A part is 32 depths.
  static OCTAVO_DEVICE int FirstChunk(int part) {
    return 2 * (Layout::WarpDepth() * kParts + part);
  }

  // 16 of the warp's lines, which start `at` past its first in the first stage.
  static OCTAVO_DEVICE void LoadData(int at, int part, uint32_t (&words)[4]) {
    const int lane = Layout::Lane();
    if constexpr (Layout::kCodeBytes == 1) {
      LoadMatrices(
          at + Layout::DataAt(Layout::WarpLine() + (lane & 15), FirstChunk(part) + (lane >> 4)),
          words);
    } else {
      uint32_t codes[4];
      LoadMatrices(at + Layout::DataAt(Layout::WarpLine() / 2 + (lane & 7),
                                       2 * FirstChunk(part) + (lane >> 3)),
                   codes);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; i += 2) {
        words[i] = HighPlane(codes[i], codes[i + 1]);
        words[i + 1] = LowPlane(codes[i], codes[i + 1]);
      }
    }
  }

  static OCTAVO_DEVICE void MultiplyPart(int stage, int part, Sums& sums) {
    const int lane = Layout::Lane();
    const int weights_at =
        stage + Layout::WeightsAt(Layout::WarpColumn() + (lane >> 4) * 8 + (lane & 7),
                                  FirstChunk(part) + (lane >> 3 & 1));
    uint32_t data[Layout::kOwnLines / 2][4];
    OCTAVO_UNROLL
    for (int i = 0; i < Layout::kOwnLines / 2; ++i)
      LoadData(stage + i * 16 * kDepth, part, data[i]);
    OCTAVO_UNROLL
    for (int j = 0; j < Layout::kOwnPairs; j += 2) {
      uint32_t weights[4];
      LoadMatrices(weights_at + j * 8 * kDepth, weights);
      OCTAVO_UNROLL
      for (int i = 0; i < Layout::kOwnLines / 2; ++i) {
        MultiplyTile(data[i], weights[0], weights[1], sums.tiles[i][j]);
        MultiplyTile(data[i], weights[2], weights[3], sums.tiles[i][j + 1]);
      }
    }
  }

  // The other warps hand their sums to those that HasSums, in the ring's memory.
  static OCTAVO_DEVICE void AddPartialSums(Sums& sums) {
    constexpr int kOwners = Layout::kThreads / kWarpsDeep;
    constexpr int kTiles = Layout::kOwnLines / 2 * Layout::kOwnPairs;
    const auto tile = [&](int i) {
      return sums.tiles[i / Layout::kOwnPairs][i % Layout::kOwnPairs];
    };
    Chunk* partial = Shared<Chunk>(Kernel::kRingAt) + Layout::Thread() % kOwners;
    SyncBlock();
    if (!Layout::HasSums()) {
      OCTAVO_UNROLL
      for (int i = 0; i < kTiles; ++i) {
        Chunk chunk;
        OCTAVO_UNROLL
        for (int k = 0; k < 4; ++k) chunk.words[k] = tile(i)[k];
        partial[((Layout::WarpDepth() - 1) * kTiles + i) * kOwners] = chunk;
      }
    }
    SyncBlock();
    if (!Layout::HasSums()) return;
    OCTAVO_UNROLL
    for (int i = 0; i < (kWarpsDeep - 1) * kTiles; ++i) {
      const Chunk chunk = partial[i * kOwners];
      OCTAVO_UNROLL
      for (int k = 0; k < 4; ++k) tile(i % kTiles)[k] += static_cast<int32_t>(chunk.words[k]);
    }
  }
};

}  // namespace octavo::cuda
