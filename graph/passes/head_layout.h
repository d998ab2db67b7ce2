// Follows attention's operands through the reshapes and transposes that split them into heads, so
// that the operator can read and write them as the layers around it do.

#pragma once

#include <array>

#include "graph/edit/editor.h"

namespace octavo::passes {

// In the order that the operator stores them.
enum class HeadAxis : uint8_t { kBatch, kRow, kHead, kElement };

// A tensor as those four axes in some order, whatever its own shape makes of them.
struct HeadLayout {
  const Dim& extent(HeadAxis axis) const { return extents[static_cast<size_t>(axis)]; }
  bool is_in_order() const;
  // [batch, rows, heads * elements]
  Dims OperatorDims() const { return {extents[0], extents[1], extents[2] * extents[3]}; }

  TensorId tensor;
  std::array<Dim, 4> extents;   // By HeadAxis.
  std::vector<HeadAxis> order;  // Outermost first.
  float scale = 1;              // What it is multiplied by on the way to the product.
};

// The tensor before an operand of a product that is nearest to the operator's layout. With
// `through_scales` it also looks through multiplications by a positive scalar.
HeadLayout TraceOperand(const Editor& editor, const HeadLayout& operand, bool through_scales);
// Likewise after a result.
HeadLayout TraceResult(const Editor& editor, const HeadLayout& result);

// The tensor's values in the operator's layout.
TensorId ToOperatorLayout(Builder& builder, const HeadLayout& layout);
// Writes the tensor from such values.
void FromOperatorLayout(Builder& builder, TensorId values, const HeadLayout& layout);

struct ScaledTensor {
  TensorId tensor;
  float scale;
};
// What a node multiplies or divides by a positive scalar, if it does.
std::optional<ScaledTensor> AsScaling(const Editor& editor, const Node& node);

}  // namespace octavo::passes
