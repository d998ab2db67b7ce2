// Between a graph's expressions and the `open_shapes` of a model's file.

#pragma once

#include "graph/ir/graph.h"
#include "runtime/model.h"

namespace octavo {

// For a graph in the file's order. Empty if no run depends on an extent or takes a branch.
Bytes EncodeOpenShapes(const Graph& graph);

// Adds them to the graph that ToGraph has made of the model's fixed parts.
void DecodeOpenShapes(const Model& model, Graph& graph);

// "batch", "length" or "count".
const char* Name(AxisKind kind);

// A model's axes, at the extents that it is stored for, and its tensors' shapes over them.
class ModelDims {
 public:
  explicit ModelDims(const Model& model);

  const std::vector<OpenAxis>& axes() const { return axes_; }
  const Dims& expressions() const { return expressions_; }
  Dims operator[](TensorId id) const;
  // The tensor, with `open_axes` set for those that vary from sample to sample. A batch does not.
  TensorView View(TensorId id) const;

 private:
  Model model_;
  std::vector<OpenAxis> axes_;
  Dims expressions_;
  std::map<TensorId, Dims> open_;
};

}  // namespace octavo
