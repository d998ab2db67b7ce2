// Weighted sums other than on tensor cores, and the preparation of their operands.

#pragma once

#include "kernels/cuda/commands/sums.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Compute(const Split& split, int32_t word) {
  const Vectors& vectors = split.vectors;
  const auto words = static_cast<int32_t>(vectors.padded() / 4);
  const int32_t piece = word / words;
  const int32_t first = word % words * 4;
  const DataType type = vectors.source.type;
  uint32_t low = 0;
  uint32_t high = 0;
  uint32_t ones = 0;
  for (int i = 0; i < 4 && first + i < vectors.length; ++i) {
    const int32_t code = Load(
        vectors.source, vectors.IndexOf(piece / vectors.pieces, piece % vectors.pieces, first + i));
    high |= PlaneByte(type, code, 0) << (8 * i);
    low |= PlaneByte(type, code, 1) << (8 * i);
    ones |= 1U << (8 * i);
  }
  split.planes[word] = high;
  if (PlaneCount(type) == 2) split.planes[split.count + word] = low;
  if (split.ones) split.planes[PlaneCount(type) * split.count + word] = ones;
}

OCTAVO_DEVICE void Run(const DescribeChannels& kernel) {
  const Vectors& weights = kernel.weights;
  const auto vector = static_cast<int32_t>(GlobalIndex() / kWarp);
  if (vector >= weights.count()) return;
  const int32_t zero_point = kernel.zero_points[kernel.zero_point_each ? vector : 0];
  const int32_t depth = kernel.data_remainder == 0 ? 0 : weights.pieces * weights.length;
  int64_t sum = 0;
  for (int32_t i = ThreadIndex() % kWarp; i < depth; i += kWarp) {
    sum += Load(weights.source, weights.IndexOf(vector, i / weights.length, i % weights.length)) -
           zero_point;
  }
  sum = SumOverLanes(sum) * kernel.data_remainder;
  if (ThreadIndex() % kWarp != 0) return;
  constexpr int64_t kLimit = int64_t{1} << 61;  // As in the reference.
  if (kernel.bias.data != nullptr) sum += Clamp(LoadWide(kernel.bias, vector), -kLimit, kLimit);
  const int32_t own = kernel.scale_each ? vector : 0;
  kernel.channels[vector] =
      kernel.multipliers != nullptr
          ? Channel{sum, kernel.multipliers[own], zero_point, 0}
          : Channel{sum, {}, zero_point, kernel.data_scale * kernel.scales[own]};
}

// It stays a call, since the tensor-core kernel would otherwise hold dozens of copies.
OCTAVO_DEVICE_CALL void StoreSum(const SumOutput& output, int32_t channel, int32_t index,
                                 int64_t sum) {
  const Channel own = output.channels[channel];
  sum += own.offset;
  if (output.results.type == DataType::kFloat32) {
    static_cast<float*>(output.results.data)[index] =
        Clamp(static_cast<float>(sum) * own.scale, output.clamp.min, output.clamp.max);
    return;
  }
  Store(output.results, index,
        output.codes.ToCode(output.wide_rounding ? RescaleWide(sum, own.multiplier)
                                                 : RescaleLong(sum, own.multiplier)));
}

// For a sum that fits 32 bits with its offset. Gives the code's one byte.
OCTAVO_DEVICE uint32_t ByteEpilogue(const SumOutput& output, const Channel& channel, int32_t sum) {
  const int32_t value = Rescale(static_cast<int32_t>(sum + channel.offset), channel.multiplier);
  return static_cast<uint32_t>(output.codes.ToCode(value)) & 255;
}

OCTAVO_DEVICE Pixel PixelAt(const ops::Window& window, int32_t index) {
  const int32_t line = index / window.columns.output;
  return {line / window.rows.output, line % window.rows.output, index % window.columns.output};
}

// The input position that a tap reads; not Inside if there is none.
OCTAVO_DEVICE int32_t SourceOf(const ops::WindowAxis& axis, bool transposed, int32_t at,
                               int32_t tap) {
  if (!transposed) return axis.Position(at, tap);
  const int32_t scaled = at + axis.padding - tap * axis.dilation;
  return scaled % axis.stride == 0 ? scaled / axis.stride : -1;
}

// One plane of each side of one problem.
class PlanePair {
 public:
  OCTAVO_DEVICE PlanePair(const Product& product, int32_t problem, int data_plane, int weight_plane)
      : product_(product),
        data_(product.data.bytes + data_plane * product.data.step +
              product.data_index[problem] * product.data_step),
        weights_(product.weights.bytes + weight_plane * product.weights.step +
                 product.weights_index[problem] * product.columns * product.depth),
        padding_(PlaneByte(product.data.type, product.data_zero_point, data_plane) * 0x01010101U) {}

  // Past the depth the weights are zero, so the data there may be anything.
  OCTAVO_DEVICE Chunk Data(Pixel pixel, int32_t at) const {
    const ops::WindowAxis& rows = product_.window.rows;
    const ops::WindowAxis& columns = product_.window.columns;
    const Chunk padding = {{padding_, padding_, padding_, padding_}};
    if (at >= product_.depth) return padding;
    const int32_t tap = at / product_.tap_bytes;
    const int32_t y = SourceOf(rows, product_.transposed, pixel.y, tap / columns.taps);
    const int32_t x = SourceOf(columns, product_.transposed, pixel.x, tap % columns.taps);
    if (!rows.Inside(y) || !columns.Inside(x)) return padding;
    const int32_t source = (pixel.image * rows.input + y) * columns.input + x;
    return *reinterpret_cast<const Chunk*>(data_ + source * product_.pixel_bytes +
                                           at % product_.tap_bytes);
  }

  OCTAVO_DEVICE Chunk Weights(int32_t column, int32_t at) const {
    if (at >= product_.depth || column >= product_.columns) return {};
    return *reinterpret_cast<const Chunk*>(weights_ + column * product_.depth + at);
  }

 private:
  const Product& product_;
  const int8_t* data_;
  const int8_t* weights_;
  uint32_t padding_;
};

// What the product of two planes counts for.
OCTAVO_DEVICE int32_t FactorOf(const Product& product, int data_plane, int weight_plane,
                               int32_t channel) {
  const DataType weights = product.weights.type;
  return PlaneFactor(product.data.type, data_plane) *
         (weight_plane < PlaneCount(weights)
              ? PlaneFactor(weights, weight_plane)
              : PlaneRemainder(weights) - product.output.channels[channel].zero_point);
}

OCTAVO_DEVICE void Run(const ThinProduct& product) {
  const int64_t index = GlobalIndex() / product.lanes;
  if (index >= int64_t{product.problems} * product.rows * product.columns) return;
  const int lane = ThreadIndex() % product.lanes;
  const int32_t column = static_cast<int32_t>(index) % product.columns;
  const int32_t line = static_cast<int32_t>(index) / product.columns;
  const int32_t row = line % product.rows;
  const int32_t problem = line / product.rows;
  const int32_t channel = product.weights_index[problem] * product.columns + column;
  const Pixel pixel = PixelAt(product.window, row);
  int64_t total = 0;
  for (int pass = 0; pass < product.data.count * product.weights.count; ++pass) {
    const int data_plane = pass % product.data.count;
    const int weight_plane = pass / product.data.count;
    const PlanePair planes(product, problem, data_plane, weight_plane);
    int32_t sum = 0;
    for (int32_t at = lane * kChunk; at < product.depth; at += product.lanes * kChunk) {
      const Chunk data = planes.Data(pixel, at);
      const Chunk weights = planes.Weights(column, at);
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) sum = Dot4(data.words[i], weights.words[i], sum);
    }
    total += int64_t{sum} * FactorOf(product, data_plane, weight_plane, channel);
  }
  total = SumOverLanes(total, product.lanes);
  if (lane != 0) return;
  StoreSum(product.output, channel,
           problem * product.result_step + row * product.result_row + column, total);
}

// Calls visit(first element of the input pixel, first of the tap's weights) for each tap inside.
template <typename Visit>
OCTAVO_DEVICE void ForEachTap(const ops::Convolution& shape, Pixel pixel, const Visit& visit) {
  const ops::WindowAxis& rows = shape.window.rows;
  const ops::WindowAxis& columns = shape.window.columns;
  for (int32_t row = 0; row < rows.taps; ++row) {
    const int32_t y = rows.Position(pixel.y, row);
    for (int32_t column = 0; column < columns.taps; ++column) {
      const int32_t x = columns.Position(pixel.x, column);
      if (!rows.Inside(y) || !columns.Inside(x)) continue;
      visit(((pixel.image * rows.input + y) * columns.input + x) * shape.input_channels,
            shape.FilterIndex(0, row, column, 0));
    }
  }
}

OCTAVO_DEVICE void Compute(const Depthwise& kernel, int32_t index) {
  const ops::Convolution& shape = kernel.shape;
  const int32_t channel = index % shape.output_channels;
  const int32_t input = channel / shape.group_outputs();
  const int32_t zero_point = kernel.output.channels[channel].zero_point;
  int64_t sum = 0;
  ForEachTap(shape, PixelAt(shape.window, index / shape.output_channels),
             [&](int32_t pixel, int32_t tap) {
               sum += int64_t{Load(kernel.data, pixel + input) - kernel.data_zero_point} *
                      (Load(kernel.weights, tap + channel) - zero_point);
             });
  StoreSum(kernel.output, channel, index, sum);
}

OCTAVO_DEVICE void Compute(const DepthwiseFours& kernel, int32_t word) {
  const ops::Convolution& shape = kernel.shape;
  const int32_t channel = 4 * word % shape.output_channels;
  int32_t sums[4] = {};
  ForEachTap(shape, PixelAt(shape.window, 4 * word / shape.output_channels),
             [&](int32_t pixel, int32_t tap) {
               const uint32_t data =
                   static_cast<const uint32_t*>(kernel.data.data)[(pixel + channel) / 4];
               const uint32_t weights =
                   static_cast<const uint32_t*>(kernel.weights.data)[(tap + channel) / 4];
               OCTAVO_UNROLL
               for (int i = 0; i < 4; ++i) {
                 sums[i] += (static_cast<int8_t>(data >> (8 * i)) - kernel.data_zero_point) *
                            static_cast<int8_t>(weights >> (8 * i));
               }
             });
  uint32_t codes = 0;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i)
    codes |= ByteEpilogue(kernel.output, kernel.output.channels[channel + i], sums[i]) << (8 * i);
  static_cast<uint32_t*>(kernel.output.results.data)[word] = codes;
}

}  // namespace octavo::cuda
