// Removes the channels of an integer model that cannot affect its outputs.
//
// A channel is dead if the weights prove, for every input, that it holds one code or that nothing
// uses it. The outputs keep their bits, also after the graph is resized and lowered again. So does
// each inner tensor that keeps its shape, which lets `verify` pair tensors by name and shape.

#pragma once

#include <cstdint>

#include "graph/ir/graph.h"

namespace octavo {

// For a lowered, valid graph, which stays so. If no channel can go, the graph is not touched.
//
// A count of channels that is a multiple of `multiple` stays one. The constant channels that remain
// get zero weights and a small bias, and an ordinary multiplier if they have one of their own.
void RemoveDeadChannels(Graph& graph, int32_t multiple = 1);

}  // namespace octavo
