// Reductions, and searches and running sums along an axis.

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

struct ReductionSettings {
  explicit ReductionSettings(NodeReader& node)
      : input(node.Input(0)),
        axes(ResolveAxes(node.IntListOrInput("axes", 1), node.rank(input))),
        keep(node.Int("keepdims", 1) != 0) {
    if (node.is_empty(input)) throw Error("an empty tensor is not supported");
    if (node.Int("noop_with_empty_axes", 0) == 0 && axes.empty())
      axes = AxesBetween(0, node.rank(input));
  }

  TensorId input;
  Ints axes;
  bool keep;
};

void TranslateReduction(NodeReader& node, const Operator& op, const Operator* before = nullptr,
                        const Operator* after = nullptr) {
  const auto [input, axes, keep] = ReductionSettings(node);
  const TensorId reduced =
      Reduce(node, op, before != nullptr ? node.Add(*before, {input}) : input, axes, keep);
  node.SetOutput(after != nullptr ? node.Add(*after, {reduced}) : reduced);
}

// Around the maximum, so that no exponential overflows. That is kept finite for rows of -infinity.
void TranslateLogSumExp(NodeReader& node) {
  const auto [input, axes, keep] = ReductionSettings(node);
  const TensorId peak = node.Add(ops::kClip, {Reduce(node, ops::kReduceMax, input, axes)},
                                 {{ops::kClamp, Floats{-3e38F, 3e38F}}});
  const TensorId terms = node.Add(ops::kExp, {node.Add(ops::kSub, {input, peak})});
  const TensorId logarithm = node.Add(ops::kLog, {Reduce(node, ops::kSum, terms, axes, keep)});
  node.SetOutput(node.Add(ops::kAdd, {logarithm, node.Reshape(peak, node.dims(logarithm))}));
}

template <const Operator& kOp>
void TranslateArgExtreme(NodeReader& node) {
  TensorId input = node.Input(0);
  const Dims shape = node.dims(input);
  const int axis = ResolveAxis(node.Int("axis", 0), shape.rank());
  const bool last = node.Int("select_last_index", 0) != 0;
  if (last) input = node.Slice(input, RangesAlong(shape.rank(), axis, -1, INT32_MIN, -1));
  TensorId index = node.Add(kOp, {input}, {{ops::kAxis, axis}}, node.Temporary(DataType::kInt64));
  if (last)
    index = node.Add(ops::kSub, {node.Extents(DataType::kInt64, {}, {shape[axis] - 1}), index});
  node.SetOutput(
      node.Int("keepdims", 1) != 0 ? node.Reshape(index, WithAxis(node.dims(index), axis)) : index);
}

void TranslateTopK(NodeReader& node) {
  node.Ignore("sorted");  // Ours always are.
  const TensorId k = node.Has("k") ? kNoTensor : node.Input(1);
  const bool counted =
      k != kNoTensor && !node.graph()[k].is_constant() && !node.graph().symbols.contains(k);
  const int axis = node.Int("axis", -1);
  const bool smallest = node.Int("largest", 1) == 0;
  TensorId input = node.MoveAxis(node.Input(0), axis, -1);
  if (smallest && node.type(input) != DataType::kFloat32) {
    throw Error("largest 0 is not supported for {}", Name(node.type(input)));
  }
  if (smallest) input = node.Add(ops::kNeg, {input});
  const Dims count = counted ? Dims{node.dims(input).last()} : node.DimsOrInput("k", 1);
  TensorId values = node.TemporaryLike(input);
  TensorId indices = node.Temporary(DataType::kInt32);
  node.Append(
      {node.graph()[values].name, &ops::kTopK, {input}, {values, indices}, {{ops::kCount, count}}});
  if (counted) {
    values = node.Trim(values, node.rank(input) - 1, k);
    indices = node.Trim(indices, node.rank(input) - 1, k);
  }
  node.SetOutput(node.MoveAxis(smallest ? node.Add(ops::kNeg, {values}) : values, -1, axis));
  node.SetOutput(node.MoveAxis(node.Cast(indices, DataType::kInt64), -1, axis), 1);
}

void TranslateCumSum(NodeReader& node) {
  const TensorId x = node.Input(0);
  const int32_t axis = node.Integer(node.Input(1), "axis");
  node.SetOutput(node.Add(ops::kCumulativeSum, {x},
                          {{ops::kAxis, ResolveAxis(axis, node.rank(x))},
                           {ops::kExclusive, node.Int("exclusive", 0) != 0},
                           {ops::kFromEnd, node.Int("reverse", 0) != 0}}));
}

}  // namespace

TensorId Reduce(Builder& builder, const Operator& op, TensorId input, const Ints& axes, bool keep) {
  if (axes.empty()) return input;
  return builder.Add(op, {input}, {{ops::kAxes, axes}, {ops::kKeepDims, keep}});
}

Translators ReductionTranslators() {
  return {
      {"ArgMax", TranslateArgExtreme<ops::kArgMax>},
      {"ArgMin", TranslateArgExtreme<ops::kArgMin>},
      {"CumSum", TranslateCumSum},
      {"ReduceL1", [](NodeReader& node) { TranslateReduction(node, ops::kSum, &ops::kAbs); }},
      {"ReduceL2",
       [](NodeReader& node) { TranslateReduction(node, ops::kSum, &ops::kSquare, &ops::kSqrt); }},
      {"ReduceLogSum",
       [](NodeReader& node) { TranslateReduction(node, ops::kSum, nullptr, &ops::kLog); }},
      {"ReduceLogSumExp", TranslateLogSumExp},
      {"ReduceMax", [](NodeReader& node) { TranslateReduction(node, ops::kReduceMax); }},
      {"ReduceMean", [](NodeReader& node) { TranslateReduction(node, ops::kMean); }},
      {"ReduceMin", [](NodeReader& node) { TranslateReduction(node, ops::kReduceMin); }},
      {"ReduceProd", [](NodeReader& node) { TranslateReduction(node, ops::kProduct); }},
      {"ReduceSum", [](NodeReader& node) { TranslateReduction(node, ops::kSum); }},
      {"ReduceSumSquare",
       [](NodeReader& node) { TranslateReduction(node, ops::kSum, &ops::kSquare); }},
      {"TopK", TranslateTopK},
  };
}

}  // namespace octavo::onnx
