// Operators that only pick or rearrange elements.

#include <algorithm>
#include <numeric>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

void CheckCount(const char* role, const Dims& values, size_t count) {
  if (values.size() != count) throw Error("it has {} {}, expected {}", values.size(), role, count);
}

void TranslateTranspose(NodeReader& node) {
  const TensorId x = node.Input(0);
  Ints permutation = node.IntList("perm");
  if (permutation.empty()) {
    for (int axis = node.rank(x); axis-- > 0;) permutation.push_back(axis);
  }
  node.SetOutput(permutation.empty() ? x : node.Transpose(x, permutation));
}

void TranslateSlice(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims starts = node.DimsOrInput("starts", 1);
  const Dims ends = node.DimsOrInput("ends", 2);
  Ints axes = node.IntListOrInput("axes", 3);
  Ints steps = node.IntListOrInput("steps", 4);
  if (axes.empty()) axes = AxesBetween(0, static_cast<int>(starts.size()));
  if (steps.empty()) steps.assign(starts.size(), 1);
  CheckCount("ends", ends, starts.size());
  CheckCount("axes", axes, starts.size());
  CheckCount("steps", steps, starts.size());
  Dims ranges = WholeRanges(node.rank(x));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = ResolveAxis(axes[i], node.rank(x));
    // Unlike Python, ONNX takes a backward slice from before the beginning to hold the first
    // element.
    const bool may_precede =
        starts[i].value() < -1 && (steps[i] < 0 || !node.dims(x)[axis].is_open());
    const Dim start = may_precede ? Max(starts[i], 0 - node.dims(x)[axis]) : starts[i];
    std::ranges::copy(Dims{start, ends[i], steps[i]}, ranges.begin() + 3 * axis);
  }
  node.SetOutput(node.Slice(x, ranges));
}

void TranslateSplit(NodeReader& node) {
  const TensorId x = node.Input(0);
  const int axis = ResolveAxis(node.Int("axis", 0), node.rank(x));
  const Dim extent = node.dims(x)[axis];
  const auto parts = static_cast<int32_t>(node.output_count());
  node.Require("num_outputs", parts);
  Dims sizes = node.DimsOrInput("split", 1);
  if (sizes.empty() && parts > 0) {
    const Dim size = CeilDivide(extent, parts);
    for (Dim left = extent; sizes.rank() < parts; left = left - sizes.back())
      sizes.push_back(Min(size, left));
  }
  CheckCount("sizes", sizes, parts);
  const Dim total = std::accumulate(sizes.begin(), sizes.end(), Dim());
  if (total.value() != extent.value() || sizes.empty() || std::ranges::min(sizes.values()) < 0)
    throw Error("its sizes do not add up to the extent of {}", extent.value());
  Dim begin = 0;
  for (int32_t i = 0; i < parts; begin = begin + sizes[i++])
    node.SetOutput(node.Slice(x, axis, begin, begin + sizes[i]), i);
}

// The constant to pad with, or nothing for zero.
TensorId PadValue(NodeReader& node, TensorId x) {
  TensorId value = node.OptionalInput(2);
  if (node.Has("value")) value = node.Scalar(x, node.Real("value"));
  if (value == kNoTensor || !node.graph()[value].is_constant()) return value;
  const std::vector<double> numbers = node.Numbers(value, "value");
  return numbers.empty() || numbers == std::vector<double>{0} ? kNoTensor : value;
}

// Continues each axis with the elements from its other end.
TensorId Wrap(NodeReader& node, TensorId x, const Dims& amounts) {
  for (int axis = 0; axis < node.rank(x); ++axis) {
    const Dim& before = amounts[2 * axis];
    const Dim added = before + amounts[2 * axis + 1];
    if (added == 0) continue;
    const Dim extent = node.dims(x)[axis];
    const Value places(node, Positions(node, DataType::kInt32, extent + added));
    x = node.Add(ops::kGather, {x, (places - before).Apply(ops::kFloorMod, extent)},
                 {{ops::kAxis, axis}});
  }
  return x;
}

void TranslatePad(NodeReader& node) {
  TensorId x = node.Input(0);
  const int rank = node.rank(x);
  const Dims pads = node.DimsOrInput("pads", 1);
  Ints axes = node.IntListOrInput("axes", 3);
  if (axes.empty()) axes = AxesBetween(0, rank);
  CheckCount("pads", pads, 2 * axes.size());
  Dims amounts(2 * rank);
  Dims kept = WholeRanges(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = ResolveAxis(axes[i], rank);
    const Dim before = Max(pads[i], -INT32_MAX);
    const Dim& after = pads[axes.size() + i];
    amounts[2 * axis] = Max(before, 0);
    amounts[2 * axis + 1] = Max(after, 0);
    kept[3 * axis] = Max(0 - before, 0);
    if (after.range().min < 0)
      kept[3 * axis + 1] = after.is_open() ? node.dims(x)[axis] + Min(after, 0) : after;
  }
  if (kept != WholeRanges(rank)) x = node.Slice(x, kept);
  constexpr ops::PadMode kModes[] = {ops::PadMode::kConstant, ops::PadMode::kReflect,
                                     ops::PadMode::kEdge};
  const size_t choice = node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const TensorId value = PadValue(node, x);
  if (choice == std::size(kModes)) return node.SetOutput(Wrap(node, x, amounts));
  const ops::PadMode mode = kModes[choice];
  std::vector<TensorId> operands = {x};
  if (value != kNoTensor && mode == ops::PadMode::kConstant) operands.push_back(value);
  node.SetOutput(node.Add(ops::kPad, operands, {{ops::kAmounts, amounts}, {ops::kPadMode, mode}}));
}

void TranslateCenterCropPad(NodeReader& node) {
  TensorId x = node.Input(0);
  const Dims wanted = node.Values(node.Input(1), "shape");
  Ints axes = node.IntList("axes");
  if (axes.empty()) axes = AxesBetween(0, node.rank(x));
  CheckCount("extents", wanted, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = ResolveAxis(axes[i], node.rank(x));
    const Dim added = wanted[i] - node.dims(x)[axis];
    const Dim before = FloorDivide(Max(added, 0), 2) - FloorDivide(Max(0 - added, 0), 2);
    x = PadAxis(node, x, axis, before, added - before);
  }
  node.SetOutput(x);
}

void TranslateTile(NodeReader& node) {
  node.SetOutput(node.Add(ops::kTile, {node.Input(0)},
                          {{ops::kRepeats, node.Values(node.Input(1), "repeats")}}));
}

void TranslateExpand(NodeReader& node) {
  const Dims shape = node.Values(node.Input(1), "shape");
  if (HasNegativeExtent(ToShape(shape.values())))
    throw Error("cannot expand to {}", ToString(shape, node.graph().axes));
  node.SetOutput(node.BroadcastTo(node.Input(0), shape));
}

void TranslateDepthToSpace(NodeReader& node) {
  TensorId image = node.ChannelsLast(node.Input(0));
  const int32_t block = node.Int("blocksize");
  if (block < 1 || block > INT16_MAX) throw Error("the block size is {}", block);
  if (node.Choice("mode", {"DCR", "CRD"}) == 1) {
    const Dims shape = node.dims(image);
    const Dim pixels = shape.elements(0, shape.rank() - 1);
    image = node.Reshape(
        node.Transpose(node.Reshape(image, {pixels, -1, block * block}), {0, 2, 1}), shape);
  }
  node.SetOutput(node.ChannelsFirst(node.DepthToSpace(image, block)));
}

void TranslateSpaceToDepth(NodeReader& node) {
  node.SetOutput(node.ChannelsFirst(
      node.SpaceToDepth(node.ChannelsLast(node.Input(0)), node.Int("blocksize"))));
}

void TranslateTrilu(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims shape = node.dims(x);
  const Ints diagonal = node.IntListOrInput("k", 1);
  const bool upper = node.Int("upper", 1) != 0;
  const Dim& rows = shape[ResolveAxis(-2, shape.rank())];
  if (node.is_empty(x)) throw Error("an empty tensor is not supported");
  const TensorId mask =
      Triangle(node, rows, shape.last(), diagonal.empty() ? 0 : diagonal[0], upper);
  node.SetOutput(node.Select(mask, x, node.Scalar(x, 0)));
}

}  // namespace

TensorId Triangle(NodeReader& node, const Dim& rows, const Dim& columns, const Dim& k, bool upper) {
  constexpr int64_t kLargestStored = 1 << 22;
  if (rows.is_open() || columns.is_open() || k.is_open() ||
      rows.value() * columns.value() > kLargestStored) {
    const auto count = [&](const Dim& extent, const Dim& first) {
      return node.Add(ops::kArange,
                      {node.Extents(DataType::kInt64, {}, {first}), node.Int64s({}, {1})},
                      {{ops::kCount, Dims{extent}}});
    };
    const TensorId row = node.Reshape(count(rows, k), {rows, 1});
    const TensorId column = count(columns, 0);
    return node.Compare(ops::kLessEqual, upper ? row : column, upper ? column : row);
  }
  std::vector<uint8_t> kept;
  for (int64_t row = 0; row < rows.value(); ++row) {
    for (int64_t column = 0; column < columns.value(); ++column)
      kept.push_back((upper ? column - row >= k.value() : column - row <= k.value()) ? 1 : 0);
  }
  return node.Constant(DataType::kBool, {rows.fixed(), columns.fixed()}, MakeData(kept));
}

Translators MovementTranslators() {
  return {
      {"CenterCropPad", TranslateCenterCropPad},
      {"Concat",
       [](NodeReader& node) { node.SetOutput(node.Concat(node.Inputs(), node.Int("axis"))); }},
      {"DepthToSpace", TranslateDepthToSpace, kTakesCodes},
      {"Expand", TranslateExpand, kTakesCodes},
      {"Pad", TranslatePad},
      {"Slice", TranslateSlice, kTakesCodes},
      {"SpaceToDepth", TranslateSpaceToDepth, kTakesCodes},
      {"Split", TranslateSplit, kTakesCodes},
      {"Tile", TranslateTile, kTakesCodes},
      {"Transpose", TranslateTranspose, kTakesCodes},
      {"Trilu", TranslateTrilu},
  };
}

}  // namespace octavo::onnx
