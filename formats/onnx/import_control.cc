// Branches, and results whose size depends on the data.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

std::vector<TensorId> Branch(NodeReader& node, bool holds) {
  const auto* branch =
      node.Find<std::shared_ptr<StoredGraph>>(holds ? "then_branch" : "else_branch");
  if (branch == nullptr) throw Error("a branch is missing");
  return node.importer().Inline(**branch);
}

// The condition follows from shapes, and its branches often differ in rank. So the model keeps the
// one that the present extents take, and is valid only for extents that take it too.
void TakeBranch(NodeReader& node, const Dim& condition) {
  const bool holds = condition.value() != 0;
  node.Ignore(holds ? "else_branch" : "then_branch");
  const std::vector<TensorId> outputs = Branch(node, holds);
  const Dim is_false = Equal(condition, 0);
  for (size_t i = 0; i < outputs.size(); ++i)
    node.SetOutput(node.Require(outputs[i], holds ? 1 - is_false : is_false), i);
}

// Gives one side's result the other's extents. Two expressions may be equal without our being able
// to show it, so then a run that takes this side checks them.
TensorId ShapeLike(NodeReader& node, TensorId result, TensorId other) {
  const Dims own = node.dims(result);
  const Dims wanted = node.dims(other);
  if (own.values() != wanted.values()) {
    throw Error("its branches give shapes {} and {}; --fix-input can make its condition a constant",
                ToString(wanted, node.graph().axes), ToString(own, node.graph().axes));
  }
  if (own == wanted) return result;
  Dim holds = 1;
  for (int axis = 0; axis < own.rank(); ++axis) holds = Min(holds, Equal(own[axis], wanted[axis]));
  return node.Reshape(node.Require(result, holds), wanted);
}

void TranslateIf(NodeReader& node) {
  const TensorId input = node.Input(0);
  if (node.shape(input).elements() != 1)
    throw Error("its condition has {} values, expected 1", node.shape(input).elements());
  if (node.graph()[input].is_constant())
    return TakeBranch(node, node.Numbers(input, "condition")[0] != 0 ? 1 : 0);
  if (node.graph().symbols.contains(input))
    return TakeBranch(node, node.Values(input, "condition")[0]);

  const TensorId condition = node.Reshape(input, {});
  const std::vector<TensorId> if_true = Branch(node, true);
  const std::vector<TensorId> if_false = Branch(node, false);
  if (if_true.size() != if_false.size()) throw Error("its branches differ in their outputs");
  for (size_t i = 0; i < if_true.size(); ++i) {
    const TensorId yes = node.Rescaled(if_true[i], {});
    const TensorId no = ShapeLike(node, node.Rescaled(if_false[i], {}), yes);
    node.SetOutput(node.Add(ops::kBranch, {condition, yes, no}, {}, node.TemporaryLike(yes)), i);
  }
}

// Adds a node that gives padded indices and their number, and trims the former.
TensorId Find(NodeReader& node, const Operator& op, std::vector<TensorId> inputs,
              Attributes attributes, int axis) {
  const TensorId padded = node.Temporary(DataType::kInt64);
  const TensorId count = node.Temporary(DataType::kInt64);
  node.Append(
      {node.graph()[padded].name, &op, std::move(inputs), {padded, count}, std::move(attributes)});
  return node.Trim(padded, axis, count);
}

void TranslateNonZero(NodeReader& node) {
  node.SetOutput(Find(node, ops::kNonZero, {node.Input(0)}, {}, 1));
}

// The places in a vector that are not zero. A constant's are known, and so is their number.
TensorId FindTrue(NodeReader& node, TensorId flags) {
  if (!node.graph()[flags].is_constant())
    return Value(node, Find(node, ops::kNonZero, {flags}, {}, 1)).Along(0, 1);
  const std::vector<double> values = node.Numbers(flags, "condition");
  std::vector<int64_t> places;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) places.push_back(i);
  }
  if (places.empty()) throw Error("an empty tensor is not supported");
  return node.Int64s({static_cast<int32_t>(places.size())}, places);
}

void TranslateCompress(NodeReader& node) {
  Value x(node, node.Input(0));
  if (!node.Has("axis")) x = x.Along(0, 1);
  const TensorId flags = node.Input(1);
  ThrowIfFailed(ops::CheckRank("condition", node.graph().View(flags), 1));
  const int axis = ResolveAxis(node.Int("axis", 0), node.rank(x));
  node.SetOutput(node.Add(ops::kGather, {x, FindTrue(node, flags)}, {{ops::kAxis, axis}}));
}

void TranslateSuppression(NodeReader& node) {
  const auto number = [&](size_t index, const char* role, double otherwise) {
    const TensorId id = node.OptionalInput(index);
    const std::vector<double> values =
        id == kNoTensor ? std::vector<double>() : node.Numbers(id, role);
    if (values.size() > 1) throw Error("its {} has {} values, expected 1", role, values.size());
    return values.empty() ? otherwise : values[0];
  };
  const double limit = number(2, "max_output_boxes_per_class", 0);
  // With a limit of 0 nothing is kept, and no score passes infinity.
  const double min_score = limit < 1 ? INFINITY : number(4, "score_threshold", -INFINITY);
  node.OptionalInput(4);
  node.SetOutput(Find(
      node, ops::kSuppress, {node.Input(0), node.Input(1)},
      {{ops::kCount, static_cast<int32_t>(limit >= 1 ? std::min<double>(limit, INT32_MAX) : 1)},
       {ops::kMaxOverlap, static_cast<float>(number(3, "iou_threshold", 0))},
       {ops::kMinScore, static_cast<float>(min_score)},
       {ops::kCentred, node.Int("center_point_box", 0) != 0}},
      0));
}

}  // namespace

Translators ControlTranslators() {
  return {{"Compress", TranslateCompress},
          {"If", TranslateIf},
          {"NonMaxSuppression", TranslateSuppression},
          {"NonZero", TranslateNonZero}};
}

}  // namespace octavo::onnx
