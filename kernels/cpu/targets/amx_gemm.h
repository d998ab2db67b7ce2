// The matrix microkernel on Intel's tiles. It reads the weights as they are packed for AVX-512,
// whose vectors are the rows of a tile, and leaves the sums to that target's epilogue.
//
// `Tiles` is the instructions, or a model of them. Tiles 0 to 3 hold sums, 4 and 5 data, 6 and 7
// weights.

#pragma once

#include "kernels/cpu/targets/avx512_vectors.h"
#include "kernels/cpu/targets/targets.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)

#include "kernels/cpu/simd/tile.h"

namespace octavo::targets {

inline constexpr int kTileRows = 16;
inline constexpr int kTileWords = 16;

// As the instruction ldtilecfg reads it.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};

template <typename Tiles, tuned::Epilogue kEpilogue, int kVectors>
struct AmxGemm {
  using V = Avx512;
  static constexpr int kColumns = std::min(kVectors, 2);

  // A tile's pixels must be evenly spaced, so it takes a share of an image row. 0 if none is worth
  // it.
  static int ChooseRows(const tuned::GemmTask& task) {
    constexpr int kFewest = 6;
    for (int32_t i = 0; i < task.segment_count; ++i) {
      if (task.segments[i].words % kTileWords != 0) return 0;
    }
    const int32_t* offsets = task.pixel_offsets;
    int run = 1;
    while (run < task.pixels && offsets[run] - offsets[run - 1] == offsets[1] - offsets[0]) ++run;
    int rows = std::min(kTileRows, task.pixels / 2);
    while (rows >= kFewest && run < task.pixels && run % rows != 0) --rows;
    return rows >= kFewest ? rows : 0;
  }

  // Two tiles of pixels from `first` on, by the vectors from `vector` on.
  static void Multiply(const tuned::GemmTask& task, int first, int rows, int vector, V::I32* sums) {
    constexpr ptrdiff_t kStride = kVectors * V::kBytes;
    const ptrdiff_t spacing = task.pixel_offsets[1] - task.pixel_offsets[0];
    const std::byte* weights =
        task.packed + (kVectors * ConstantCount(kEpilogue) + vector) * V::kBytes;
    Tiles::ZeroSums();
    for (const tuned::Segment& segment : std::span(task.segments, task.segment_count)) {
      for (int32_t word = 0; word < segment.words;
           word += kTileWords, weights += kTileWords * kStride) {
        const std::byte* data = task.input + segment.offset + 4 * word;
        Tiles::template Load<4>(data + task.pixel_offsets[first], spacing);
        Tiles::template Load<6>(weights, kStride);
        Tiles::template Dot<0, 4, 6>();
        Tiles::template Load<5>(data + task.pixel_offsets[first + rows], spacing);
        Tiles::template Dot<2, 5, 6>();
        if constexpr (kColumns == 2) {
          Tiles::template Load<7>(weights + V::kBytes, kStride);
          Tiles::template Dot<1, 4, 7>();
          Tiles::template Dot<3, 5, 7>();
        }
      }
    }
    Tiles::template Store<0>(sums + vector, kStride);
    Tiles::template Store<2>(sums + rows * kVectors + vector, kStride);
    if constexpr (kColumns == 2) {
      Tiles::template Store<1>(sums + vector + 1, kStride);
      Tiles::template Store<3>(sums + rows * kVectors + vector + 1, kStride);
    }
  }

  static void Run(const tuned::GemmTask& shared) {
    tuned::GemmTask task = shared;
    int first = 0;
    if (const int rows = ChooseRows(task)) {
      TileConfig config;
      for (int tile = 0; tile < 8; ++tile) {
        config.row_bytes[tile] = V::kBytes;
        config.rows[tile] = tile < 6 ? rows : kTileWords;
      }
      Tiles::Configure(config);
      for (; first + 2 * rows <= task.pixels; first += 2 * rows) {
        alignas(64) V::I32 products[2 * kTileRows * kVectors];
        for (int vector = 0; vector < kVectors; vector += kColumns)
          Multiply(task, first, rows, vector, products);
        for (int row = 0; row < 2 * rows; row += 2) {
          using Pair = simd::Tile<V, kEpilogue, 2, kVectors>;
          V::I32 sums[Pair::kCount];
          Pair::Start(task, first + row, sums);
          OCTAVO_UNROLL
          for (int i = 0; i < Pair::kCount; ++i)
            sums[i] = simd::Add<V>(sums[i], products[row * kVectors + i]);
          Pair::Complete(task, first + row, sums);
        }
      }
      Tiles::Release();
    }
    task.pixels -= first;
    task.pixel_offsets += first;
    task.output += first * task.output_stride;
    if (task.pixel_terms != nullptr) task.pixel_terms += first * V::kLanes;
    Avx512Microkernels().gemm[static_cast<int>(tuned::Word::kBytes)][static_cast<int>(kEpilogue)]
                             [kVectors / 2](task);
  }
};

}  // namespace octavo::targets

OCTAVO_END_TARGET

namespace octavo::targets {

template <typename Tiles>
const tuned::Microkernels& AmxMicrokernels() {
  using tuned::Epilogue;
  static const tuned::Microkernels kKernels = [] {
    tuned::Microkernels kernels = Avx512Microkernels();
    kernels.preferred_words = kTileWords;
    kernels.paired_gemm = {};
    kernels.winograd = {};
    auto& bytes = kernels.gemm[static_cast<int>(tuned::Word::kBytes)];
    bytes[static_cast<int>(Epilogue::kNarrow)] = {AmxGemm<Tiles, Epilogue::kNarrow, 1>::Run,
                                                  AmxGemm<Tiles, Epilogue::kNarrow, 2>::Run,
                                                  AmxGemm<Tiles, Epilogue::kNarrow, 4>::Run};
    bytes[static_cast<int>(Epilogue::kSums)] = {AmxGemm<Tiles, Epilogue::kSums, 1>::Run,
                                                AmxGemm<Tiles, Epilogue::kSums, 2>::Run,
                                                AmxGemm<Tiles, Epilogue::kSums, 4>::Run};
    return kernels;
  }();
  return kKernels;
}

// Takes only products of bytes, and leaves the rest to the back end after it.
template <typename Tiles, bool (*kPrepare)(PrepareContext&, const tuned::Microkernels&)>
bool OnTiles(PrepareContext& context) {
  const NodeView& node = context.node();
  if (&node.op() == &ops::kFullyConnected && node.input(0).type == DataType::kInt16) {
    tuned::Layer layer = tuned::Layer::Of(node);
    layer.SetConvolution(ops::ReadConvolution(node));
    return tuned::BindSplitWords(context, AmxMicrokernels<Tiles>(), layer);
  }
  return ElementBits(node.input(0).type) == 8 && &node.op() != &ops::kDepthwiseConv &&
         kPrepare(context, AmxMicrokernels<Tiles>());
}

template <typename Tiles>
inline constexpr std::array kAmxKernels = {
    Kernel{&ops::kWeightedSumFamily, OnTiles<Tiles, tuned::PrepareWeightedSum>},
    Kernel{&ops::kTransposeConvFamily, OnTiles<Tiles, tuned::PrepareTransposeConv>},
    Kernel{&ops::kMatMulFamily, OnTiles<Tiles, tuned::PrepareMatMul>},
};

}  // namespace octavo::targets
