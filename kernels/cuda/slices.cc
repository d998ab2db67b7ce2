#include "kernels/cuda/slices.h"

#include <algorithm>

#include "runtime/ops/all.h"

namespace octavo::cuda {
namespace {

// Operands of the result's rank line up with its first axis, and others are broadcast along it.
bool BroadcastsConstants(const NodeView& node) {
  const int rank = node.output(0).shape.rank();
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    if (!input.present()) continue;
    const bool lines_up = input.shape.rank() == rank;
    if (input.is_constant() ? lines_up && input.shape[0] != 1 : !lines_up) return false;
  }
  return true;
}

bool HasOnlyDataComputed(const NodeView& node) {
  for (int i = 1; i < node.input_count(); ++i) {
    if (node.input(i).present() && !node.input(i).is_constant()) return false;
  }
  return !node.input(0).is_constant();
}

// For a node whose activations all start with the batch. Other operators are taken to mix them.
bool KeepsSamplesApart(const NodeView& node) {
  const Operator& op = node.op();
  const Family* family = op.family;
  if (op.traits.arithmetic || op.traits.converts) return BroadcastsConstants(node);
  if (family == &ops::kConcatFamily) return node.get(ops::kAxis) != 0 && BroadcastsConstants(node);
  if (!HasOnlyDataComputed(node)) return false;
  if (op.traits.normalizes_rows) return node.input(0).shape.rank() > 1;
  if (family == &ops::kReduceFamily) return std::ranges::count(node.get(ops::kAxes), 0) == 0;
  if (family == &ops::kArgExtremeFamily) return node.get(ops::kAxis) != 0;
  if (family == &ops::kTransposeFamily) return node.get(ops::kPermutation)[0] == 0;
  if (family == &ops::kPadFamily)
    return node.get(ops::kAmounts)[0] == 0 && node.get(ops::kAmounts)[1] == 0;
  return family == &ops::kWeightedSumFamily || family == &ops::kTransposeConvFamily ||
         family == &ops::kPoolFamily || family == &ops::kResizeFamily ||
         family == &ops::kReshapeFamily;
}

bool StartsWith(const TensorView& tensor, int32_t batch) {
  if (!tensor.present() || tensor.is_constant()) return true;
  const QuantizationView& codes = tensor.quantization;
  return tensor.kind == TensorKind::kActivation && tensor.shape.rank() > 0 &&
         tensor.shape[0] == batch && !codes.per_row() && !codes.per_block() &&
         !(codes.per_channel() && codes.axis == 0);
}

}  // namespace

int32_t BatchOf(const Work& work) {
  const Shape first = work.nodes[0]->input(0).shape;
  if (first.rank() == 0) return 1;
  for (const NodeView* node : work.nodes) {
    for (int i = 0; i < node->input_count(); ++i) {
      if (!StartsWith(node->input(i), first[0])) return 1;
    }
    if (node->output_count() != 1 || !StartsWith(node->output(0), first[0]) ||
        !KeepsSamplesApart(*node))
      return 1;
  }
  const auto has_rows = [](const Unit& unit) {
    return std::holds_alternative<RowGroup>(unit.group);
  };
  return std::ranges::any_of(work.units, has_rows) ? 1 : first[0];
}

}  // namespace octavo::cuda
