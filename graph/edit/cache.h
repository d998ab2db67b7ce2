// The cache of a decoder: a model from tokens to scores that takes a text in pieces.

#pragma once

#include "graph/ir/graph.h"
#include "runtime/open/decoder.h"

namespace octavo {

// The most tokens between two resets, or 0 for a model that is no decoder.
int32_t ContextOf(const Graph& graph);
inline bool IsDecoder(const Graph& graph) { return ContextOf(graph) > 0; }
inline bool IsDecoder(const Model& model) { return ContextOf(model) > 0; }

struct CacheShape {
  int32_t batch;
  int32_t key_heads;
  int32_t context;
  int32_t depth;
};

// These two give a `cached_attention` node new states. No Editor may hold the node.
void AddFloatCache(Graph& graph, Node& attention, const CacheShape& shape);
void UseInt8Cache(Graph& graph, Node& attention);

// An Error if the graph is no decoder, or has a shorter context.
void ShortenContext(Graph& graph, int32_t context);

}  // namespace octavo
