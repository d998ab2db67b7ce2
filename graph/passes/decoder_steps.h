// The steps of MakeDecoder. In each, the graph's first open axis is the length of the text.

#pragma once

#include <span>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo::decoder {

// What a tensor's values depend on. Each includes those before it.
enum class Dependence : uint8_t { kNothing, kLength, kTokens };

// Where the tensors of a graph come from. It lasts while nodes are only appended.
class Flow {
 public:
  explicit Flow(const Graph& graph);

  Dependence operator[](TensorId id) const;
  bool HasTokens(TensorId id) const { return (*this)[id] == Dependence::kTokens; }
  int Writer(TensorId id) const { return writers_[Index(id)]; }  // Among the nodes, or -1.
  // The inputs that depend on the tokens, each once.
  std::vector<TensorId> TokenInputs(const Node& node) const;

 private:
  std::vector<Dependence> dependences_;
  Ints writers_;
};

inline Dim LengthOf(const Graph& graph) { return Dim::Axis(0, graph.axes[0]); }
// The one axis that is open, or -1.
int OnlyOpenAxis(const Dims& dims);
// The nodes that compute `outputs` from `inputs` and constants. Tensors keep their ids.
Graph Subgraph(const Graph& graph, std::vector<TensorId> inputs, std::vector<TensorId> outputs);
// The largest length up to `limit` that `holds`, given that all below such a one do. 0 if that is
// less than kShortestDecoder. An Error from `holds` counts as false.
int32_t LongestThat(int32_t limit, const std::function<bool(int32_t length)>& holds);

// decoder_rows.cc
// An Error unless attention is all that lets one token's values reach another's.
void CheckTokensStayApart(const Graph& graph);

// decoder_masks.cc
// The longest text, up to `limit`, over which every attention is exactly causal.
int32_t CausalLength(const Graph& graph, int32_t limit);

// decoder_positions.cc
// The longest text, up to `limit`, in which a position's values do not depend on the length.
int32_t PositionCount(const Graph& graph, int32_t limit);
// Puts those values in tables of `context` rows. Returns their index: an `arange`, the first node.
TensorId TabulatePositions(Graph& graph, int32_t context);

// decoder_heads.cc
// Makes each `attention` a `cached_attention`, with the rotation and the repeating of its heads.
void CacheAttention(Graph& graph, TensorId positions, int32_t context);

}  // namespace octavo::decoder
