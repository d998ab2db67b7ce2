// The implicit GEMM on tensor cores.
//
// A block steps through the depth 64 bytes at a time, loading the next step into registers while
// it multiplies this one from shared memory. Two freedoms of a matrix product stand in for
// ldmatrix and a transposing epilogue:
//
//   - Depths may come in any order, if both sides agree. So lane 4g + t reads bytes 16t to 16t + 15
//     of a row as one chunk, which feeds two instructions and has no bank conflicts.
//   - Columns may too. Column g of a warp's tile j is its channel 8 * (g / 2) + 2j + g % 2, which
//     leaves each lane with eight neighbouring channels to store at once.

#pragma once

#include "kernels/cuda/kernels/sums.h"

namespace octavo::cuda {

template <int kSide, bool kGeneral>
class Square {
 public:
  OCTAVO_DEVICE explicit Square(const Product& product) : product_(product) {
    const int32_t across = (product.columns - 1) / kSide + 1;
    const int32_t down = (product.rows - 1) / kSide + 1;
    first_column_ = BlockIndex() % across * kSide;
    first_row_ = BlockIndex() / across % down * kSide;
    problem_ = BlockIndex() / across / down;
    first_channel_ = product.weights_index[problem_] * product.columns;
  }

  OCTAVO_DEVICE void Run() const {
    if constexpr (kGeneral) {
      RunPasses();
    } else {
      Sums sums = {};
      Accumulate(PlanePair(product_, problem_, 0, 0), sums);
      StoreBytes(sums);
    }
  }

 private:
  // Warps form two rows. Each takes half of the square's rows, in tiles of 16, and 32 columns.
  static constexpr int kTiles = kSide / 32;
  static constexpr int kStep = 4 * kChunk;
  using Sums = int32_t[kTiles][4][4];

  struct Stages {
    Chunk data[2][kSide][4];
    Chunk weights[2][kSide][4];
  };

  static OCTAVO_DEVICE int Group() { return ThreadIndex() % kWarp / 4; }
  static OCTAVO_DEVICE int Quarter() { return ThreadIndex() % 4; }
  // Within the square.
  static OCTAVO_DEVICE int RowOf(int tile, int half) {
    return ThreadIndex() / kWarp % 2 * (kSide / 2) + 16 * tile + 8 * half + Group();
  }
  static OCTAVO_DEVICE int WarpColumn() { return ThreadIndex() / kWarp / 2 * 32; }
  // The first of this lane's eight, within the problem.
  OCTAVO_DEVICE int32_t OwnColumn() const { return first_column_ + WarpColumn() + 8 * Quarter(); }
  OCTAVO_DEVICE int32_t ResultIndex(int32_t row, int32_t column) const {
    return problem_ * product_.result_step + row * product_.result_row + column;
  }

  static OCTAVO_DEVICE void Multiply(const Stages& stages, int stage, Sums& sums) {
    Chunk weights[4];
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      weights[j] =
          stages.weights[stage][WarpColumn() + 8 * (Group() / 2) + 2 * j + Group() % 2][Quarter()];
    }
    OCTAVO_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const Chunk upper = stages.data[stage][RowOf(tile, 0)][Quarter()];
      const Chunk lower = stages.data[stage][RowOf(tile, 1)][Quarter()];
      OCTAVO_UNROLL
      for (int word = 0; word < 4; word += 2) {
        const uint32_t a[] = {upper.words[word], lower.words[word], upper.words[word + 1],
                              lower.words[word + 1]};
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j) {
          MultiplyTile(a, weights[j].words[word], weights[j].words[word + 1], sums[tile][j]);
        }
      }
    }
  }

  // Each thread loads one chunk of two rows and of two columns. Rows past the end repeat the last.
  OCTAVO_DEVICE void Accumulate(const PlanePair& planes, Sums& sums) const {
    auto& stages = *Shared<Stages>();
    const int lines[] = {ThreadIndex() / 4, ThreadIndex() / 4 + kSide / 2};
    Pixel pixels[2];
    Chunk data[2];
    Chunk weights[2];
    const auto load = [&](int32_t at) {
      OCTAVO_UNROLL
      for (int i = 0; i < 2; ++i) {
        data[i] = planes.Data(pixels[i], at + Quarter() * kChunk);
        weights[i] = planes.Weights(first_column_ + lines[i], at + Quarter() * kChunk);
      }
    };
    OCTAVO_UNROLL
    for (int i = 0; i < 2; ++i) {
      pixels[i] =
          PixelAt(product_.window, Clamp<int32_t>(first_row_ + lines[i], 0, product_.rows - 1));
    }
    load(0);
    // One barrier is enough: a stage is written again only after the next step's barrier, which
    // every thread reaches with its reading done.
    for (int32_t at = 0, stage = 0; at < product_.depth; at += kStep, stage ^= 1) {
      OCTAVO_UNROLL
      for (int i = 0; i < 2; ++i) {
        stages.data[stage][lines[i]][Quarter()] = data[i];
        stages.weights[stage][lines[i]][Quarter()] = weights[i];
      }
      SyncBlock();
      load(at + kStep);
      Multiply(stages, stage, sums);
    }
  }

  OCTAVO_DEVICE int32_t ChannelOf(int i) const {
    return first_channel_ + Clamp<int32_t>(OwnColumn() + i, 0, product_.columns - 1);
  }

  OCTAVO_DEVICE void StoreBytes(const Sums& sums) const {
    uint64_t codes[2 * kTiles] = {};
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i) {
      const Channel channel = product_.output.channels[ChannelOf(i)];
      OCTAVO_UNROLL
      for (int line = 0; line < 2 * kTiles; ++line) {
        const int32_t sum = sums[line / 2][i / 2][line % 2 * 2 + i % 2];
        codes[line] |= uint64_t{ByteEpilogue(product_.output, channel, sum)} << (8 * i);
      }
    }
    const int32_t left = product_.columns - OwnColumn();
    OCTAVO_UNROLL
    for (int line = 0; line < 2 * kTiles; ++line) {
      const int32_t row = first_row_ + RowOf(line / 2, line % 2);
      if (row >= product_.rows || left <= 0) continue;
      uint8_t* results =
          static_cast<uint8_t*>(product_.output.results.data) + ResultIndex(row, OwnColumn());
      if (product_.columns % 8 == 0) {
        *reinterpret_cast<uint64_t*>(results) = codes[line];
      } else {
        for (int i = 0; i < 8 && i < left; ++i)
          results[i] = static_cast<uint8_t>(codes[line] >> (8 * i));
      }
    }
  }

  // One pass for each pair of planes.
  OCTAVO_DEVICE void RunPasses() const {
    int64_t totals[2 * kTiles][8] = {};
    for (int pass = 0; pass < product_.data.count * product_.weights.count; ++pass) {
      const int data_plane = pass % product_.data.count;
      const int weight_plane = pass / product_.data.count;
      Sums sums = {};
      Accumulate(PlanePair(product_, problem_, data_plane, weight_plane), sums);
      SyncBlock();  // The next pass starts again with the first stage.
      OCTAVO_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int64_t factor = FactorOf(product_, data_plane, weight_plane, ChannelOf(i));
        OCTAVO_UNROLL
        for (int line = 0; line < 2 * kTiles; ++line) {
          totals[line][i] += factor * sums[line / 2][i / 2][line % 2 * 2 + i % 2];
        }
      }
    }
    OCTAVO_UNROLL
    for (int line = 0; line < 2 * kTiles; ++line) {
      const int32_t row = first_row_ + RowOf(line / 2, line % 2);
      OCTAVO_UNROLL
      for (int i = 0; i < 8; ++i) {
        if (row >= product_.rows || OwnColumn() + i >= product_.columns) continue;
        StoreSum(product_.output, ChannelOf(i), ResultIndex(row, OwnColumn() + i), totals[line][i]);
      }
    }
  }

  const Product& product_;
  int32_t first_column_;
  int32_t first_row_;
  int32_t problem_;
  int32_t first_channel_;
};

template <int kSide, bool kGeneral>
OCTAVO_DEVICE void Run(const TensorProduct<kSide, kGeneral>& product) {
  Square<kSide, kGeneral>(product).Run();
}

}  // namespace octavo::cuda
