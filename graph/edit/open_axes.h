// Opens the axes of a graph's inputs, moves them to other extents, and fixes them.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"

namespace octavo {

// For each axis of an input: nothing if the source fixes it, and else its name, which may be empty.
using DeclaredAxes = std::vector<std::optional<std::string>>;

// For a graph that has only its inputs, each with the source's extents or else 1. Applies the
// options' shapes and bounds, and opens the axes that are left.
void DeclareAxes(Graph& graph, std::span<const DeclaredAxes> inputs, const ImportOptions& options);

std::vector<int32_t> ExtentsOf(const Graph& graph);

// A batch axis that nobody has asked to stay open.
inline bool IsUnboundedBatch(const OpenAxis& axis) {
  return axis.kind == AxisKind::kBatch && axis.bound == 0;
}

// These two bring every node up to date, or throw an Error if one is not valid at those extents.

// The axes stay open, and tensors and nodes keep their places.
void SetExtents(Graph& graph, std::span<const int32_t> extents);
// Fixes the chosen ones at their present extents.
void FixAxes(Graph& graph, const std::function<bool(const OpenAxis&)>& chosen);

// A copy at those extents that has no open axes, and whose tensors and nodes keep their places.
Graph FixedAt(Graph graph, std::span<const int32_t> extents);

// Converts a whole graph again, by the options' shapes, bounds and fixed inputs.
void ApplyShapeOptions(Graph& graph, const ImportOptions& options);

}  // namespace octavo
