// Converting a model again for other input shapes.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/ir/graph.h"

namespace octavo {

struct InputShape {
  std::string name;  // May be empty if the model has one input.
  Shape shape;
};

// Reads "NAME=1x96x96x3" or "1x96x96x3".
InputShape ParseInputShape(std::string_view text);

// Sets the shapes of the named inputs, and of nothing else.
void SetInputShapes(Graph& graph, std::span<const InputShape> shapes);

// Takes the tensor off the list of inputs.
void RemoveInput(Graph& graph, TensorId id);

// Makes inputs constants, each from "NAME=VALUE". VALUE is one number for all elements, or a list
// with commas.
void FixInputs(Graph& graph, std::span<const std::string> settings);

// If the node is a reshape with the source's batch size built into its first extent, scales that.
void Rebatch(const Graph& graph, Node& node);

// Sets them and brings every node up to date.
void ResizeInputs(Graph& graph, std::span<const InputShape> shapes);

}  // namespace octavo
