// Walks an ONNX graph, and hands each node to its translator.

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/document.h"
#include "graph/edit/budget.h"
#include "graph/edit/builder.h"
#include "support/error.h"

namespace octavo::onnx {

// Fails once, with every operator that is unsupported. Branches are checked when they are taken.
void CheckOperators(const StoredGraph& graph);

class Importer {
 public:
  // `graph` has its inputs and nothing else.
  Importer(Graph& graph, int64_t opset, uint64_t source_bytes)
      : graph_(graph), opset_(opset), budget_(source_bytes) {}

  // Takes the constants out of `stored`. The other argument is as for FixInputs.
  void Run(StoredGraph& stored, std::span<const std::string> fixed_inputs);
  // Translates a graph that has no inputs and sees the names around it. Gives its outputs.
  std::vector<TensorId> Inline(StoredGraph& stored) { return Inline(stored, {}); }
  // The same for one trip through a loop's body, which keeps its constants for the next.
  std::vector<TensorId> Repeat(StoredGraph& body, std::span<const TensorId> arguments);

  Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  TensorId Find(const std::string& name) const;
  TensorId AddConstant(StoredTensor& stored);
  // As the file has it, for a constant that is held in a wider type.
  const ElementType* WidenedFrom(TensorId id) const;
  // uint16 values are held in int32. Where a QuantizeLinear gave them, these are its int16 codes.
  std::map<TensorId, TensorId>& signed_codes() { return signed_codes_; }
  // Whether it depends on no input, as dequantized weights do not.
  bool IsFixed(TensorId id);
  const Budget& budget() const { return budget_; }
  // After each node, and within one that can make any number of constants.
  void Charge() { budget_.Charge(graph_, charged_); }

 private:
  std::vector<TensorId> Inline(StoredGraph& stored, std::span<const TensorId> arguments);
  void CountReads(const StoredGraph& stored);
  void Bind(const std::string& name, TensorId id);
  void Translate(StoredNode& node);
  void AdoptNodes(size_t first, const std::string& name);
  void ReleaseSpentConstants(const StoredNode& node);

  Graph& graph_;
  int64_t opset_;
  Budget budget_;
  Budget::Mark charged_;
  std::vector<std::map<std::string, TensorId>> scopes_;
  std::map<std::string, int> reads_left_;
  std::set<TensorId> bound_;
  std::set<TensorId> read_by_nodes_;
  std::set<TensorId> fixed_;  // Among the results of the first `examined_` nodes.
  size_t examined_ = 0;
  std::map<TensorId, ElementType> widened_;
  std::map<TensorId, TensorId> signed_codes_;
  int open_loops_ = 0;
};

}  // namespace octavo::onnx
