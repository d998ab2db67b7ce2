// Convolutions and matrix products, which take nearly all of the time of training.

#include <Eigen/Core>

#include <algorithm>

#include "quantizer/gradients/gradients.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::training {
namespace {

using MatrixMap = Eigen::Map<Eigen::MatrixXf, 0, Eigen::OuterStride<>>;
using ConstMatrixMap = Eigen::Map<const Eigen::MatrixXf, 0, Eigen::OuterStride<>>;
using VectorMap = Eigen::Map<Eigen::ArrayXf>;
using ConstVectorMap = Eigen::Map<const Eigen::ArrayXf>;

// Enough for a fast product, and few enough that their windows stay in the cache.
constexpr int32_t kPixelsAtOnce = 128;

int32_t PixelCount(const ops::Convolution& shape) {
  return shape.batch * shape.window.rows.output * shape.window.columns.output;
}

// Calls visit(tap, pixel) for each pixel of the window's input that one of its outputs reads.
template <typename Visit>
void ForEachTap(const ops::Convolution& shape, int32_t pixel, const Visit& visit) {
  const auto& [rows, columns] = shape.window;
  const int32_t line = pixel / columns.output;
  for (int32_t row = 0; row < rows.taps; ++row) {
    const int32_t y = rows.Position(line % rows.output, row);
    for (int32_t column = 0; rows.Inside(y) && column < columns.taps; ++column) {
      const int32_t x = columns.Position(pixel % columns.output, column);
      if (columns.Inside(x))
        visit(row * columns.taps + column,
              (line / rows.output * rows.input + y) * columns.input + x);
    }
  }
}

void AddBiasGradient(const Backward& backward) {
  const std::span<float> bias = backward.gradient(ops::kBias);
  for (size_t first = 0; !bias.empty() && first < backward.incoming.size(); first += bias.size()) {
    VectorMap(bias.data(), std::ssize(bias)) +=
        ConstVectorMap(&backward.incoming[first], std::ssize(bias));
  }
}

void AddDepthwise(const Backward& backward, const ops::Convolution& shape) {
  const std::span<float> to_input = backward.gradient(0);
  const std::span<float> to_filter = backward.gradient(ops::kFilter);
  const int32_t inputs = shape.input_channels;
  const int32_t outputs = shape.output_channels;
  const int32_t multiplier = shape.group_outputs();
  for (int32_t pixel = 0; pixel < PixelCount(shape); ++pixel) {
    const ConstVectorMap g(&backward.incoming[pixel * outputs], outputs);
    ForEachTap(shape, pixel, [&](int32_t tap, int32_t from) {
      const ConstVectorMap x(&backward.input(0)[from * inputs], inputs);
      const ConstVectorMap w(&backward.input(ops::kFilter)[tap * outputs], outputs);
      if (multiplier == 1) {
        if (!to_input.empty()) VectorMap(&to_input[from * inputs], inputs) += g * w;
        if (!to_filter.empty()) VectorMap(&to_filter[tap * outputs], outputs) += g * x;
        return;
      }
      for (int32_t c = 0; c < outputs; ++c) {
        if (!to_input.empty()) to_input[from * inputs + c / multiplier] += g[c] * w[c];
        if (!to_filter.empty()) to_filter[tap * outputs + c] += g[c] * x[c / multiplier];
      }
    });
  }
}

// With each pixel's window as a column, both gradients are matrix products.
void AddGroup(const Backward& backward, const ops::Convolution& shape, int32_t group) {
  const std::span<float> to_input = backward.gradient(0);
  const std::span<float> to_filter = backward.gradient(ops::kFilter);
  const int32_t inputs = shape.group_inputs();
  const int32_t outputs = shape.group_outputs();
  const int32_t depth = shape.depth();
  const int32_t own_filter = group * outputs * depth;
  const ConstMatrixMap filter(&backward.input(ops::kFilter)[own_filter], depth, outputs, depth);
  Eigen::MatrixXf windows;
  for (int32_t first = 0; first < PixelCount(shape); first += kPixelsAtOnce) {
    const int32_t count = std::min(kPixelsAtOnce, PixelCount(shape) - first);
    const ConstMatrixMap g(&backward.incoming[first * shape.output_channels + group * outputs],
                           outputs, count, shape.output_channels);
    const auto for_each_run = [&](const auto& visit) {
      for (int32_t i = 0; i < count; ++i) {
        ForEachTap(shape, first + i, [&](int32_t tap, int32_t from) {
          visit(VectorMap(&windows(tap * inputs, i), inputs),
                from * shape.input_channels + group * inputs);
        });
      }
    };
    if (!to_filter.empty()) {
      windows.setZero(depth, count);
      for_each_run(
          [&](VectorMap run, int32_t at) { run = ConstVectorMap(&backward.input(0)[at], inputs); });
      MatrixMap(&to_filter[own_filter], depth, outputs, depth).noalias() += windows * g.transpose();
    }
    if (!to_input.empty()) {
      windows.noalias() = filter * g;
      for_each_run(
          [&](const VectorMap& run, int32_t at) { VectorMap(&to_input[at], inputs) += run; });
    }
  }
}

// The gradient of one matrix of a product. `g` has a row for each of its vectors.
void AddMatMulSide(const Backward& backward, const ops::MatMul& product, size_t side, int32_t index,
                   const Eigen::MatrixXf& g) {
  if (backward.gradient(side).empty()) return;
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  const ops::MatMul::Side& own = side == 0 ? product.left : product.right;
  const ops::MatMul::Side& other = side == 0 ? product.right : product.left;
  const Eigen::MatrixXf values = Eigen::Map<const Eigen::MatrixXf, 0, Strides>(
      &backward.input(1 - side)[other.matrices[index] * other.count * product.depth], product.depth,
      other.count, Strides(other.step, other.depth_step));
  const Eigen::MatrixXf result = values * g.transpose();
  Eigen::Map<Eigen::MatrixXf, 0, Strides>(
      &backward.gradient(side)[own.matrices[index] * own.count * product.depth], product.depth,
      own.count, Strides(own.step, own.depth_step)) += result;
}

}  // namespace

void WeightedSumGradient(const Backward& backward) {
  const ops::Convolution shape = ops::ReadConvolution(backward.view());
  AddBiasGradient(backward);
  if (backward.node.op == &ops::kDepthwiseConv) return AddDepthwise(backward, shape);
  for (int32_t group = 0; group < shape.groups; ++group) AddGroup(backward, shape, group);
}

// Here the window's outputs are the node's input pixels.
void TransposeConvGradient(const Backward& backward) {
  const ops::Convolution shape = ops::ReadTransposeConv(backward.view());
  const std::span<float> to_input = backward.gradient(0);
  const std::span<float> to_filter = backward.gradient(ops::kFilter);
  const int32_t inputs = shape.group_inputs();
  AddBiasGradient(backward);
  for (int32_t pixel = 0; pixel < PixelCount(shape); ++pixel) {
    ForEachTap(shape, pixel, [&](int32_t tap, int32_t to) {
      for (int32_t c = 0; c < shape.output_channels; ++c) {
        const float g = backward.incoming[to * shape.output_channels + c];
        const int32_t x = pixel * shape.input_channels + c / shape.group_outputs() * inputs;
        const int32_t w = c * shape.output_step + tap * shape.tap_step;
        if (!to_input.empty())
          VectorMap(&to_input[x], inputs) +=
              g * ConstVectorMap(&backward.input(ops::kFilter)[w], inputs);
        if (!to_filter.empty())
          VectorMap(&to_filter[w], inputs) += g * ConstVectorMap(&backward.input(0)[x], inputs);
      }
    });
  }
}

void MatMulGradient(const Backward& backward) {
  const ops::MatMul product = ops::ReadMatMul(backward.view());
  const int32_t rows = product.left.count;
  const int32_t columns = product.right.count;
  for (int32_t i = 0; i < std::ssize(backward.incoming) / rows / columns; ++i) {
    const ConstMatrixMap g(&backward.incoming[i * rows * columns], columns, rows, columns);
    AddMatMulSide(backward, product, 0, i, g.transpose());
    AddMatMulSide(backward, product, 1, i, g);
  }
}

}  // namespace octavo::training
