// Weighted sums: preparing their operands, and what becomes of their results.
//
// The hardware multiplies signed bytes, so each operand is first written as planes of those:
//
//   int8, int4   code = plane 0
//   uint8        code = plane 0 + 128
//   int16        code = plane 0 * 256 + plane 1 + 128
//
// What is left of the weights, the 128 less their zero point, multiplies one more plane, of ones.
// What is left of the data multiplies the sum of a channel's weights, and joins its bias.
//
// An Int16Layer reads its data as it is, and splits it in registers. There word t of a chunk gets
// codes 2t, 2t + 1, 2t + 8 and 2t + 9, so its weights are packed in that order: "in pairs".

#pragma once

#include "kernels/cuda/commands/bytes.h"
#include "runtime/ops/row_scales.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::cuda {

constexpr int PlaneCount(DataType type) { return type == DataType::kInt16 ? 2 : 1; }
constexpr int32_t PlaneFactor(DataType type, int plane) {
  return type == DataType::kInt16 && plane == 0 ? 256 : 1;
}
constexpr int32_t PlaneRemainder(DataType type) {
  return type == DataType::kInt16 || type == DataType::kUInt8 ? 128 : 0;
}
constexpr uint32_t PlaneByte(DataType type, int32_t code, int plane) {
  const bool high = type == DataType::kInt16 && plane == 0;
  return static_cast<uint32_t>(high ? code >> 8 : code - PlaneRemainder(type)) & 255;
}

// An operand as vectors: pixels of the data, or channels of the weights. Each vector is in pieces,
// which are a pixel's groups or a channel's taps. In a plane, each piece fills whole chunks. Steps
// are in elements.
struct Vectors {
  Elements source;
  int32_t matrices = 1;
  int32_t per_matrix = 1;
  int32_t vector_step = 0;
  int32_t pieces = 1;
  int32_t piece_step = 0;
  int32_t length = 1;  // Of a piece.
  int32_t step = 1;

  constexpr int32_t count() const { return matrices * per_matrix; }
  constexpr int64_t piece_bytes() const { return DivideUp(length, kChunk) * kChunk; }
  constexpr int64_t vector_bytes() const { return piece_bytes() * pieces; }
  constexpr int32_t StartOf(int32_t vector) const {
    return vector / per_matrix * per_matrix * pieces * length + vector % per_matrix * vector_step;
  }
};

// Writes planes of [slab][vector][bytes of a slab], from a source with any steps. Where it has no
// element, past a piece, the depth or the last vector, they are zero. Planes may be interleaved.
struct Split {
  int32_t count;  // Words of four bytes in one plane.
  Vectors vectors;
  Divisor slab_words;  // Of one vector.
  Divisor slab_vectors;
  Divisor piece_words;
  bool ones;
  bool in_pairs;
  int32_t line_step;  // From one vector of a slab to the next, in words.
  int32_t plane_step;
  uint32_t* planes;
};

// Writes planes of [line][run][whole chunks], where a run is neighbours in a line of the source.
// Runs may overlap: for a layer with few channels, each is a row of one window. Beyond its line a
// run holds the zero point, and beyond its length anything.
struct Unfold {
  int32_t count;  // Chunks in one plane.
  Elements source;
  int32_t elements;
  int32_t line_length;
  Divisor runs;  // In a line.
  Divisor run_chunks;
  int32_t run_step;
  int32_t lead;  // How far before its line the first run starts.
  int32_t zero_point;
  bool splits;  // False leaves int16 as it is, with two chunks for each.
  Chunk* planes;
};

struct alignas(8) Channel {
  int64_t offset;  // Added to the products. With row scales, the sum of the weights instead.
  Multiplier multiplier;
  int32_t zero_point;  // Of the weights.
  float scale;         // In place of the multiplier, for float sums.
};

// A Channel for a rescale that never saturates. Its offset and its rounding are in one addend.
struct alignas(kChunk) FoldedChannel {
  int64_t addend;
  int32_t fraction;
  int32_t shift;  // To the right.
};

// A Channel for float results, whose weights have no zero point.
struct alignas(kChunk) RealChannel {
  int64_t offset;
  float scale;
  float row_bias;
};

// kGeneral is a Channel, kReal a RealChannel, and each of the others a FoldedChannel.
enum class ChannelForm : uint8_t { kGeneral, kBytes, kRectifiedBytes, kInt16, kReal };

// Describes each vector of the weights with one warp.
struct DescribeChannels {
  Vectors weights;
  int32_t padded_count;  // Those past the last vector repeat it.
  Elements bias;
  const int32_t* zero_points;
  const Multiplier* multipliers;  // Null for float sums, which have these scales.
  const float* scales;
  float data_scale;
  bool zero_point_each;
  bool scale_each;
  int32_t data_remainder;
  const float* row_bias;
  ChannelForm form;
  bool in_fours;  // Lays them out as [channel % 4][channel / 4], for threads that take four each.
  void* channels;

  constexpr int64_t blocks() const { return DivideUp(padded_count, kBlockThreads / kWarp); }
};

// The scales and zero points of data that has one for each row.
struct DataRows {
  const ops::RowScale* scales = nullptr;
  Divisor results = 1;  // How many share one.
};

// Results of any type, from sums of 64 bits.
struct SumOutput {
  Elements results;
  OutputCodes codes;
  bool wide_rounding;
  ops::RealRange clamp;  // For float sums.
  const Channel* channels;
  DataRows rows;
  const float* row_bias;
};

struct Int16Output {
  int16_t* results;
  OutputCodes codes;
  const FoldedChannel* channels;
};

struct RealOutput {
  float* results;
  ops::RealRange clamp;
  const RealChannel* channels;
  DataRows rows;
};

// Results of one byte. They are saturated to int8, and the tail does any more.
struct ByteOutput {
  int8_t* results;
  int32_t zero_point;
  const FoldedChannel* channels;
  Tail tail;

  // As after a ReLU: every sum below zero saturates.
  constexpr bool is_rectified() const { return zero_point == INT8_MIN; }
};

using SumCommands = std::variant<Split, Unfold, DescribeChannels>;

}  // namespace octavo::cuda
