// Replaces what a model computes from the positions of its tokens by rows of constant tables.

#include <algorithm>
#include <map>
#include <utility>

#include "graph/compile/runner.h"
#include "graph/edit/budget.h"
#include "graph/edit/builder.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "graph/passes/decoder.h"
#include "graph/passes/decoder_steps.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::decoder {
namespace {

// The tensors that follow from the length alone, and that meet the tokens.
std::vector<TensorId> FindPositional(const Graph& graph) {
  const Flow flow(graph);
  std::vector<TensorId> found;
  for (const Node& node : graph.nodes) {
    if (flow.TokenInputs(node).empty()) continue;
    for (const TensorId id : node.inputs) {
      if (flow[id] != Dependence::kLength || std::ranges::count(found, id) > 0) continue;
      const Dims dims = graph[id].dims();
      const int axis = OnlyOpenAxis(dims);
      if (axis < 0 || dims[axis].value() != LengthOf(graph).value())
        throw Error("{} may mix tokens, or depend on their number", Describe(node));
      found.push_back(id);
    }
  }
  return found;
}

// The values of those tensors, with a row for each position.
class Tables {
 public:
  explicit Tables(const Graph& graph) : tensors_(FindPositional(graph)) {
    part_ = Subgraph(graph, {}, tensors_);
    Builder builder(part_, "table");
    for (TensorId& id : part_.outputs) {
      const Dims dims = builder.dims(id);
      id = builder.Transpose(id, MovingAxis(dims.rank(), OnlyOpenAxis(dims), 0));
    }
  }

  const std::vector<TensorId>& tensors() const { return tensors_; }

  std::vector<Bytes> At(int32_t length) const {
    if (tensors_.empty()) return {};
    const Graph fixed = FixedAt(part_, Ints{length});
    const OwnedModel model = Compile(fixed);
    Budget(model.bytes().size()).Require(model->arena_bytes());
    Runner runner(model, RunOptions{.backend = "reference"});
    runner.Invoke();
    std::vector<Bytes> tables;
    for (const TensorId id : fixed.outputs) {
      if (fixed[id].shape[0] != length) throw Error("a table of positions ends");
      tables.push_back(AsBytes(runner.output(tables.size())));
    }
    return tables;
  }

 private:
  std::vector<TensorId> tensors_;
  Graph part_;
};

}  // namespace

int32_t PositionCount(const Graph& graph, int32_t limit) {
  const Tables tables(graph);
  constexpr int32_t kFew = kShortestDecoder - 1;
  const std::vector<Bytes> first = tables.At(kFew);
  const auto starts = [](const Bytes& part, const Bytes& whole) {
    return std::equal(part.begin(), part.end(), whole.begin());
  };
  const int32_t count = LongestThat(
      limit, [&](int32_t length) { return std::ranges::equal(first, tables.At(length), starts); });
  if (count == 0) throw Error("what it makes of a position depends on the length of the text");
  return count;
}

TensorId TabulatePositions(Graph& graph, int32_t context) {
  const Tables tables(graph);
  std::vector<Bytes> values = tables.At(std::max(context, kShortestDecoder));
  std::vector<Node> later = std::exchange(graph.nodes, {});
  Builder builder(graph, "positions");
  const Dim length = LengthOf(graph);
  const TensorId positions = graph.AddTensor({.name = "positions", .type = DataType::kInt32});
  const TensorId zero = builder.Scalar(positions, 0);
  const TensorId one = builder.Scalar(positions, 1);
  builder.Add(ops::kArange, {zero, one}, {{ops::kCount, Dims{length}}}, positions);
  std::map<TensorId, TensorId> replaced;
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorId id = tables.tensors()[i];
    Dims dims = builder.dims(id);
    const int axis = OnlyOpenAxis(dims);
    const Dims row = WithoutAxis(dims, axis);
    const Shape shape = {context, row.elements().fixed()};
    values[i].resize(ByteSize(builder.type(id), shape));
    const TensorId table = builder.Constant(builder.type(id), shape, MakeData(std::move(values[i])),
                                            builder.TemporaryLike(id));
    TensorId rows = builder.Add(ops::kGather, {table, positions});
    if (dims.elements(0, axis) != 1) {
      rows = builder.Transpose(builder.Reshape(rows, WithAxis(row, 0, length)),
                               MovingAxis(dims.rank(), 0, axis));
    }
    dims[axis] = length;
    replaced[id] = builder.Reshape(rows, dims);
  }
  for (Node& node : later) {
    for (TensorId& id : node.inputs) id = replaced.contains(id) ? replaced[id] : id;
    graph.nodes.push_back(std::move(node));
  }
  graph.outputs.push_back(positions);  // Nothing need read them yet.
  passes::RemoveDeadNodes(graph);
  graph.outputs.pop_back();
  InferOpenShapes(graph);
  return positions;
}

}  // namespace octavo::decoder
