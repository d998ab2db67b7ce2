// Prepares the operands of weighted sums: planes of bytes, and the constants of each channel.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Compute(const Split& split, int32_t word) {
  const Vectors& vectors = split.vectors;
  const auto [line, within] = split.slab_words.Divide(word);
  const auto [slab, vector] = split.slab_vectors.Divide(line);
  const auto [piece, first] = split.piece_words.Divide(slab * split.slab_words.value() + within);
  const DataType type = vectors.source.type;
  uint32_t low = 0;
  uint32_t high = 0;
  uint32_t ones = 0;
  if (vector < vectors.count() && piece < vectors.pieces) {
    const int32_t start = vectors.StartOf(vector) + piece * vectors.piece_step;
    OCTAVO_ROLLED
    for (int i = 0; i < 4; ++i) {
      const int32_t at =
          split.in_pairs ? first / 4 * kChunk + first % 4 * 2 + i / 2 * 8 + i % 2 : 4 * first + i;
      if (at >= vectors.length) break;
      const int32_t code = Load(vectors.source, start + at * vectors.step);
      high |= PlaneByte(type, code, 0) << (8 * i);
      low |= PlaneByte(type, code, 1) << (8 * i);
      ones |= 1U << (8 * i);
    }
  }
  uint32_t* to = split.planes + line * split.line_step + within;
  to[0] = high;
  if (PlaneCount(type) == 2) to[split.plane_step] = low;
  if (split.ones) to[PlaneCount(type) * split.plane_step] = ones;
}

// The 16 elements from `at` in a line, as they are stored.
template <typename Element>
OCTAVO_DEVICE void LoadRun(const Unfold& kernel, int32_t line, int32_t at,
                           uint32_t (&words)[4 * sizeof(Element)]) {
  constexpr int kSize = sizeof(Element);
  const auto* source = static_cast<const Element*>(kernel.source.data);
  const int32_t line_start = line * kernel.line_length;
  const bool inside = at >= 0 && at <= kernel.line_length - kChunk;
  const int32_t byte = inside ? (line_start + at) * kSize : 0;
  if (inside && byte % kChunk == 0) {
    OCTAVO_UNROLL
    for (int i = 0; i < kSize; ++i) {
      const Chunk chunk = reinterpret_cast<const Chunk*>(source)[byte / kChunk + i];
      OCTAVO_UNROLL
      for (int k = 0; k < 4; ++k) words[4 * i + k] = chunk.words[k];
    }
  } else if (inside && line_start + at <= kernel.elements - kChunk - 4) {
    const uint32_t* aligned = reinterpret_cast<const uint32_t*>(source) + byte / 4;
    OCTAVO_UNROLL
    for (int i = 0; i < 4 * kSize; ++i)
      words[i] = PickBytes(aligned[i], aligned[i + 1], 0x3210 + 0x1111 * (byte % 4));
  } else {
    OCTAVO_UNROLL
    for (int i = 0; i < kChunk; ++i) {
      const bool exists = static_cast<uint32_t>(at) + i < static_cast<uint32_t>(kernel.line_length);
      const Element code =
          exists ? source[line_start + at + i] : static_cast<Element>(kernel.zero_point);
      uint32_t& word = words[i * kSize / 4];
      word = (i * kSize % 4 == 0 ? 0 : word) | uint32_t{code} << (i * kSize % 4 * 8);
    }
  }
}

OCTAVO_DEVICE void Compute(const Unfold& kernel, int32_t index) {
  constexpr uint32_t kSigns = 0x80808080;
  const auto [runs, chunk] = kernel.run_chunks.Divide(index);
  const auto [line, run] = kernel.runs.Divide(runs);
  const int32_t at = run * kernel.run_step - kernel.lead + chunk * kChunk;
  Chunk first;
  if (kernel.source.type == DataType::kInt16) {
    uint32_t words[8];
    LoadRun<uint16_t>(kernel, line, at, words);
    if (!kernel.splits) {
      Chunk* both = kernel.planes + 2 * index;
      both[0] = {{words[0], words[1], words[2], words[3]}};
      both[1] = {{words[4], words[5], words[6], words[7]}};
      return;
    }
    Chunk second;
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      first.words[i] = HighPlane(words[2 * i], words[2 * i + 1]);
      second.words[i] = LowPlane(words[2 * i], words[2 * i + 1]);
    }
    kernel.planes[kernel.count + index] = second;
  } else {
    LoadRun<uint8_t>(kernel, line, at, first.words);
    OCTAVO_UNROLL
    for (uint32_t& word : first.words) word ^= kernel.source.type == DataType::kUInt8 ? kSigns : 0;
  }
  kernel.planes[index] = first;
}

OCTAVO_DEVICE void Run(const DescribeChannels& kernel) {
  const Vectors& weights = kernel.weights;
  const auto index = static_cast<int32_t>(GlobalIndex() / kWarp);
  if (index >= kernel.padded_count) return;
  const int32_t vector = std::min(index, weights.count() - 1);
  const int32_t start = weights.StartOf(vector);
  const int32_t zero_point = kernel.zero_points[kernel.zero_point_each ? vector : 0];
  const int32_t depth = kernel.data_remainder == 0 ? 0 : weights.pieces * weights.length;
  int64_t sum = 0;
  OCTAVO_ROLLED
  for (int32_t i = ThreadIndex() % kWarp; i < depth; i += kWarp) {
    const int32_t offset =
        i / weights.length * weights.piece_step + i % weights.length * weights.step;
    sum += Load(weights.source, start + offset) - zero_point;
  }
  sum = SumOverLanes(sum) * kernel.data_remainder;
  if (ThreadIndex() % kWarp != 0) return;
  constexpr int64_t kLimit = int64_t{1} << 61;  // As in the reference.
  if (kernel.bias.data != nullptr) sum += Clamp(LoadWide(kernel.bias, vector), -kLimit, kLimit);
  const int32_t own = kernel.scale_each ? vector : 0;
  const Multiplier multiplier =
      kernel.multipliers != nullptr ? kernel.multipliers[own] : Multiplier();
  const float scale = kernel.scales != nullptr ? kernel.data_scale * kernel.scales[own] : 0;
  const int32_t at = kernel.in_fours ? index % 4 * (kernel.padded_count / 4) + index / 4 : index;
  if (kernel.form == ChannelForm::kGeneral) {
    static_cast<Channel*>(kernel.channels)[at] = {sum, multiplier, zero_point, scale};
  } else if (kernel.form == ChannelForm::kReal) {
    static_cast<RealChannel*>(kernel.channels)[at] = {
        sum, scale, kernel.row_bias != nullptr ? kernel.row_bias[vector] : 0};
  } else {
    static_cast<FoldedChannel*>(kernel.channels)[at] =
        kernel.form == ChannelForm::kInt16
            ? FoldForInt16(sum, multiplier)
            : FoldForByte(sum, multiplier, kernel.form == ChannelForm::kRectifiedBytes);
  }
}

}  // namespace octavo::cuda
