// Bounds the codes in each channel of an integer graph, by interval arithmetic.
//
// The bounds hold for every input and at all extents, since even a fixed model may be resized.

#pragma once

#include <vector>

#include "graph/ir/graph.h"

namespace octavo::passes {

// Element i of a tensor is in channel i % size(), and size() divides its last extent. So a
// flattened image keeps its channels. A tensor of which nothing is known has just one.
using ChannelRanges = std::vector<CodeRange>;

inline bool IsConstant(CodeRange range) { return range.min == range.max; }

// The range of element `index`.
inline CodeRange RangeAt(const ChannelRanges& ranges, size_t index) {
  return ranges[index % ranges.size()];
}

// The one range that covers all channels.
CodeRange Union(const ChannelRanges& ranges);

// Whether a node without weights computes on codes, and gives each channel of its output from the
// same channel of its inputs alone, after broadcasting.
bool IsChannelwise(const Graph& graph, const Node& node);

// By tensor.
std::vector<ChannelRanges> FindChannelRanges(const Graph& graph);

}  // namespace octavo::passes
