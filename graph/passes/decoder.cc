#include "graph/passes/decoder.h"

#include <algorithm>
#include <set>

#include "graph/edit/cache.h"
#include "graph/edit/editor.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "graph/passes/decoder_steps.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

using decoder::Flow;
using decoder::LengthOf;

// The place of the node that looks the tokens up in their table.
size_t FindLookup(const Graph& graph) {
  const Flow flow(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.op == &ops::kGather && !flow.HasTokens(node.inputs[0]) &&
        flow.HasTokens(node.inputs[ops::kIndices]) && graph[node.inputs[0]].shape.rank() == 2)
      return i;
  }
  throw Error("it looks up no tokens in a table");
}

void CheckOutput(const Graph& graph, bool any_output) {
  const Dims tokens = graph[graph.inputs[0]].dims();
  const Dims output = graph[graph.outputs[0]].dims();
  const Dim words = graph[graph.nodes[FindLookup(graph)].inputs[0]].shape[0];
  if (output.rank() != 3 || output[0] != tokens[0] || output[1] != tokens[1] ||
      graph[graph.outputs[0]].type != DataType::kFloat32 || (!any_output && output[2] != words)) {
    throw Error("its output of shape {} is not a score for each of its {} words at each token",
                ToString(output, graph.axes), words.value());
  }
}

// A Gemm takes only matrices, so its rows were flattened. Without that, layers fuse with their
// neighbours.
void UnflattenLayers(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    const Node* flatten = editor.Producer(node.inputs[0], ops::kReshape);
    if (node.op != &ops::kFullyConnected || flatten == nullptr ||
        graph[node.inputs[0]].shape.rank() != 2)
      return;
    const Dims dims = graph[flatten->inputs[0]].dims();
    if (dims.rank() != 3 || dims.last() != graph[node.inputs[ops::kFilter]].dims().last()) return;
    Node layer = node;
    layer.inputs[0] = flatten->inputs[0];
    layer.attributes.Set(ops::kKeepDims, true);
    editor.Insert(node, [&](Builder& builder) {
      // The name goes with the values, for statistics and for comparing layers.
      layer.outputs[0] = graph.AddTensor({.name = graph[node.outputs[0]].name});
      builder.Append(layer);
      builder.Copy(layer.outputs[0], node.outputs[0]);
    });
    editor.Remove(node);
  });
}

// A table that was stored twice is one constant by now, and its copies are large.
void FreeUnreadConstants(Graph& graph) {
  std::set<TensorId> read;
  for (const Node& node : graph.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    if (!read.contains(TensorId(i))) graph.tensors[i].data = nullptr;
  }
}

void DropMasks(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != &ops::kAttention) continue;
    node.inputs.resize(ops::kMask);
    node.attributes.Erase(ops::kEmptyRows);
  }
  passes::RemoveDeadNodes(graph);
}

// `advance` takes the place of the first node. It and all that follows from it come after the
// lookup, so that a token outside the table leaves the count as it was.
void CountTokens(Graph& graph, int32_t context) {
  const auto lookup = graph.nodes.begin() + static_cast<ptrdiff_t>(FindLookup(graph));
  const Graph before = decoder::Subgraph(graph, graph.inputs, lookup->outputs);
  std::set<TensorId> early;
  for (const Node& node : before.nodes) early.insert(node.outputs[0]);
  Node& advance = graph.nodes[0];
  if (early.contains(advance.outputs[0])) throw Error("the lookup of a token depends on its place");
  const TensorId count = graph.AddTensor(
      {.name = "token_count", .type = DataType::kInt32, .shape = {1}, .kind = TensorKind::kState});
  advance = {"advance",
             &ops::kAdvance,
             {count, graph.inputs[0]},
             advance.outputs,
             {{ops::kContext, context}}};
  std::ranges::stable_partition(graph.nodes,
                                [&](const Node& node) { return early.contains(node.outputs[0]); });
}

// Cuts the rows as early as a single chain of nodes leads to the output.
void ScoreLastRows(Graph& graph) {
  const Flow flow(graph);
  const Dim length = LengthOf(graph);
  Editor editor(graph);
  std::vector<Node*> chain;
  size_t after_cut = 0;
  TensorId cut = kNoTensor;
  for (Node* node = editor.Producer(graph.outputs[0]); node != nullptr;) {
    const auto varies = [&](TensorId id) { return flow[id] != decoder::Dependence::kNothing; };
    const auto input = std::ranges::find_if(node->inputs, varies);
    if (node->op->family->writes_state || std::ranges::count_if(node->inputs, varies) != 1) break;
    chain.push_back(node);
    if (decoder::OnlyOpenAxis(graph[*input].dims()) == 1 && graph[*input].dims()[1] == length) {
      after_cut = chain.size();
      cut = *input;
    }
    node = editor.ExclusiveProducer(*input);
  }
  chain.resize(after_cut);
  graph.axes.push_back({kScoredAxis, AxisKind::kLength, graph.axes[0].extent});
  const Dim scored = Dim::Axis(1, graph.axes[1]);
  const auto slice = [&](Builder& builder, TensorId id, TensorId into) {
    return builder.Slice(id, 1, length - Min(length, scored), INT32_MAX, into);
  };
  if (chain.empty()) {
    const TensorId output = graph.outputs[0];
    Node& last = *editor.Producer(output);
    editor.Replace(last, [&](Builder& builder) {
      slice(builder, AppendWithNewOutput(builder, last), output);
    });
    return;
  }
  Node& first = *chain.back();
  const TensorId rows = graph.AddTensor({.name = "scored_rows", .type = graph[cut].type});
  editor.Insert(first, [&](Builder& builder) { slice(builder, cut, rows); });
  editor.SetInput(first, std::ranges::find(first.inputs, cut) - first.inputs.begin(), rows);
  Substitution shorten({graph[rows].dims()[1], scored});
  for (Node* node : chain) node->attributes.Substitute(shorten);
}

}  // namespace

void MakeDecoder(Graph& graph, const DecoderOptions& options) {
  static constexpr Pass kBefore[] = {
      {"recognize rms norms", passes::RecognizeRmsNorms},
      {"recognize attention", [](Graph& own) { passes::RecognizeAttention(own); }},
  };
  static constexpr Pass kAfter[] = {
      {"unflatten layers", UnflattenLayers},
      {"remove identities", passes::RemoveIdentities},
      {"remove dead nodes", passes::RemoveDeadNodes},
  };
  CheckOutput(graph, options.any_output);
  Simplify(graph);
  FreeUnreadConstants(graph);
  RunPasses(graph, kBefore);

  int32_t limit = std::max(options.context, kShortestDecoder);
  const Graph masked = graph;
  DropMasks(graph);
  limit = decoder::CausalLength(masked, decoder::PositionCount(graph, limit));
  const int32_t context = std::min(options.context, limit);
  const TensorId positions = decoder::TabulatePositions(graph, context);
  decoder::CheckTokensStayApart(graph);
  decoder::CacheAttention(graph, positions, context);
  CountTokens(graph, context);
  RunPasses(graph, kAfter);
  ScoreLastRows(graph);
  InferOpenShapes(graph);
  SetExtents(graph, Ints{std::min(kShortestDecoder, context), context});
  FreeUnreadConstants(graph);
  MakeNamesUnique(graph);
  Validate(graph);
}

}  // namespace octavo
