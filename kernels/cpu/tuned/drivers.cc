#include "kernels/cpu/tuned/drivers.h"

#include <algorithm>
#include <new>

#include "kernels/cpu/reference/dynamic.h"
#include "kernels/cpu/tuned/float_sums.h"
#include "kernels/cpu/tuned/phases.h"
#include "kernels/cpu/tuned/row_groups.h"
#include "kernels/cpu/tuned/split_words.h"
#include "kernels/cpu/tuned/strategy.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::tuned {
namespace {

// The operands of a node of any of these families.
struct LayerOperands {
  explicit LayerOperands(const NodeView& node)
      : input(node.input(0)),
        filter(node.input(ops::kFilter)),
        bias(node.input(ops::kBias)),
        data_range(node.input(ops::kDataRangeInput)),
        filter_range(node.input(ops::kFilterRangeInput)),
        output(node.output(0)),
        zero_point(node.input(0).zero_point()),
        epilogue(node) {}

  bool constant_bias() const { return !bias.present() || bias.constant != nullptr; }
  bool constant() const {
    return filter.constant != nullptr && constant_bias() && !filter_range.present();
  }
  // The sum of two zero points need not be a code.
  bool fits() const { return !data_range.present() || zero_point == 0; }
  LayerValues ConstantValues() const { return {filter.constant, bias.constant}; }
  LayerValues Values(const Frame& frame) const {
    return {frame.Read<std::byte>(filter), frame.Read<std::byte>(bias),
            reference::ZeroCode(frame, filter_range)};
  }
  GemmPlan::Operands ForRun(const Frame& frame, const std::byte* packed) const {
    return {frame.Read<std::byte>(input),
            zero_point + reference::ZeroCode(frame, data_range),
            packed,
            frame.Write<std::byte>(output),
            frame.scratch,
            &epilogue};
  }

  Operand input;
  Operand filter;
  Operand bias;
  Operand data_range;
  Operand filter_range;
  Operand output;
  int32_t zero_point;
  reference::ScalarEpilogue epilogue;
};

template <typename Plan>
struct LayerCall {
  LayerOperands operands;
  Plan plan;
  const std::byte* packed;  // Null if the weights are packed in each run, after the plan's scratch.
  FloatSums float_sums;

  void Run(const Frame& frame) const {
    std::byte* late = frame.scratch + plan.scratch_bytes();
    if (packed == nullptr) plan.Pack(operands.Values(frame), late);
    plan.Run(frame, operands.ForRun(frame, packed == nullptr ? late : packed));
    float_sums.Convert(frame.Write<std::byte>(operands.output));
  }
};

template <typename Plans = AnyPlan>
bool BindLayer(PrepareContext& context, const Microkernels& kernels, const Layer& layer) {
  if (context.node().input(0).quantization.per_row())
    return BindRowScaledLayer(context, kernels, layer);
  const LayerOperands operands(context.node());
  const LayerRequest request{kernels, layer, operands.ConstantValues(), operands.constant_bias(),
                             operands.constant()};
  const std::optional<FloatSums> float_sums = FloatSums::For(context, layer, request.values);
  return operands.fits() && float_sums &&
         TryStrategies<Plans>(
             context, request, [&]<typename Plan>(const Plan& plan, const std::byte* packed) {
               context.RequestScratch(plan.scratch_bytes() +
                                      (request.pack_now ? 0 : plan.packed_bytes()));
               if (request.pack_now) context.MarkPacked(ops::kFilter);
               context.Bind(LayerCall<Plan>{operands, plan, packed, *float_sums});
             });
}

struct PhasesCall {
  LayerOperands operands;
  std::span<const PackedPlan<GemmPlan>> phases;
  FloatSums float_sums;

  void Run(const Frame& frame) const {
    for (const auto& [plan, packed] : phases) plan.Run(frame, operands.ForRun(frame, packed));
    float_sums.Convert(frame.Write<std::byte>(operands.output));
  }
};

bool BindPhases(PrepareContext& context, const Microkernels& kernels, const Layer& layer) {
  const int count = CountPhases(layer);
  const LayerOperands operands(context.node());
  if (count == 0 || !operands.constant() || !operands.fits() ||
      context.node().input(0).quantization.per_row())
    return false;
  const std::optional<FloatSums> float_sums =
      FloatSums::For(context, layer, operands.ConstantValues());
  if (!float_sums) return false;
  auto* phases = context.Allocate<PackedPlan<GemmPlan>>(count);
  size_t scratch_bytes = 0;
  for (int i = 0; i < count; ++i) {
    const Layer part = PhaseOf(layer, i);
    const LayerRequest request{.kernels = kernels,
                               .layer = part,
                               .values = operands.ConstantValues(),
                               .scalar_epilogue = false,
                               .part = 1 + i};
    const auto take = [&](const GemmPlan& plan, const std::byte* packed) {
      if (phases != nullptr) new (phases + i) PackedPlan<GemmPlan>{plan, packed};
      scratch_bytes = std::max(scratch_bytes, plan.scratch_bytes());
    };
    if (!TryStrategy<GemmPlan>(context, request, take)) return false;
  }
  context.RequestScratch(scratch_bytes);
  context.MarkPacked(ops::kFilter);
  return context.Bind(PhasesCall{
      operands, {phases, phases != nullptr ? static_cast<size_t>(count) : 0}, *float_sums});
}

// Each matrix of the right side is packed when its turn comes, unless there is just one, constant.
struct MatMulCall {
  LayerOperands operands;
  GemmPlan plan;
  const std::byte* packed;
  ops::MatMul shape;
  size_t input_bytes;
  size_t filter_bytes;
  size_t output_bytes;

  const std::byte* Transpose(const std::byte* matrix, std::byte* to) const {
    for (size_t row = 0; row < static_cast<size_t>(shape.left.count); ++row) {
      for (size_t k = 0; k < static_cast<size_t>(shape.depth); ++k) {
        std::copy_n(matrix + (k * shape.left.count + row) * input_bytes, input_bytes,
                    to + (row * shape.depth + k) * input_bytes);
      }
    }
    return to;
  }

  void Run(const Frame& frame) const {
    const auto& [left, right, depth] = shape;
    std::byte* late = frame.scratch + plan.scratch_bytes();
    const size_t results = size_t{1} * left.count * right.count;
    for (int32_t matrix = 0; matrix < left.matrices.size(); ++matrix) {
      if (packed == nullptr &&
          (matrix == 0 || right.matrices[matrix] != right.matrices[matrix - 1])) {
        LayerValues values = operands.Values(frame);
        values.filter += filter_bytes * right.matrices[matrix] * right.count * depth;
        plan.Pack(values, late);
      }
      GemmPlan::Operands run = operands.ForRun(frame, packed == nullptr ? late : packed);
      run.input += input_bytes * left.matrices[matrix] * left.count * depth;
      if (left.depth_step != 1) run.input = Transpose(run.input, late + plan.packed_bytes());
      run.first_output = matrix * results;
      run.output += run.first_output * output_bytes;
      plan.Run(frame, run);
    }
  }
};

}  // namespace

bool PrepareWeightedSum(PrepareContext& context, const Microkernels& kernels) {
  Layer layer = Layer::Of(context.node());
  layer.SetConvolution(ops::ReadConvolution(context.node()));
  if (&context.node().op() == &ops::kFullyConnected && BindSplitWords(context, kernels, layer))
    return true;
  return BindLayer(context, kernels, layer);
}

// Unless it splits into phases, it is a convolution at stride 1, with the filter turned round, of
// the input spread out by the strides.
bool PrepareTransposeConv(PrepareContext& context, const Microkernels& kernels) {
  Layer layer = Layer::Of(context.node());
  layer.SetConvolution(ops::ReadTransposeConv(context.node()));
  if (BindPhases(context, kernels, layer)) return true;
  auto& [rows, columns] = layer.shape.window;
  FilterLayout& filter = layer.filter;
  filter.first = (rows.taps - 1) * filter.row_step + (columns.taps - 1) * filter.column_step;
  filter.row_step *= -1;
  filter.column_step *= -1;
  layer.row_spread = rows.stride;
  layer.column_spread = columns.stride;
  for (ops::WindowAxis* axis : {&rows, &columns}) {
    if (int64_t{axis->input} + axis->span() + axis->padding > INT32_MAX) return false;
    *axis = {
        axis->output, axis->input, axis->taps, 1, axis->dilation, axis->span() - 1 - axis->padding};
  }
  return BindLayer<std::variant<GemmPlan>>(context, kernels,
                                           layer);  // Only it can spread its input.
}

bool PrepareMatMul(PrepareContext& context, const Microkernels& kernels) {
  const NodeView& node = context.node();
  const ops::MatMul shape = ops::ReadMatMul(node);
  const LayerOperands operands(node);
  Layer layer = Layer::Of(node);
  layer.shape = {
      .window = {.rows = {.input = shape.left.count, .output = shape.left.count}, .columns = {}},
      .input_channels = shape.depth,
      .output_channels = shape.right.count};
  layer.filter.output_step = shape.right.step;
  layer.filter.input_step = shape.right.depth_step;
  if (!operands.fits() || layer.filter.type == DataType::kInt4) return false;
  const bool constant =
      operands.constant() && node.input(ops::kFilter).elements() == shape.right.count * shape.depth;
  const auto bytes = [](DataType type) { return static_cast<size_t>(ElementBits(type) / 8); };
  const size_t transposed =
      shape.left.depth_step != 1 ? bytes(layer.input_type) * shape.left.count * shape.depth : 0;
  const LayerRequest request{.kernels = kernels,
                             .layer = layer,
                             .values = operands.ConstantValues(),
                             .pack_now = constant};
  return TryStrategy<GemmPlan>(
      context, request, [&](const GemmPlan& plan, const std::byte* packed) {
        context.RequestScratch(plan.scratch_bytes() + (constant && transposed == 0
                                                           ? 0
                                                           : plan.packed_bytes() + transposed));
        if (constant) context.MarkPacked(ops::kFilter);
        context.Bind(MatMulCall{operands, plan, packed, shape, bytes(layer.input_type),
                                bytes(layer.filter.type), bytes(layer.output_type)});
      });
}

}  // namespace octavo::tuned
