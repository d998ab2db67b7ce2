// Weighted sums.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "runtime/ops/walk.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::cuda {

//
// The hardware multiplies signed bytes, so each operand is first written as planes of those:
//
//   int8, int4   code = plane 0
//   uint8        code = plane 0 + 128
//   int16        code = plane 0 * 256 + plane 1 + 128
//
// What is left of the weights, the 128 less their zero point, multiplies one more plane, of ones.
// What is left of the data multiplies the sum of a channel's weights, and joins its bias.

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
// which are a pixel's groups or a channel's taps. Steps are in elements.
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
  constexpr int64_t padded() const { return DivideUp(length, kChunk) * kChunk; }
  constexpr int64_t plane_bytes() const { return padded() * count() * pieces; }
  constexpr int32_t IndexOf(int32_t vector, int32_t piece, int32_t i) const {
    return vector / per_matrix * per_matrix * pieces * length + vector % per_matrix * vector_step +
           piece * piece_step + i * step;
  }
};

// Writes planes of [vector][piece][padded length], with zeros as the padding.
struct Split {
  int32_t count;  // Words of four bytes in one plane.
  Vectors vectors;
  bool ones;
  uint32_t* planes;
};

struct alignas(8) Channel {
  int64_t offset;  // Added to the products.
  Multiplier multiplier;
  int32_t zero_point;  // Of the weights.
  float scale;         // In place of the multiplier, for float sums.
};

// Fills in a Channel for each vector of the weights, with one warp each.
struct DescribeChannels {
  Vectors weights;
  Elements bias;
  const int32_t* zero_points;
  const Multiplier* multipliers;  // Null for float sums, which have these scales.
  const float* scales;
  float data_scale;
  bool zero_point_each;
  bool scale_each;
  int32_t data_remainder;
  Channel* channels;

  constexpr int64_t blocks() const { return DivideUp(weights.count(), kBlockThreads / kWarp); }
};

struct SumOutput {
  Elements results;
  OutputCodes codes;
  bool wide_rounding;
  ops::RealRange clamp;  // For float sums.
  const Channel* channels;
};

// Independent matrix products, one for each group or each matrix of a stack. A row is an output
// pixel, whose window is gathered as it is read.
struct Product {
  struct Planes {
    const int8_t* bytes;
    int64_t step;  // From one plane to the next.
    DataType type;
    int count;
  };

  Planes data;
  Planes weights;
  int32_t data_zero_point;  // Stands for the padding.
  ops::Window window;
  bool transposed;
  int32_t pixel_bytes;
  int32_t tap_bytes;
  int32_t depth;  // The bytes of all taps.

  int32_t problems;
  int32_t rows;
  int32_t columns;
  ops::Walk data_index = ops::Walk();  // By problem, in units of `data_step`.
  ops::Walk weights_index = ops::Walk();
  int32_t data_step;
  int32_t result_step;  // From one problem to the next.
  int32_t result_row;
  SumOutput output;
};

// A block computes a square of kSide results on tensor cores. Unless kGeneral, there is one plane
// on each side, results are bytes, and sums fit 32 bits.
template <int kSide, bool kGeneral>
struct TensorProduct : Product {
  static constexpr int kThreads = 2 * kSide;
  constexpr size_t shared_bytes() const { return 256 * kSide; }
  constexpr int64_t blocks() const {
    return problems * DivideUp(rows, kSide) * DivideUp(columns, kSide);
  }
};

// With dp4a, for products too thin to fill a square.
struct ThinProduct : Product {
  int lanes;  // Threads that share one result: 1, or a warp.
  constexpr int64_t blocks() const {
    return DivideUp(int64_t{problems} * rows * columns * lanes, kBlockThreads);
  }
};

struct Depthwise {
  int32_t count;
  Elements data;
  Elements weights;
  int32_t data_zero_point;
  ops::Convolution shape;
  SumOutput output;
};

// Four channels to a thread: int8 throughout, one output for each input, sums that fit 32 bits.
struct DepthwiseFours : Depthwise {};

using LargeProduct = TensorProduct<128, false>;
using SmallProduct = TensorProduct<64, false>;
using GeneralProduct = TensorProduct<64, true>;

using SumCommands = std::variant<Split, DescribeChannels, LargeProduct, SmallProduct,
                                 GeneralProduct, ThinProduct, Depthwise, DepthwiseFours>;

}  // namespace octavo::cuda
