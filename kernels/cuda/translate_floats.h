// The translators behind FloatTranslators that have files of their own.

#pragma once

#include "kernels/cuda/assembler.h"
#include "runtime/groups/row_group.h"

namespace octavo::cuda {

bool SupportsAttention(const NodeView& node);
void TranslateAttention(const NodeView& node, Assembler& to);

void TranslateLayerNorm(const NodeView& node, Assembler& to);
void TranslateL2Normalize(const NodeView& node, Assembler& to);
void TranslateFloatSoftmax(const NodeView& node, Assembler& to);
void TranslateQuantizeRows(const NodeView& node, Assembler& to);

// One kernel for a group that has a source and no layer. Its results must not share memory with its
// operands or with each other.
void TranslateRowGroup(const RowGroup& group, Assembler& to);

}  // namespace octavo::cuda
