// The translators of nodes on quantized tensors, and what they share.

#pragma once

#include "kernels/cuda/assembler.h"
#include "kernels/cuda/translate.h"
#include "runtime/ops/all.h"

namespace octavo::cuda::codes {

std::span<const Translator> ElementwiseTranslators();
std::span<const Translator> MovementTranslators();
std::span<const Translator> RowTranslators();

inline bool OnCodes(const NodeView& node) {
  return IsCodeType(node.input(0).type) && node.input(0).is_quantized();
}

inline int ElementBytes(const TensorView& tensor) { return ElementBits(tensor.type) / 8; }

inline ops::Walk InOrder(int32_t count, int32_t start = 0) {
  ops::Walk walk(start);
  walk.AddOuter(count, 1);
  return walk;
}

}  // namespace octavo::cuda::codes
