#include "graph/ir/open_shapes.h"

#include <algorithm>

#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

struct Operands {
  Dims input(int index) const { return graph[node.inputs[index]].dims(); }
  Dims list(const AttributeSpec& spec) const { return node.attributes.dims(spec); }
  // One of a list's integers, or `otherwise` if the node lacks the list.
  Dim at(const AttributeSpec& spec, size_t index, int32_t otherwise = 0) const {
    return view.has(spec) ? list(spec)[index] : otherwise;
  }

  const Graph& graph;
  const Node& node;
  GraphNode view;
  int output;
};

void Append(Dims& dims, const Dims& from, int first, int end) {
  dims.insert(dims.end(), from.begin() + first, from.begin() + end);
}

Dims SameAsInput(const Operands& node) { return node.input(0); }

// For operators whose results have one shape, whatever their inputs have.
Dims Fixed(const Operands& node) { return node.view.output(node.output).shape; }

Dims BroadcastAll(const Operands& node) {
  Dims dims;
  for (int i = 0; i < node.view.input_count(); ++i) dims = Broadcast(dims, node.input(i));
  return dims;
}

Dims Rescale(const Operands& node) { return node.output == 0 ? node.input(0) : Fixed(node); }

Dims DynamicBinary(const Operands& node) {
  return node.output == 0 ? Broadcast(node.input(0), node.input(1)) : Fixed(node);
}

Dims Slide(const Operands& node, const Dims& taps, const Dim& channels) {
  Dims dims = node.input(0);
  for (int axis = 0; axis < 2; ++axis) {
    const Dim span = (taps[axis] - 1) * node.at(ops::kDilations, axis, 1) + 1;
    const Dim padding = node.at(ops::kPadding, 2 * axis) + node.at(ops::kPadding, 2 * axis + 1);
    const Dim last = dims[1 + axis] - (node.view.get(ops::kSamePadding) ? 1 : span - padding);
    dims[1 + axis] = FloorDivide(last, node.at(ops::kStrides, axis, 1)) + 1;
  }
  dims[3] = channels;
  return dims;
}

Dims WeightedSum(const Operands& node) {
  const Dims filter = node.input(ops::kFilter);
  if (node.node.op != &ops::kFullyConnected)
    return Slide(node, {filter[1], filter[2]}, filter[node.node.op == &ops::kConv ? 0 : 3]);
  Dims dims = node.input(0);
  if (!node.view.get(ops::kKeepDims)) return {FloorDivide(dims.elements(), filter[1]), filter[0]};
  dims.back() = filter[0];
  return dims;
}

Dims Pool(const Operands& node) {
  return Slide(node, node.list(ops::kWindowSize), node.input(0)[3]);
}

Dims TransposeConv(const Operands& node) {
  const Dims filter = node.input(ops::kFilter);
  Dims dims = node.input(0);
  for (int axis = 0; axis < 2; ++axis) {
    dims[1 + axis] = (dims[1 + axis] - 1) * node.at(ops::kStrides, axis, 1) +
                     (filter[1 + axis] - 1) * node.at(ops::kDilations, axis, 1) + 1 -
                     node.at(ops::kPadding, 2 * axis) - node.at(ops::kPadding, 2 * axis + 1);
  }
  dims[3] = filter[0];
  return dims;
}

Dims MatMul(const Operands& node) {
  const Dims left = node.input(0);
  const Dims right = node.input(ops::kRight);
  Dims dims = Broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  dims.push_back(left.end()[node.at(ops::kTransposed, 0) == 0 ? -2 : -1]);
  dims.push_back(right.end()[node.at(ops::kTransposed, 1) == 0 ? -1 : -2]);
  return dims;
}

Dims Attention(const Operands& node) {
  Dims dims = node.input(ops::kQuery);
  dims.back() = node.view.output(0).shape.last();
  return dims;
}

Dims Embedding(const Operands& node) {
  Dims dims = node.input(ops::kIndices);
  dims.push_back(node.input(0).last());
  return dims;
}

Dims Reshape(const Operands& node) {
  Dims dims = node.list(ops::kShape);
  const auto unknown = std::ranges::find(dims, Dim(-1));
  if (unknown == dims.end()) return dims;
  // Extents that both shapes have cancel, even those that are sums.
  Dims from = node.input(0);
  Dim known = 1;
  for (const Dim& dim : dims) {
    if (const auto same = std::ranges::find(from, dim); same != from.end()) {
      from.erase(same);
    } else if (dim != -1) {
      known = known * dim;
    }
  }
  *unknown = FloorDivide(from.elements(), known);
  return dims;
}

Dims Transpose(const Operands& node) {
  const Dims from = node.input(0);
  Dims dims;
  for (const int32_t axis : node.view.get(ops::kPermutation)) dims.push_back(from[axis]);
  return dims;
}

Dims Slice(const Operands& node) {
  const Dims ranges = node.list(ops::kRanges);
  Dims dims = node.input(0);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim* range = &ranges[3 * axis];
    dims[axis] = SliceCount(dims[axis], range[0], range[1], range[2].fixed());
  }
  return dims;
}

Dims Tile(const Operands& node) {
  Dims dims = node.input(0);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] = dims[axis] * node.at(ops::kRepeats, axis);
  return dims;
}

Dims Concat(const Operands& node) {
  const int joined = node.view.get(ops::kAxis);
  Dims dims = node.input(0);
  for (int i = 1; i < node.view.input_count(); ++i) {
    const Dims part = node.input(i);
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (axis == joined) dims[axis] = dims[axis] + part[axis];
      if (axis != joined && !part[axis].is_open()) dims[axis] = part[axis];
    }
  }
  return dims;
}

Dims Pad(const Operands& node) {
  Dims dims = node.input(0);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] =
        dims[axis] + node.at(ops::kAmounts, 2 * axis) + node.at(ops::kAmounts, 2 * axis + 1);
  return dims;
}

Dims Reduce(const Operands& node) {
  const Dims from = node.input(0);
  const Dims axes =
      node.view.has(ops::kAxes) ? node.list(ops::kAxes) : Dims{node.view.get(ops::kAxis)};
  Dims dims;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (std::ranges::count(axes, Dim(axis)) == 0) {
      dims.push_back(from[axis]);
    } else if (node.view.get(ops::kKeepDims)) {
      dims.emplace_back(1);
    }
  }
  // Each factor of a quantized product is rescaled by a root whose degree is their number.
  if (node.node.op == &ops::kProduct && node.view.input(0).is_quantized())
    FloorDivide(from.elements(), dims.elements()).fixed();
  return dims;
}

Dims TopK(const Operands& node) {
  Dims dims = node.input(0);
  dims.back() = node.at(ops::kCount, 0);
  return dims;
}

Dims Gather(const Operands& node) {
  const Dims from = node.input(0);
  const Dims indices = node.input(ops::kIndices);
  const int axis = node.view.get(ops::kAxis);
  Dims dims(from.begin(), from.begin() + axis);
  Append(dims, indices, node.view.get(ops::kBatchDims), indices.rank());
  Append(dims, from, axis + 1, from.rank());
  return dims;
}

Dims GatherNd(const Operands& node) {
  const Dims from = node.input(0);
  const Dims indices = node.input(ops::kIndices);
  Dims dims(indices.begin(), indices.end() - 1);
  Append(dims, from, indices.last().fixed(), from.rank());
  return dims;
}

Dims Resize(const Operands& node) {
  const Dims image = node.input(0);
  return {image[0], node.at(ops::kSize, 0), node.at(ops::kSize, 1), image[3]};
}

Dims Recurrent(const Operands& node) {
  Dims dims = node.input(node.output == 0 ? ops::kSequence : ops::kFirstCell);
  dims.back() = node.view.output(node.output).shape.last();
  return dims;
}

Dims Trim(const Operands& node) {
  Dims dims = node.input(0);
  Dim& extent = dims[node.view.get(ops::kAxis)];
  extent = Min(extent, node.at(ops::kCount, 0));
  return dims;
}

Dims NonZero(const Operands& node) {
  if (node.output == ops::kFoundCount) return {};
  return {node.input(0).rank(), node.input(0).elements()};
}

Dims Suppression(const Operands& node) {
  if (node.output == ops::kFoundCount) return {};
  const Dims scores = node.input(ops::kBoxScores);
  return {scores[0] * scores[1] * Min(scores[2], node.at(ops::kCount, 0)), 3};
}

constexpr std::pair<const Family*, Dims (*)(const Operands&)> kRules[] = {
    {&ops::kAdvanceFamily,
     [](const Operands& node) { return Dims{node.input(ops::kAdvancedBy)[1]}; }},
    {&ops::kArgExtremeFamily, Reduce},
    {&ops::kAttentionFamily, Attention},
    {&ops::kBinaryFamily, BroadcastAll},
    {&ops::kCachedAttentionFamily, Attention},
    {&ops::kCompareFamily, BroadcastAll},
    {&ops::kConcatFamily, Concat},
    {&ops::kDetectionFamily, Fixed},
    {&ops::kDynamicBinaryFamily, DynamicBinary},
    {&ops::kEmbeddingFamily, Embedding},
    {&ops::kGatherFamily, Gather},
    {&ops::kGatherElementsFamily, [](const Operands& node) { return node.input(ops::kIndices); }},
    {&ops::kGatherNdFamily, GatherNd},
    {&ops::kLayerNormFamily, SameAsInput},
    {&ops::kMatMulFamily, MatMul},
    {&ops::kNonZeroFamily, NonZero},
    {&ops::kPadFamily, Pad},
    {&ops::kPoolFamily, Pool},
    {&ops::kRecurrentFamily, Recurrent},
    {&ops::kReduceFamily, Reduce},
    {&ops::kRequireFamily, SameAsInput},
    {&ops::kRescaleFamily, Rescale},
    {&ops::kReshapeFamily, Reshape},
    {&ops::kResizeFamily, Resize},
    {&ops::kScatterElementsFamily, SameAsInput},
    {&ops::kScatterNdFamily, SameAsInput},
    {&ops::kSelectFamily, BroadcastAll},
    {&ops::kSequenceFamily, [](const Operands& node) { return node.list(ops::kCount); }},
    {&ops::kSliceFamily, Slice},
    {&ops::kSuppressionFamily, Suppression},
    {&ops::kTileFamily, Tile},
    {&ops::kTopKFamily, TopK},
    {&ops::kTransposeFamily, Transpose},
    {&ops::kTransposeConvFamily, TransposeConv},
    {&ops::kTrimFamily, Trim},
    {&ops::kWeightedSumFamily, WeightedSum},
};

}  // namespace

bool HasOpenOperand(const Graph& graph, const Node& node) {
  return node.attributes.is_open() || std::ranges::any_of(node.inputs, [&](TensorId id) {
           return id != kNoTensor && graph[id].is_open();
         });
}

Dims InferDims(const Graph& graph, const Node& node, int output) {
  const Operands operands{graph, node, GraphNode(graph, node), output};
  const Family* family = node.op->family;
  if (family->infer == ops::InferSameShape) return SameAsInput(operands);
  for (const auto& [own, rule] : kRules) {
    if (own == family) return rule(operands);
  }
  throw Error(ErrorKind::kOpenShape, "it needs fixed shapes");
}

Dims Broadcast(const Dims& left, const Dims& right) {
  if (left.size() < right.size()) return Broadcast(right, left);
  Dims dims = left;
  for (size_t i = 0; i < right.size(); ++i) {
    Dim& own = dims[dims.size() - right.size() + i];
    const Dim& other = right[i];
    if (own == other || other == 1 || (!own.is_open() && own != 1)) continue;
    own = own == 1 || !other.is_open() ? other : Max(own, other);
  }
  return dims;
}

// As ops::SliceAxis. An extent is at least 1, which spares most ends their clamp.
Dim SliceCount(const Dim& extent, const Dim& begin, const Dim& end, int32_t step) {
  const int32_t back = step < 0 ? 1 : 0;
  const auto resolve = [&](const Dim& at) -> Dim {
    if (!at.is_open() && std::abs(at.value()) >= INT32_MAX)
      return at.value() > 0 ? extent - back : -back;
    if (at.value() < 0) return at == -1 ? extent - 1 : Max(at + extent, -back);
    return at == 0 || at == 1 - back ? at : Min(at, extent - back);
  };
  const Dim distance = (resolve(end) - resolve(begin)) * (step < 0 ? -1 : 1);
  return distance.value() <= 0 && !distance.is_open()
             ? 0
             : CeilDivide(distance, std::abs(int64_t{step}));
}

Dim SamePadding(const Dim& extent, int64_t span, int32_t stride) {
  return Max(FloorDivide(extent - 1, stride) * stride + span - extent, 0);
}

}  // namespace octavo
