#include "graph/edit/cache.h"

#include <algorithm>

#include "runtime/ops/cached_attention.h"
#include "support/error.h"

namespace octavo {
namespace {

void AddCache(Graph& graph, Node& attention, const CacheShape& shape, DataType type) {
  const auto add = [&](ops::CachedAttentionInput role, const char* name, DataType own,
                       const Shape& extents) {
    if (attention.inputs.size() <= role) attention.inputs.resize(role + 1, kNoTensor);
    attention.inputs[role] = graph.AddTensor(
        {.name = attention.name + name, .type = own, .shape = extents, .kind = TensorKind::kState});
  };
  const auto [batch, heads, context, depth] = shape;
  const int32_t tiles = (context + ops::kKeyTile - 1) / ops::kKeyTile;
  const int32_t room = tiles * ops::kKeyTile;
  add(ops::kKeyCache, "/keys", type, {batch, heads, tiles, depth, ops::kKeyTile});
  add(ops::kValueCache, "/values", type, {batch, heads, room, depth});
  if (type == DataType::kInt8)
    add(ops::kCacheScales, "/scales", DataType::kFloat32, {batch, heads, 2, room});
}

CacheShape ShapeOf(const Graph& graph, const Node& attention) {
  const Shape values = graph[attention.inputs[ops::kValueCache]].shape;
  return {values[0], values[1], values[2], values[3]};
}

}  // namespace

int32_t ContextOf(const Graph& graph) {
  const auto found = std::ranges::find(graph.nodes, &ops::kAdvance, &Node::op);
  return found == graph.nodes.end() ? 0 : GraphNode(graph, *found).get(ops::kContext);
}

void AddFloatCache(Graph& graph, Node& attention, const CacheShape& shape) {
  AddCache(graph, attention, shape, DataType::kFloat32);
}

void UseInt8Cache(Graph& graph, Node& attention) {
  AddCache(graph, attention, ShapeOf(graph, attention), DataType::kInt8);
}

void ShortenContext(Graph& graph, int32_t context) {
  const int32_t stored = ContextOf(graph);
  if (stored == 0) throw Error("--context {}: the model has no cache", context);
  if (context > stored) {
    throw Error("--context {}: the model was converted for {} tokens; convert its source again",
                context, stored);
  }
  for (Node& node : graph.nodes) {
    if (node.op == &ops::kAdvance) node.attributes.Set(ops::kContext, context);
    if (node.op != &ops::kCachedAttention) continue;
    CacheShape shape = ShapeOf(graph, node);
    shape.context = context;
    AddCache(graph, node, shape, graph[node.inputs[ops::kValueCache]].type);
  }
}

}  // namespace octavo
