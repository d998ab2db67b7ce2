#include "runtime/ops/indexing.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr std::array kGatherAttributes = {kAxis, kBatchDims};
constexpr std::array kElementsAttributes = {kAxis};

Status Append(Shape& shape, const Shape& from, int first, int end) {
  if (shape.rank() + end - first > kMaxRank) {
    return Unsupported("the output's rank exceeds the limit of {}", kMaxRank);
  }
  for (int axis = first; axis < end; ++axis) shape.push_back(from[axis]);
  return {};
}

Status InferGather(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const Shape indices = node.input(1).shape;
  const int32_t axis = node.integer(kAxis.name);
  OCTAVO_TRY(CheckAxis(axis, input));
  OCTAVO_TRY(CheckAttributeRange(node, kBatchDims, 0, Clamp<int32_t>(axis, 0, indices.rank())));
  const int32_t batch_dims = node.integer(kBatchDims.name);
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
  const Shape indices = node.input(1).shape;
  if (indices.rank() == 0 || indices.last() > input.rank()) {
    return InvalidModel("indices of shape {} cannot address shape {}", indices, input);
  }
  shape = {};
  OCTAVO_TRY(Append(shape, indices, 0, indices.rank() - 1));
  return Append(shape, input, indices.last(), input.rank());
}

Status InferGatherElements(const NodeView& node, int /*output*/, Shape& shape) {
  const Shape input = node.input(0).shape;
  const int32_t axis = node.integer(kAxis.name);
  shape = node.input(1).shape;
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
  const Shape updates = node.input(2).shape;
  if (updates != shape) return InvalidModel("updates have shape {}, expected {}", updates, shape);
  return InferSameShape(node, output, shape);
}

Status Check(const NodeView& node) {
  OCTAVO_TRY(CheckIndices("second input", node.input(1)));
  if (node.input_count() == 3) OCTAVO_TRY(CheckSameCodes(node.input(2), node.output(0)));
  return CheckSameCodes(node.input(0), node.output(0));
}

constexpr Family Indexing(int32_t inputs, std::span<const AttributeSpec> attributes,
                          decltype(Family::infer) infer) {
  return {.min_inputs = inputs,
          .max_inputs = inputs,
          .attributes = attributes,
          .infer = infer,
          .check = Check};
}

constexpr QuantizationRule kRule{OutputRange::kSameAsInputs};

}  // namespace

constexpr Family kGatherFamily = Indexing(2, kGatherAttributes, InferGather);
constexpr Operator kGather{"gather", &kGatherFamily, kRule};
constexpr Family kGatherNdFamily = Indexing(2, {}, InferGatherNd);
constexpr Operator kGatherNd{"gather_nd", &kGatherNdFamily, kRule};
constexpr Family kScatterNdFamily = Indexing(3, {}, InferScatter<InferGatherNd>);
constexpr Operator kScatterNd{"scatter_nd", &kScatterNdFamily, kRule};
constexpr Family kGatherElementsFamily = Indexing(2, kElementsAttributes, InferGatherElements);
constexpr Operator kGatherElements{"gather_elements", &kGatherElementsFamily, kRule};
constexpr Family kScatterElementsFamily =
    Indexing(3, kElementsAttributes, InferScatter<InferGatherElements>);
constexpr Operator kScatterElements{"scatter_elements", &kScatterElementsFamily, kRule};

}  // namespace octavo::ops
