// Chooses the kernels for a weighted sum, and lays out its operands for them.

#include <algorithm>
#include <utility>

#include "kernels/cuda/program.h"
#include "kernels/cuda/translate.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::cuda {
namespace {

// The product of two planes this deep still fits 32 bits.
constexpr int64_t kMaxDepth = INT32_MAX / (128 * 128);

// A node's sizes, without any addresses yet.
struct Layout {
  Vectors data;
  Vectors weights;
  Product product = {};
};

Layout LayOutMatMul(const NodeView& node) {
  const auto [left, right, depth] = ops::ReadMatMul(node);
  const auto vectors = [&, length = depth](const ops::MatMul::Side& side, int input) {
    return Vectors{.source = {},
                   .matrices = node.input(input).elements() / (side.count * length),
                   .per_matrix = side.count,
                   .vector_step = side.step,
                   .length = length,
                   .step = side.depth_step};
  };
  Layout layout{vectors(left, 0), vectors(right, 1)};
  Product& product = layout.product;
  product.window.rows.input = product.window.rows.output = product.rows = left.count;
  product.problems = left.matrices.size();
  product.columns = product.result_row = right.count;
  product.data_index = left.matrices;
  product.weights_index = right.matrices;
  product.data_step = static_cast<int32_t>(left.count * layout.data.padded());
  product.result_step = left.count * right.count;
  return layout;
}

Layout LayOut(const NodeView& node) {
  if (node.op().family == &ops::kMatMulFamily) return LayOutMatMul(node);
  const bool transposed = node.op().family == &ops::kTransposeConvFamily;
  const ops::Convolution shape =
      transposed ? ops::ReadTransposeConv(node) : ops::ReadConvolution(node);
  const int32_t inputs = shape.group_inputs();
  Layout layout{{.source = {},
                 .per_matrix = node.input(0).elements() / shape.input_channels,
                 .vector_step = shape.input_channels,
                 .pieces = shape.groups,
                 .piece_step = inputs,
                 .length = inputs},
                {.source = {},
                 .per_matrix = shape.output_channels,
                 .vector_step = shape.output_step,
                 .pieces = shape.taps(),
                 .piece_step = shape.tap_step,
                 .length = inputs}};
  Product& product = layout.product;
  product.window = shape.window;
  product.transposed = transposed;
  if (transposed) {
    for (ops::WindowAxis* axis : {&product.window.rows, &product.window.columns})
      std::swap(axis->input, axis->output);
  }
  product.problems = shape.groups;
  product.rows = node.output(0).elements() / shape.output_channels;
  product.columns = product.result_step = shape.group_outputs();
  product.data_index.AddOuter(shape.groups, 1);
  product.weights_index = product.data_index;
  product.data_step = static_cast<int32_t>(layout.data.padded());
  product.result_row = shape.output_channels;
  return layout;
}

// Whether the weights are all that their planes hold, with nothing left over.
bool IsCentred(const TensorView& weights) {
  return std::ranges::all_of(weights.quantization.zero_points,
                             [&](int32_t code) { return code == PlaneRemainder(weights.type); });
}

// Bytes in and out, and sums that fit 32 bits whatever the data.
bool IsNarrow(const NodeView& node, const Vectors& weights) {
  const TensorView bias = node.input(node.op().rule.bias);
  if (ElementBits(node.input(0).type) != 8 || ElementBits(node.output(0).type) != 8 ||
      !IsCentred(node.input(ops::kFilter)) || (bias.present() && !bias.is_constant())) {
    return false;
  }
  const int64_t room = INT32_MAX - int64_t{weights.pieces} * weights.length * 255 * 128;
  const std::span values(bias.values<int32_t>(), bias.data.size() / sizeof(int32_t));
  return room >= 0 &&
         std::ranges::all_of(values, [&](int64_t x) { return x <= room && x >= -room; });
}

SumOutput DescribeOutput(const NodeView& node, const Vectors& weights, int32_t data_remainder,
                         Assembler& assembler) {
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(node.op().rule.bias);
  const auto pairs = node.get(ops::kMultipliers);
  const bool float_sums = ops::HasFloatSums(node);
  auto* channels = static_cast<Channel*>(assembler.Reserve(sizeof(Channel) * weights.count()));
  assembler.Add(
      DescribeChannels{
          weights, assembler[bias], assembler.Upload(filter.quantization.zero_points),
          float_sums ? nullptr : reinterpret_cast<const Multiplier*>(assembler.Upload(pairs)),
          float_sums ? assembler.Upload(filter.quantization.scales) : nullptr,
          float_sums ? node.input(0).quantization.scale() : 0,
          filter.quantization.zero_points.size() > 1, filter.quantization.per_channel(),
          data_remainder, channels},
      /*once=*/filter.is_constant() && (!bias.present() || bias.is_constant()));
  return {assembler[node.output(0)], ops::ReadOutputCodes(node), node.get(ops::kWideRounding),
          ops::ReadClamp(node), channels};
}

void TranslateDepthwise(const NodeView& node, Vectors weights, Assembler& assembler) {
  const TensorView input = node.input(0);
  const ops::Convolution shape = ops::ReadConvolution(node);
  weights.source = assembler[node.input(ops::kFilter)];
  Depthwise kernel{node.output(0).elements(),
                   assembler[input],
                   weights.source,
                   input.zero_point(),
                   shape,
                   DescribeOutput(node, weights, 0, assembler)};
  if (IsNarrow(node, weights) && weights.source.type == DataType::kInt8 &&
      shape.group_outputs() == 1 && shape.output_channels % 4 == 0) {
    kernel.count /= 4;
    return assembler.Add(DepthwiseFours{kernel});
  }
  assembler.Add(kernel);
}

// int8 that is already laid out as its plane would be is read where it lies.
bool IsPlane(const Vectors& vectors) {
  return vectors.source.type == DataType::kInt8 && vectors.step == 1 &&
         vectors.length % kChunk == 0;
}

Product::Planes SplitIntoPlanes(const Vectors& vectors, bool ones, bool constant, bool in_scratch,
                                Assembler& assembler) {
  const int count = PlaneCount(vectors.source.type) + (ones ? 1 : 0);
  const auto bytes = static_cast<size_t>(count * vectors.plane_bytes());
  void* planes = in_scratch ? assembler.Scratch(bytes) : assembler.Reserve(bytes);
  assembler.Add(Split{static_cast<int32_t>(vectors.plane_bytes() / 4), vectors, ones,
                      static_cast<uint32_t*>(planes)},
                constant);
  return {static_cast<const int8_t*>(planes), vectors.plane_bytes(), vectors.source.type, count};
}

void ChooseKernel(const Product& product, bool narrow, Assembler& assembler) {
  if (product.rows <= 4 || product.columns <= 4) {
    return assembler.Add(ThinProduct{product, product.depth >= kWarp * kChunk / 2 ? kWarp : 1});
  }
  if (!narrow) return assembler.Add(GeneralProduct{product});
  // Large squares load half as much for each product, but there must be about one for each
  // multiprocessor. The threshold is a guess: it has not been measured.
  const LargeProduct large{product};
  if (product.columns > 64 && large.blocks() >= 128) return assembler.Add(large);
  assembler.Add(SmallProduct{product});
}

bool SupportsSum(const NodeView& node) {
  if (!IsCodeType(node.input(0).type) ||
      !(IsCodeType(node.output(0).type) || ops::HasFloatSums(node)))
    return false;
  if (&node.op() == &ops::kDepthwiseConv) return true;
  const auto [data, weights, product] = LayOut(node);
  return weights.padded() * weights.pieces <= kMaxDepth && data.plane_bytes() <= INT32_MAX &&
         weights.plane_bytes() <= INT32_MAX;
}

void TranslateSum(const NodeView& node, Assembler& assembler) {
  auto [data, weights, product] = LayOut(node);
  if (&node.op() == &ops::kDepthwiseConv) return TranslateDepthwise(node, weights, assembler);
  const TensorView input = node.input(0);
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(node.op().rule.bias);
  const bool fixed = filter.is_constant() && (!bias.present() || bias.is_constant());
  data.source = assembler[input];
  weights.source = fixed ? assembler.ForSetUp(filter) : assembler[filter];
  product.data =
      IsPlane(data)
          ? Product::Planes{static_cast<const int8_t*>(data.source.data), 0, input.type, 1}
          : SplitIntoPlanes(data, false, false, /*in_scratch=*/true, assembler);
  product.weights = SplitIntoPlanes(weights, !IsCentred(filter), filter.is_constant(),
                                    /*in_scratch=*/false, assembler);
  product.data_zero_point = input.zero_point();
  product.tap_bytes = static_cast<int32_t>(data.padded());
  product.pixel_bytes = product.tap_bytes * data.pieces;
  product.depth = product.tap_bytes * weights.pieces;
  product.output =
      DescribeOutput(node, weights, PlaneRemainder(input.type) - input.zero_point(), assembler);
  ChooseKernel(product, IsNarrow(node, weights), assembler);
}

constexpr Translator kTranslators[] = {{&ops::kWeightedSumFamily, SupportsSum, TranslateSum},
                                       {&ops::kTransposeConvFamily, SupportsSum, TranslateSum},
                                       {&ops::kMatMulFamily, SupportsSum, TranslateSum}};

}  // namespace

std::span<const Translator> SumTranslators() { return kTranslators; }

}  // namespace octavo::cuda
