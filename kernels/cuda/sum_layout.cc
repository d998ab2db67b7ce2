#include "kernels/cuda/sum_layout.h"

#include <utility>

#include "runtime/ops/matmul.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::cuda {
namespace {

constexpr int kTapBits = 31;

int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

// Transposed, a tap is one of an output's only if their terms divide by the stride with equal
// remainders, so each is divided by itself. It reads the input at the sum of the two.
int64_t TapTerm(const ops::WindowAxis& axis, int64_t tap) {
  return -(tap * axis.dilation / axis.stride);
}

std::vector<Reach> TransposedReaches(const ops::WindowAxis& axis, int64_t step, int first_bit) {
  std::vector<Reach> reaches;
  for (int64_t at = 0; at < axis.output; ++at) {
    const int64_t origin = (at + axis.padding) / axis.stride;
    Reach& reach = reaches.emplace_back(Reach{static_cast<uint32_t>(origin * step), 0});
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t position = origin + TapTerm(axis, tap);
      const bool meets = (at + axis.padding - tap * axis.dilation) % axis.stride == 0;
      if (meets && position >= 0 && position < axis.input) reach.taps |= 1U << (first_bit + tap);
    }
  }
  return reaches;
}

ReachAxis AxisOf(const ops::WindowAxis& axis, int64_t step, int first_bit) {
  return {axis.input,
          axis.stride,
          axis.padding,
          axis.span(),
          axis.taps > 1 ? axis.dilation : 1,
          static_cast<uint32_t>(step),
          static_cast<uint32_t>(step * axis.dilation),
          first_bit};
}

// For vectors whose pieces lie one after the other.
Unfold RunsOf(const Vectors& data, int32_t elements) {
  return {.count = 0,
          .source = {},
          .elements = elements,
          .line_length = elements,
          .runs = elements / data.length,
          .run_chunks = static_cast<int32_t>(DivideUp(data.length, kChunk)),
          .run_step = data.length,
          .lead = 0,
          .zero_point = 0,
          .splits = true,
          .planes = nullptr};
}

}  // namespace

SumLayout::SumLayout(const NodeView& node) {
  node.op().family == &ops::kMatMulFamily ? LayOutMatMul(node) : LayOutConvolution(node);
  const TensorView filter = node.input(ops::kFilter);
  const bool is_centred = std::ranges::all_of(filter.quantization.zero_points, [&](int32_t code) {
    return code == PlaneRemainder(filter.type);
  });
  weight_planes = PlaneCount(filter.type) + (is_centred ? 0 : 1);
}

void SumLayout::LayOutMatMul(const NodeView& node) {
  const auto [left, right, depth] = ops::ReadMatMul(node);
  const auto vectors = [&, length = depth](const ops::MatMul::Side& side, int input) {
    return Vectors{.source = {},
                   .matrices = node.input(input).elements() / (side.count * length),
                   .per_matrix = side.count,
                   .vector_step = side.step,
                   .length = length,
                   .step = side.depth_step};
  };
  data = vectors(left, 0);
  weights = vectors(right, 1);
  if (data.step == 1) runs = RunsOf(data, node.input(0).elements());
  window.rows.input = window.rows.output = rows = left.count;
  problems = left.matrices.size();
  columns = result_row = right.count;
  data_index = left.matrices;
  weights_index = right.matrices;
  data_step = left.count * data.piece_bytes();
  result_step = left.count * right.count;
}

void SumLayout::LayOutConvolution(const NodeView& node) {
  const TensorView input = node.input(0);
  transposed = node.op().family == &ops::kTransposeConvFamily;
  const ops::Convolution shape =
      transposed ? ops::ReadTransposeConv(node) : ops::ReadConvolution(node);
  const int32_t inputs = shape.group_inputs();
  data = {.source = {},
          .per_matrix = input.elements() / shape.input_channels,
          .vector_step = shape.input_channels,
          .pieces = shape.groups,
          .piece_step = inputs,
          .length = inputs};
  weights = {.source = {},
             .per_matrix = shape.output_channels,
             .vector_step = shape.output_step,
             .pieces = shape.taps(),
             .piece_step = shape.tap_step,
             .length = inputs};
  runs = RunsOf(data, input.elements());
  window = shape.window;
  if (transposed) {
    for (ops::WindowAxis* axis : {&window.rows, &window.columns})
      std::swap(axis->input, axis->output);
  }
  problems = shape.groups;
  rows = node.output(0).elements() / shape.output_channels;
  columns = result_step = shape.group_outputs();
  data_index.AddOuter(shape.groups, 1);
  weights_index = data_index;
  data_step = data.piece_bytes();
  result_row = shape.output_channels;
  // With row scales each image has a zero point of its own, which Unfold could not pad with.
  if (!transposed && shape.groups == 1 && &node.op() != &ops::kDepthwiseConv &&
      !input.quantization.per_row())
    UnfoldColumns();
}

// A tap of three channels would fill only three bytes of its chunk. So each row of a window becomes
// one pixel of a wider image, and a 7 by 7 stem is 224 bytes deep in place of 784.
void SumLayout::UnfoldColumns() {
  if (window.columns.input == 1 && window.columns.output == 1 && window.columns.taps == 1 &&
      window.columns.padding == 0 && window.rows.taps > 1)
    std::swap(window.rows, window.columns);
  const ops::WindowAxis along = window.columns;
  const int32_t channels = data.length;
  const int64_t lines = data.per_matrix / along.input;
  const int64_t length = int64_t{along.taps} * channels;
  const int64_t padded_line =
      (int64_t{along.output} * along.stride + along.padding + along.taps) * channels + kChunk;
  if (along.taps == 1 || along.dilation != 1 || channels >= kChunk || padded_line > INT32_MAX ||
      lines * along.output > INT32_MAX / RoundUp(length, kChunk))
    return;
  data.per_matrix = static_cast<int32_t>(lines * along.output);
  data.length = weights.length = weights.piece_step = static_cast<int32_t>(length);
  weights.pieces = window.rows.taps;
  runs->line_length = along.input * channels;
  runs->runs = along.output;
  runs->run_chunks = static_cast<int32_t>(DivideUp(length, kChunk));
  runs->run_step = along.stride * channels;
  runs->lead = along.padding * channels;
  window.columns = {.input = along.output, .output = along.output};
}

int64_t SumLayout::padded_channels() const {
  return weights.count() - columns + RoundUp(columns, kMaxTileColumns);
}

int64_t SumLayout::padded_depth() const { return RoundUp(weights.vector_bytes(), kMaxTileDepth); }

bool SumLayout::IsAddressable() const {
  return weights.vector_bytes() <= INT32_MAX / (128 * 128) && data_plane_bytes() <= INT32_MAX &&
         padded_channels() * padded_depth() <= INT32_MAX >> (weight_planes - 1);
}

bool SumLayout::IsPointwise() const {
  return window.rows.is_identity() && window.columns.is_identity();
}

bool SumLayout::HasReaches() const {
  return window.rows.taps + window.columns.taps <= kTapBits &&
         std::max(window.rows.span(), window.columns.span()) < INT32_MAX / 2;
}

Gathering SumLayout::MakeGathering() const {
  const auto chunks = static_cast<int32_t>(weights.vector_bytes() / kChunk);
  if (IsPointwise()) return {Gathering::Form::kPointwise, chunks};
  if (transposed) return {Gathering::Form::kTables, chunks};
  return {Gathering::Form::kWindow,
          chunks,
          AxisOf(window.rows, window.columns.input * pixel_chunks(), 0),
          AxisOf(window.columns, pixel_chunks(), window.rows.taps),
          static_cast<int32_t>(data.piece_bytes() / kChunk),
          window.columns.taps};
}

std::vector<Product::Origin> SumLayout::Origins() const {
  std::vector<Product::Origin> origins;
  for (int32_t i = 0; problems > 1 && i < problems; ++i)
    origins.push_back(
        {static_cast<int32_t>(data_index[i] * data_step), weights_index[i] * columns});
  return origins;
}

std::vector<Reach> SumLayout::RowReaches() const {
  return TransposedReaches(window.rows, window.columns.input * pixel_chunks(), 0);
}

std::vector<Reach> SumLayout::ColumnReaches() const {
  return TransposedReaches(window.columns, pixel_chunks(), window.rows.taps);
}

std::vector<Reach> SumLayout::ChunkReaches() const {
  std::vector<Reach> reaches;
  for (int32_t row = 0; row < window.rows.taps; ++row) {
    for (int32_t column = 0; column < window.columns.taps; ++column) {
      const int64_t pixel =
          TapTerm(window.rows, row) * window.columns.input + TapTerm(window.columns, column);
      for (int64_t at = 0; at < data.piece_bytes() / kChunk; ++at) {
        reaches.push_back({static_cast<uint32_t>(pixel * pixel_chunks() + at),
                           1U << row | 1U << (window.rows.taps + column)});
      }
    }
  }
  return reaches;
}

}  // namespace octavo::cuda
