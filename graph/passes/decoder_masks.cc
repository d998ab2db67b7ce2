// Runs the masks of attention, to see over how long a text they are causal.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graph/compile/runner.h"
#include "graph/edit/builder.h"
#include "graph/edit/layer.h"
#include "graph/edit/open_axes.h"
#include "graph/passes/decoder.h"
#include "graph/passes/decoder_steps.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::decoder {
namespace {

constexpr int kQueryAxis = 2;  // Of a mask.
// PyTorch builds a mask from int64 index pairs, which for 8192 tokens take a gigabyte each. So
// only this many of its rows are computed at a time.
constexpr int32_t kRowsAtOnce = 256;

// Computes some rows of a tensor. The choice moves up through each node that allows it.
class RowPicker {
 public:
  RowPicker(Graph& graph, TensorId rows)
      : graph_(graph), flow_(graph), builder_(graph, "rows"), rows_(rows) {}

  TensorId Pick(TensorId id, int axis, int depth = 0) {
    if (axis < 0 || graph_[id].dims()[axis] == 1) return id;  // It is broadcast.
    TensorId& picked = picked_.try_emplace({id, axis}, kNoTensor).first->second;
    constexpr int kMaxDepth = 200;
    if (picked == kNoTensor && flow_.Writer(id) >= 0 && depth < kMaxDepth)
      picked = PickBefore(graph_.nodes[flow_.Writer(id)], axis, depth + 1);
    if (picked == kNoTensor) picked = builder_.Add(ops::kGather, {id, rows_}, {{ops::kAxis, axis}});
    return picked;
  }

 private:
  // Nothing if the node needs all rows of its inputs.
  TensorId PickBefore(Node node, int axis, int depth) {
    const TensorId output = node.outputs[0];
    Dims to = builder_.dims(output);
    const Dims from = builder_.dims(node.inputs[0]);
    const GraphNode view(graph_, node);
    const auto pick = [&](int input, int own) {
      node.inputs[input] = Pick(node.inputs[input], own, depth);
    };
    if (node.op->traits.elementwise || (node.op == &ops::kConcat && view.get(ops::kAxis) != axis)) {
      for (int i = 0; i < std::ssize(node.inputs); ++i)
        pick(i, axis + builder_.rank(node.inputs[i]) - to.rank());
    } else if (node.op == &ops::kTile && from[axis] == 1) {
      Dims repeats = node.attributes.dims(ops::kRepeats);
      repeats[axis] = kRowsAtOnce;
      node.attributes.Set(ops::kRepeats, repeats);
    } else if (node.op == &ops::kTile && from[axis] == to[axis]) {
      pick(0, axis);
    } else if (node.op == &ops::kGatherNd && axis + 1 < builder_.rank(node.inputs[ops::kIndices])) {
      pick(ops::kIndices, axis);
    } else if (const int own = SameAxis(from, to, axis); node.op == &ops::kReshape && own >= 0) {
      pick(0, own);
      to[axis] = kRowsAtOnce;
      node.attributes.Set(ops::kShape, to);
    } else {
      return kNoTensor;
    }
    return builder_.Add(*node.op, node.inputs, node.attributes, builder_.TemporaryLike(output));
  }

  Graph& graph_;
  Flow flow_;
  Builder builder_;
  TensorId rows_;
  std::map<std::pair<TensorId, int>, TensorId> picked_;
};

// All that the node adds to its scores.
TensorId Addend(Builder& builder, const Node& attention) {
  TensorId sum = InputOf(attention, ops::kMask);
  const TensorId bias = InputOf(attention, ops::kScoreBias);
  if (sum != kNoTensor && builder.type(sum) == DataType::kBool) {
    const TensorId seen = builder.Constant({}, {0});
    const TensorId hidden = builder.Constant({}, {-INFINITY});
    sum = builder.Select(sum, seen, hidden);
  }
  if (sum == kNoTensor || bias == kNoTensor) return sum == kNoTensor ? bias : sum;
  return builder.Add(ops::kAdd, {sum, bias});
}

// A graph from the indices of some queries to their rows of the node's mask.
Graph MaskRows(Graph graph, const Node& attention) {
  Builder builder(graph, "mask");
  const TensorId addend = Addend(builder, attention);
  if (addend == kNoTensor || builder.dims(addend)[kQueryAxis] == 1 ||
      builder.dims(addend).last() == 1)
    throw Error("{} is not causal", Describe(attention));
  if (Flow(graph).HasTokens(addend))
    throw Error("the mask of {} depends on the tokens", Describe(attention));
  const TensorId rows =
      graph.AddTensor({.name = "rows", .type = DataType::kInt32, .shape = {kRowsAtOnce}});
  const TensorId picked = RowPicker(graph, rows).Pick(addend, kQueryAxis);
  return Subgraph(graph, {rows}, {picked});
}

// The first query that does not see exactly the keys up to its own, or else the length.
int32_t CountCausalRows(const Graph& mask, int32_t length) {
  const Graph fixed = FixedAt(mask, Ints{length});
  if (fixed[fixed.outputs[0]].shape.last() != length) throw Error("the mask has too few keys");
  Runner runner(Compile(fixed));
  for (int32_t first = 0; first < length; first += kRowsAtOnce) {
    auto* rows = reinterpret_cast<int32_t*>(runner.input(0).data());
    for (int32_t i = 0; i < kRowsAtOnce; ++i) rows[i] = std::min(first + i, length - 1);
    runner.Invoke();
    const std::span values(reinterpret_cast<const float*>(runner.output(0).data()),
                           runner.output(0).size() / sizeof(float));
    for (int32_t row = first; row < std::min(first + kRowsAtOnce, length); ++row) {
      for (size_t at = size_t{1} * (row - first) * length; at < values.size();
           at += size_t{kRowsAtOnce} * length) {
        const auto keys = values.subspan(at, length);
        if (std::ranges::count(keys.first(row + 1), 0.0F) != row + 1 ||
            !std::ranges::all_of(keys.subspan(row + 1),
                                 [](float value) { return value <= ops::kHidesScores; }))
          return row;
      }
    }
  }
  return length;
}

int32_t CausalLengthOf(const Graph& mask, int32_t limit) {
  const auto is_causal = [&](int32_t length) { return CountCausalRows(mask, length) == length; };
  // The first row that is not causal shows where a sliding window ends, which saves a search.
  int32_t rows = 0;
  const int32_t valid = LongestThat(limit, [&](int32_t length) {
    rows = CountCausalRows(mask, length);
    return length > kShortestDecoder || rows == length;
  });
  if (valid == 0 || (valid == limit && rows == limit)) return valid;
  return LongestThat(valid == limit ? std::max(rows, kShortestDecoder) : valid, is_causal);
}

}  // namespace

int32_t CausalLength(const Graph& graph, int32_t limit) {
  std::set<std::pair<TensorId, TensorId>> seen;
  for (const Node& node : graph.nodes) {
    if (node.op != &ops::kAttention ||
        !seen.emplace(InputOf(node, ops::kMask), InputOf(node, ops::kScoreBias)).second)
      continue;
    limit = CausalLengthOf(MaskRows(graph, node), limit);
    if (limit == 0) throw Error("{} has a bias, or a mask that is not causal", Describe(node));
  }
  if (seen.empty()) throw Error("it has no attention that Octavo recognizes");
  return limit;
}

}  // namespace octavo::decoder
