#include "quantizer/verify/origins.h"

#include <algorithm>
#include <map>

#include "runtime/ops/all.h"

namespace octavo {
namespace {

using Origins = std::vector<Origin>;

class Tracer {
 public:
  explicit Tracer(const Model& model) : model_(model) {}

  const Origins& Of(const TensorView& tensor) {
    constexpr int kMaxDepth = 64;
    if (known_.contains(tensor.id)) return known_[tensor.id];
    Origins origins = {Origin::kOther};
    if (tensor.kind == TensorKind::kActivation && model_.placement(tensor.id).first_use >= 0 &&
        depth_ < kMaxDepth) {
      ++depth_;
      origins = Trace(model_.node(model_.placement(tensor.id).first_use), tensor);
      --depth_;
    }
    if (std::ranges::count(origins, origins[0]) == std::ssize(origins)) origins = {origins[0]};
    return known_[tensor.id] = std::move(origins);
  }

 private:
  Origin Whole(const TensorView& tensor) {
    return Of(tensor).size() == 1 ? Of(tensor)[0] : Origin::kOther;
  }

  Origins Join(const ModelNode& node) {
    const int32_t outer = ops::AxisSplit(node.output(0).shape, node.get(ops::kAxis)).outer;
    Origins joined;
    for (int32_t row = 0; row < outer; ++row) {
      for (int i = 0; i < node.input_count(); ++i) {
        const Origins& part = Of(node.input(i));
        const int32_t length = node.input(i).elements() / outer;
        for (int32_t k = 0; k < length; ++k)
          joined.push_back(part[part.size() == 1 ? 0 : row * length + k]);
      }
    }
    return joined;
  }

  Origins Trace(const ModelNode& node, const TensorView& tensor) {
    const Operator& op = node.op();
    if (&op == &ops::kConcat) return Join(node);
    if (&op == &ops::kReshape || &op == &ops::kCast || &op == &ops::kFakeQuant ||
        op.traits.converts)
      return Of(node.input(0));
    if (!op.traits.moves_data) return {Classify(node, tensor)};
    const Origins& from = Of(node.input(0));
    if (from.size() == 1) return from;
    Origins moved;
    ops::ReadWalk(node).ForEach([&](int32_t i) { moved.push_back(from[i]); });
    return moved;
  }

  Origin Classify(const ModelNode& node, const TensorView& tensor) {
    const Operator& op = node.op();
    if (tensor.type != DataType::kFloat32 && !tensor.is_quantized()) return Origin::kChoice;
    if (&op == &ops::kSoftmax || &op == &ops::kDynamicSoftmax) return Origin::kSoftmax;
    if (&op == &ops::kLogSoftmax) return Origin::kLogSoftmax;
    if (&op == &ops::kLogistic) return Origin::kLogistic;
    if (op.family == &ops::kRecurrentFamily) return Origin::kRecurrent;
    if (op.family->macs != nullptr)
      return node.has(ops::kClamp) ? Origin::kFeatures : Origin::kLayer;
    if (&op == &ops::kSelect || &op == &ops::kAdd) {  // A mask, a bias or a residual.
      for (int i = 0; i < node.input_count(); ++i) {
        if (Whole(node.input(i)) == Origin::kLayer) return Origin::kLayer;
      }
      return Origin::kOther;
    }
    const bool blends = &op == &ops::kMean || op.rule.output == OutputRange::kSameAsInputs;
    const Origin before = blends ? Whole(node.input(0)) : Origin::kOther;
    if (before != Origin::kOther) return before;
    return blends || op.traits.normalizes_rows || &op == &ops::kTanh || &op == &ops::kDiv
               ? Origin::kFeatures
               : Origin::kOther;
  }

  const Model& model_;
  std::map<TensorId, Origins> known_;
  int depth_ = 0;
};

}  // namespace

std::vector<Origin> FindOrigins(const Model& model, TensorId output) {
  return Tracer(model).Of(model.tensor(output));
}

Axis FindChannels(const Model& model, TensorId output) {
  TensorView tensor = model.tensor(output);
  while (tensor.kind == TensorKind::kActivation && model.placement(tensor.id).first_use >= 0) {
    const ModelNode node = model.node(model.placement(tensor.id).first_use);
    const Traits& traits = node.op().traits;
    if (&node.op() == &ops::kTranspose) {
      const auto order = node.get(ops::kPermutation);
      const int rank = tensor.shape.rank();
      const auto axis = static_cast<int>(std::ranges::find(order, rank - 1) - order.begin());
      return {static_cast<size_t>(tensor.shape[axis]),
              static_cast<size_t>(tensor.shape.elements(axis + 1, rank))};
    }
    if (!(traits.elementwise || traits.converts || traits.rearranges) ||
        node.input(0).elements() != tensor.elements())
      break;
    tensor = node.input(0);
  }
  return {static_cast<size_t>(tensor.shape.rank() == 0 ? 1 : tensor.shape.last())};
}

}  // namespace octavo
