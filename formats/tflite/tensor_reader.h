// The tensors of one TensorFlow Lite subgraph, brought into a Graph as they are first used.

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "graph/edit/budget.h"
#include "graph/ir/graph.h"
#include "schema/tflite_generated.h"
#include "support/flat_list.h"

namespace octavo::tflite {

// A verified file, and what all the readings of its subgraphs share.
struct Source {
  std::shared_ptr<const void> owner;  // Of `file`.
  std::span<const std::byte> file;
  const Model& model;
  Budget budget = Budget(file.size());
  std::map<uint32_t, ConstantData> buffers = {};  // So that no turn of a loop copies its weights.
};

class TensorReader {
 public:
  // `charged` is how much of `graph` the source's budget has been charged for.
  TensorReader(Source& source, const SubGraph& subgraph, Graph& graph, Budget::Mark& charged);

  // The graph's tensor for an index of the subgraph's.
  TensorId Get(int32_t index);
  // The same, for a tensor that a node or the caller writes. Whatever data the file has for it is
  // never read, in TensorFlow Lite either.
  TensorId GetWritten(int32_t index);
  // Even of a float tensor, as which converters write the intermediates of an LSTM.
  Quantization QuantizationOf(int32_t index);
  // Makes an index that has not been used yet stand for a tensor that is already in the graph.
  void Bind(int32_t index, TensorId id);

 private:
  octavo::Tensor Read(const Tensor& stored, int32_t index);
  ConstantData ReadBuffer(uint32_t index);

  Source& source_;
  const SubGraph& subgraph_;
  Graph& graph_;
  Budget::Mark& charged_;
  std::vector<TensorId> ids_;
};

}  // namespace octavo::tflite
