#include "runtime/ops/indexing.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kGatherAttributes[] = {kAxis, kBatchDims};
constexpr AttributeSpec kElementsAttributes[] = {kAxis};

Status Append(Shape& shape, const Shape& from, int first, int end) {
  if (shape.rank() + end - first > kMaxRank) {
    return Unsupported("the output's rank exceeds the limit of {}", kMaxRank);
  }
  for (int axis = first; axis < end; ++axis) shape.push_back(from[axis]);
  return {};
}

Status InferGather(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const Shape indices = node.input(kIndices).shape;
  const int32_t axis = node.get(kAxis);
  OCTAVO_TRY(CheckAxis(axis, input));
  OCTAVO_TRY(CheckAttributeRange(node, kBatchDims, 0, Clamp<int32_t>(axis, 0, indices.rank())));
  const int32_t batch_dims = node.get(kBatchDims);
  for (int i = 0; i < batch_dims; ++i) {
    if (input[i] != indices[i]) {
      return InvalidModel("shapes {} and {} differ in batch axis {}", input, indices, i);
    }
  }
  shape = {};
  OCTAVO_TRY(Append(shape, input, 0, axis));
  OCTAVO_TRY(Append(shape, indices, batch_dims, indices.rank()));
  return Append(shape, input, axis + 1, input.rank());
}

Status InferGatherNd(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const Shape indices = node.input(kIndices).shape;
  if (indices.rank() == 0 || indices.last() > input.rank()) {
    return InvalidModel("indices of shape {} cannot address shape {}", indices, input);
  }
  shape = {};
  OCTAVO_TRY(Append(shape, indices, 0, indices.rank() - 1));
  return Append(shape, input, indices.last(), input.rank());
}

Status InferGatherElements(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const int32_t axis = node.get(kAxis);
  shape = node.input(kIndices).shape;
  OCTAVO_TRY(CheckAxis(axis, input));
  bool fits = shape.rank() == input.rank();
  for (int i = 0; fits && i < shape.rank(); ++i) fits = i == axis || shape[i] <= input[i];
  if (fits) return {};
  return InvalidModel("indices of shape {} cannot address shape {}", shape, input);
}

// The updates have the shape that a gather of the same indices would.
template <Status (*kInferGather)(const NodeView&, int, Shape&)>
Status InferScatter(const NodeView& node, int output, Shape& shape) {
  OCTAVO_TRY(kInferGather(node, output, shape));
  const Shape updates = node.input(kUpdates).shape;
  if (updates != shape) return InvalidModel("updates have shape {}, expected {}", updates, shape);
  return InferSameShape(node, output, shape);
}

Status Check(const NodeView& node) {
  OCTAVO_TRY(CheckIndices("second input", node.input(kIndices)));
  if (node.input_count() == 3) OCTAVO_TRY(CheckSameCodes(node.input(kUpdates), node.output(0)));
  return CheckSameCodes(node.input(0), node.output(0));
}

constexpr Family Indexing(int32_t inputs, Span<const AttributeSpec> attributes,
                          decltype(Family::infer) infer) {
  return {.min_inputs = inputs,
          .max_inputs = inputs,
          .attributes = attributes,
          .infer = infer,
          .check = Check};
}

}  // namespace

constexpr Family kGatherFamily = Indexing(2, kGatherAttributes, InferGather);
constexpr Family kGatherNdFamily = Indexing(2, {}, InferGatherNd);
constexpr Family kScatterNdFamily = Indexing(3, {}, InferScatter<InferGatherNd>);
constexpr Family kGatherElementsFamily = Indexing(2, kElementsAttributes, InferGatherElements);
constexpr Family kScatterElementsFamily =
    Indexing(3, kElementsAttributes, InferScatter<InferGatherElements>);

}  // namespace octavo::ops
