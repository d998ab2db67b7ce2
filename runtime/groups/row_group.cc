#include "runtime/groups/row_group.h"

#include <algorithm>
#include <optional>

#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/normalize.h"
#include "runtime/ops/unary.h"

namespace octavo {
namespace {

class RowGroupFinder {
 public:
  explicit RowGroupFinder(const PrepareContext& context) : context_(context) {}

  RowGroup Find() {
    const NodeView& first = context_.node();
    const TensorView output = first.output(0);
    group_.length =
        output.quantization.per_row() ? ops::RowLayout(output).length : output.shape.last();
    group_.rows = output.elements() / group_.length;
    if (first.input(0).quantization.per_row()) {
      Take(first, &group_.activated);
    } else {
      current_ = first.input(first.input(0).shape == output.shape ? 0 : 1);
      if (current_.type != DataType::kFloat32 || current_.shape != output.shape) return {};
      group_.source = current_;
    }
    TakeAddend();
    TakeActivation();
    TakeGate();
    TakeNorm();
    TakeVector(ops::kMul, group_.gains);
    TakeVector(ops::kAdd, group_.shifts);
    TakeQuantize();
    for (size_t i = 0; i < results_.size(); ++i) {
      const bool stored =
          results_[i].present() &&
          (results_[i].id == current_.id || !context_.DiesWithin(results_[i], group_.nodes - 1));
      if (stored) *slots_[i] = results_[i];
    }
    return group_;
  }

 private:
  // The next node, if it reads the present result and keeps its shape. Where its own result would
  // take the place of that one in `slot`, nothing else may read that.
  std::optional<ModelNode> Next(const Family& family, const Operand* slot = nullptr) const {
    if (group_.nodes > context_.followers()) return {};
    const ModelNode node = context_.follower(group_.nodes);
    const Span<const TensorId> inputs = node.input_ids();
    if (node.op().family != &family || std::count(inputs.begin(), inputs.end(), current_.id) != 1 ||
        node.output(0).shape != current_.shape)
      return {};
    const bool replaces = slot != nullptr && results_[IndexOf(slot)].present();
    if (replaces && !context_.DiesWithin(current_, group_.nodes)) return {};
    return node;
  }

  size_t IndexOf(const Operand* slot) const {
    return std::find(slots_.begin(), slots_.end(), slot) - slots_.begin();
  }

  void Take(const NodeView& node, const Operand* slot) {
    current_ = results_[IndexOf(slot)] = node.output(0);
    ++group_.nodes;
  }

  // The other operand of a binary node, unless the group computes it. It must be whole rows that
  // repeat along the leading axes.
  TensorView OtherRows(const NodeView& node) const {
    const TensorView other = node.input(node.input(0).id == current_.id ? 1 : 0);
    const Shape& shape = current_.shape;
    int axis = 0;
    while (axis + 1 < other.shape.rank() && other.shape[axis] == 1) ++axis;
    const bool repeats = other.shape.last() == shape.last() &&
                         std::equal(other.shape.begin() + axis, other.shape.end(),
                                    shape.end() - (other.shape.rank() - axis));
    return repeats && !IsComputed(other) ? other : TensorView();
  }

  bool IsComputed(const TensorView& tensor) const {
    for (int i = 0; i < group_.nodes; ++i) {
      if (context_.follower(i).output_ids()[0] == tensor.id) return true;
    }
    return false;
  }

  void TakeAddend() {
    const auto node = Next(ops::kBinaryFamily, &group_.activated);
    if (!node || &node->op() != &ops::kAdd) return;
    const TensorView addend = OtherRows(*node);
    if (!addend.present()) return;
    group_.addend = addend;
    group_.addend_rows = addend.elements() / group_.length;
    group_.addend_clamp = ops::ReadClamp(*node);
    Take(*node, &group_.activated);
  }

  void TakeActivation() {
    const auto node = Next(ops::kUnaryFamily, &group_.activated);
    if (!node || node->has(ops::kClamp)) return;
    group_.activation = ops::Float32StepsOf(*node);
    if (group_.activation != float32_steps::Function::kNone) Take(*node, &group_.activated);
  }

  void TakeGate() {
    const auto node = Next(ops::kBinaryFamily, &group_.activated);
    if (!node || &node->op() != &ops::kMul || node->has(ops::kClamp)) return;
    const TensorView gate = OtherRows(*node);
    if (!gate.present() || gate.is_constant() || gate.elements() != current_.elements()) return;
    group_.gate = gate;
    Take(*node, &group_.activated);
  }

  void TakeNorm() {
    const auto node = Next(ops::kLayerNormFamily);
    if (!node || !node->get(kFloat32Steps) || !node->input(ops::kNormGain).is_constant() ||
        !node->input(ops::kNormOffset).is_constant())
      return;
    group_.norm_gains = node->input(ops::kNormGain);
    group_.norm_offsets = node->input(ops::kNormOffset);
    group_.rms = node->get(ops::kRms);
    group_.epsilon = node->get(ops::kEpsilon);
    Take(*node, &group_.normalized);
  }

  void TakeVector(const Operator& op, Operand& operand) {
    const auto node = Next(ops::kBinaryFamily, &group_.scaled);
    if (!node || &node->op() != &op || node->has(ops::kClamp)) return;
    const TensorView vector = OtherRows(*node);
    if (!vector.present() || !vector.is_constant() || vector.elements() != group_.length) return;
    operand = vector;
    Take(*node, &group_.scaled);
  }

  void TakeQuantize() {
    const auto node = Next(ops::kQuantizeFamily);
    if (!node || !node->output(0).quantization.per_row()) return;
    group_.layout = ops::RowLayout(node->output(0));
    if (group_.layout.length == group_.length) Take(*node, &group_.codes);
  }

  const PrepareContext& context_;
  RowGroup group_;
  TensorView current_;
  std::array<Operand*, 4> slots_ = {&group_.activated, &group_.normalized, &group_.scaled,
                                    &group_.codes};
  std::array<TensorView, 4> results_;  // The last for each slot.
};

}  // namespace

RowGroup FindRowGroup(const PrepareContext& context) { return RowGroupFinder(context).Find(); }

}  // namespace octavo
