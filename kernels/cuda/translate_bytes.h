// Turns a ByteGroup into one kernel: a layer with a tail, or the tail alone.

#pragma once

#include "kernels/cuda/assembler.h"
#include "runtime/groups/byte_group.h"

namespace octavo::cuda {

// Whether a node is a layer whose kernel can have a tail.
bool IsByteLayer(const NodeView& node);
void TranslateByteLayer(const NodeView& node, const ByteGroup& group, Assembler& assembler);

// What takes a byte that is `first[byte]` of the group's source to the group's output.
Tail MakeTail(const ByteGroup& group, ByteTable first, Assembler& assembler);

// `node` is the group's first.
void TranslateByteGroup(const NodeView& node, const ByteGroup& group, Assembler& assembler);

}  // namespace octavo::cuda
