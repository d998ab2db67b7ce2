#include "tests/fuzz/graphs.h"

#include <algorithm>

#include "graph/ir/check.h"
#include "graph/lowering/lower.h"
#include "graph/recurrent/build.h"
#include "support/error.h"
#include "tests/kernels/cases.h"
#include "tests/support/quantizing.h"

namespace octavo::fuzz {
namespace {

using testing::Net;

Graph Convolutional() {
  Net net;
  const Attributes same{{ops::kSamePadding, Ints{1}}};
  const TensorId padded = net.Add(ops::kPad, {net.Input({1, 4, 4, 3})},
                                  {{ops::kAmounts, Ints{0, 0, 1, 1, 1, 1, 0, 0}}});
  const TensorId first = net.Relu(net.Add(ops::kMul, {net.Conv(padded, 4, 3), net.Random({4})}));
  const TensorId second = net.Add(ops::kDepthwiseConv, {first, net.Random({1, 3, 3, 4})}, same);
  const TensorId sum = net.Add(ops::kAdd, {net.Conv(second, 4), first});
  const TensorId joined = net.Add(ops::kConcat, {sum, first}, {{ops::kAxis, Ints{1}}});
  const TensorId pooled = net.Add(ops::kAveragePool, {joined}, {{ops::kWindowSize, Ints{8, 4}}});
  return net.Finish({net.Add(ops::kSoftmax, {net.Dense(pooled, 5)})});
}

Graph Attention() {
  Net net;
  const TensorId x = net.Add(ops::kLayerNorm, {net.Input({3, 4}), net.Random({4}), net.Random({4})},
                             {{ops::kEpsilon, Floats{1e-5F}}});
  const TensorId scores =
      net.Add(ops::kMatMul, {net.Dense(x, 4), x}, {{ops::kTransposed, Ints{0, 1}}});
  const TensorId masked = net.Add(ops::kAdd, {scores, net.Constant({3}, {0, 0, -1e9F})});
  const TensorId mixed =
      net.FakeQuant(net.Add(ops::kMatMul, {net.Add(ops::kSoftmax, {masked}), x}), -2, 2);
  return net.Finish({net.Add(ops::kMul, {mixed, net.Add(ops::kLogistic, {mixed})})});
}

Graph Indexing() {
  Net net;
  const TensorId x = net.Input({4, 4});
  const TensorId at = testing::AddInput(net.graph, {"at", DataType::kInt32, {2, 2}});
  const TensorId picked = net.Add(ops::kGatherElements, {x, at});
  const TensorId changed = net.Add(ops::kScatterElements, {x, at, picked});
  const TensorId values = net.Add(ops::kGatherNd, {changed, at});
  const TensorId rows = net.Add(ops::kSlice, {changed}, {{ops::kRanges, Ints{1, 3, 1, 0, 4, 1}}});
  return net.Finish({net.Add(ops::kScatterNd, {x, at, values}),
                     net.Add(ops::kGather, {rows, at}, {{ops::kAxis, Ints{1}}})});
}

Graph Recurrent(const Operator& op, bool elaborate) {
  Net net;
  RecurrentInputs inputs;
  inputs[ops::kSequence] = net.Input({2, 3, 5});
  for (int gate = &op == &ops::kGru ? 1 : 0; gate < ops::kGateCount; ++gate) {
    inputs[ops::kInputWeights + gate] = net.Random({4, 5});
    inputs[ops::kRecurrentWeights + gate] = net.Random({4, elaborate ? 6 : 4});
    inputs[ops::kGateBiases + gate] = net.Random({4});
    if (elaborate) inputs[ops::kNormWeights + gate] = net.Random({4});
    if (elaborate && gate != ops::kCandidate) inputs[ops::kPeepholes + gate] = net.Random({4});
  }
  if (elaborate) inputs[ops::kProjection] = net.Random({6, 4});
  inputs[ops::kFirstCell] =
      net.graph.AddTensor({.name = "cell", .shape = {2, 4}, .kind = TensorKind::kState});
  Builder builder(net.graph, "rnn");
  const RecurrentOutputs outputs = AddRecurrent(builder, op, inputs, {});
  builder.Assign(inputs[ops::kFirstCell], outputs.cell);
  return net.Finish({outputs.sequence});
}

Graph OpenImage() {
  Net net;
  const TensorId x = net.OpenInput({1, 5, 4, 3}, {"batch", "height", "width"}, {{"height", 9}});
  const TensorId small =
      net.Conv(x, 4, 3, {{ops::kSamePadding, Ints{1}}, {ops::kStrides, Ints{2, 2}}});
  const Dims image = net.graph[x].dims();
  const TensorId large =
      net.Add(ops::kResizeBilinear, {small}, {{ops::kSize, Dims{image[1], image[2]}}});
  const TensorId rows =
      net.Add(ops::kReshape, {large}, {{ops::kShape, Dims{image[0], image[1] * image[2], 4}}});
  const TensorId scores = net.Add(ops::kMatMul, {rows, rows}, {{ops::kTransposed, Ints{0, 1}}});
  return net.Finish({net.Add(ops::kMean, {scores}, {{ops::kAxes, Ints{1}}})});
}

template <typename List>
void Repeat(List& list, size_t size) {
  const size_t known = list.size();
  list.resize(size);
  for (size_t i = known; known > 0 && i < size; ++i) list[i] = list[i - known];
}

// Each change may leave the graph invalid, but never with an index out of range.
class Mutator {
 public:
  Mutator(Graph& graph, Random& random) : graph_(graph), random_(random) {}

  void Change(const Graph& donor) {
    if (graph_.nodes.empty()) return Append(donor);
    Node& node = random_.From(graph_.nodes);
    const TensorId id = AnyTensor();
    switch (random_.Below(12)) {
      case 0:
      case 1:
      case 2: return ChangeAttribute(node);
      case 3:
      case 4:
      case 5: return ChangeShape(graph_[id]);
      case 6: return ChangeScale(graph_[id]);
      case 7: return ChangeType(graph_[id]);
      case 8: return ChangeValues(id);
      case 9: return ChangeOperator(node);
      case 10: return Rewire(node, id);
      default: return Append(donor);
    }
  }

  // Fits data and scales to the new shapes and types, and derives the rest.
  void Settle() {
    for (Tensor& tensor : graph_.tensors) {
      Quantization& quantization = tensor.quantization;
      const int64_t size = ByteSize(tensor.type, tensor.shape);
      if (!tensor.data || size == std::ssize(*tensor.data)) continue;
      if (size < 1 || size > int64_t{kMaxFileBytes}) throw Error("too large");
      Bytes data(tensor.data->begin(), tensor.data->end());
      Repeat(data, size);
      tensor.data = MakeData(data);
      if (quantization.scales.size() < 2 || quantization.axis >= tensor.shape.rank()) continue;
      Repeat(quantization.scales, tensor.shape[quantization.axis]);
      quantization.zero_points.resize(1);
    }
    for (Node& node : graph_.nodes) {
      InferShapes(graph_, node);
      Lower(graph_, node);
    }
    Validate(graph_);
  }

 private:
  TensorId AnyTensor() { return TensorId(random_.Below(graph_.tensors.size())); }
  int32_t Integer(int32_t old) { return static_cast<int32_t>(random_.Integer(old)); }

  void ChangeAttribute(Node& node) {
    if (node.op->family->attributes.empty()) return;
    const AttributeSpec& spec = random_.From(node.op->family->attributes);
    const AttributeView old = GraphNode(graph_, node).attribute(spec);
    size_t count = spec.count != AttributeSpec::kAnyCount ? spec.count : old.size();
    if (count == 0 || (spec.count == AttributeSpec::kAnyCount && random_.OneIn(6)))
      count = 1 + random_.Below(12);
    Ints ints(old.ints.begin(), old.ints.end());
    Floats floats(old.floats.begin(), old.floats.end());
    ints.resize(count, 1);
    floats.resize(count, 1);
    const size_t at = random_.Below(count);
    ints[at] = Integer(ints[at]);
    floats[at] = random_.Real(floats[at]);
    if (spec.type == AttributeType::kInts) node.attributes.Set(spec, ints);
    if (spec.type == AttributeType::kFloats) node.attributes.Set(spec, floats);
    if (random_.OneIn(8)) node.attributes.Erase(spec);
  }

  void ChangeShape(Tensor& tensor) {
    tensor.open_shape.clear();
    const int rank = tensor.shape.rank();
    if (rank == 0 || random_.OneIn(8)) {
      const auto axis = static_cast<int>(random_.Below(rank + 1));
      const Ints extents =
          (random_.OneIn(2) ? WithAxis(tensor.shape, axis) : WithoutAxis(tensor.shape, axis))
              .values();
      tensor.shape = ToShape(extents);
      return;
    }
    int32_t& extent = tensor.shape[static_cast<int>(random_.Below(rank))];
    const int32_t old = extent;
    extent = Integer(old);
    if (old == 1 || random_.OneIn(3)) return;
    for (Tensor& other : graph_.tensors) {  // Extents that must agree still do.
      for (int axis = 0; axis < other.shape.rank(); ++axis) {
        if (other.shape[axis] == old && !other.is_open()) other.shape[axis] = extent;
      }
    }
  }

  void ChangeScale(Tensor& tensor) {
    const Quantization old = tensor.quantization;
    if (old.empty()) return;
    Quantization changed = old;
    const CodeRange range = RangeOf(tensor.type);
    float& scale = random_.From(changed.scales);
    if (random_.OneIn(2)) {
      scale = random_.Real(scale);
    } else {
      changed.zero_points[0] = Clamp(Integer(changed.zero_points[0]), range.min, range.max);
    }
    for (Tensor& other : graph_.tensors) {
      if (other.quantization == old) other.quantization = changed;
    }
  }

  void ChangeType(Tensor& chosen) {
    const DataType old = chosen.type;
    const auto type = static_cast<DataType>(random_.Below(kDataTypeCount));
    const bool all = !random_.OneIn(3);
    const bool scaled = (IsCodeType(type) || type == DataType::kInt4) != random_.OneIn(8);
    for (Tensor& tensor : graph_.tensors) {
      if (all ? tensor.type != old : &tensor != &chosen) continue;
      tensor.type = type;
      tensor.quantization.zero_points = {0};
      if (tensor.quantization.empty()) tensor.quantization.scales = {0.05F};
      if (!scaled) tensor.quantization = {};
    }
  }

  // Constants become inputs and back, so that indices and weights are also met at run time.
  void ChangeValues(TensorId id) {
    Tensor& tensor = graph_[id];
    if (std::erase(graph_.inputs, id) > 0) {
      tensor.kind = random_.OneIn(4) ? TensorKind::kState : TensorKind::kConstant;
      tensor.data = MakeData(Ints{1, 0});
      tensor.open_shape.clear();
    } else if (tensor.data && random_.OneIn(3)) {
      tensor.kind = TensorKind::kActivation;
      tensor.data = nullptr;
      graph_.inputs.push_back(id);
    } else if (tensor.data) {
      Bytes data(tensor.data->begin(), tensor.data->end());
      random_.Scribble({reinterpret_cast<char*>(data.data()), data.size()});
      tensor.data = MakeData(data);
    }
  }

  void ChangeOperator(Node& node) {
    const Family* family = node.op->family;
    const bool related = !random_.OneIn(3);
    do node.op = random_.From(AllOperators());
    while (related && node.op->family != family);
    if (node.op->family != family) node.attributes = {};
  }

  void Rewire(Node& node, TensorId id) {
    switch (random_.Below(5)) {
      case 0: return graph_.outputs.push_back(id);
      case 1: return node.inputs.push_back(id);
      case 2: return node.inputs.resize(1 + random_.Below(node.inputs.size()));
      default: random_.From(node.inputs) = random_.OneIn(4) ? kNoTensor : id;
    }
  }

  // The donor reads one of our tensors in place of its first input, cut or repeated to fit.
  void Append(const Graph& donor) {
    if (donor.inputs.empty() || !donor.axes.empty() ||
        graph_.nodes.size() + donor.nodes.size() > 48)
      return;
    const Tensor& wanted = donor[donor.inputs[0]];
    TensorId source = random_.OneIn(4) ? AnyTensor() : graph_.outputs.back();
    if (random_.OneIn(2)) {
      Builder builder(graph_, "link");
      const auto count = static_cast<int32_t>(wanted.shape.elements());
      const auto have =
          static_cast<int32_t>(std::clamp<int64_t>(builder.shape(source).elements(), 1, count));
      source = builder.Add(ops::kTile, {builder.Reshape(source, {-1})},
                           {{ops::kRepeats, Ints{(count - 1) / have + 1}}});
      source = builder.Reshape(builder.Slice(source, 0, 0, count), wanted.shape);
    }
    std::vector<TensorId> renamed;
    for (Tensor tensor : donor.tensors) {
      if (!wanted.quantization.empty() && tensor.quantization == wanted.quantization)
        tensor.quantization = graph_[source].quantization;
      renamed.push_back(graph_.AddTensor(std::move(tensor)));
    }
    renamed[Index(donor.inputs[0])] = source;
    const auto rename = [&](std::vector<TensorId> ids) {
      for (TensorId& id : ids) id = id == kNoTensor ? id : renamed[Index(id)];
      return ids;
    };
    for (const Node& node : donor.nodes) {
      graph_.nodes.push_back(
          {node.name, node.op, rename(node.inputs), rename(node.outputs), node.attributes});
    }
    for (const TensorId id : std::span(donor.inputs).subspan(1))
      graph_.inputs.push_back(renamed[Index(id)]);
    graph_.outputs = rename(donor.outputs);
  }

  Graph& graph_;
  Random& random_;
};

}  // namespace

std::vector<Graph> SeedNetworks() {
  return {Convolutional(),
          Attention(),
          Indexing(),
          OpenImage(),
          Recurrent(ops::kLstm, false),
          Recurrent(ops::kLstm, true),
          Recurrent(ops::kGru, false)};
}

std::vector<Graph> SeedGraphs() {
  std::vector<Graph> graphs = SeedNetworks();
  for (const Graph& network : SeedNetworks()) {
    const RandomSamples samples(2);
    for (const std::string recipe : {"io = 'int8'", "extends = 'int16'\nio = 'int16'",
                                     "extends = 'dynamic'", "extends = 'int4'"}) {
      graphs.push_back(
          testing::QuantizeBy(network, recipe + "\nestimator = 'minmax'", &samples).graph);
    }
  }
  for (const testing::KernelFamily family : testing::kKernelFamilies) {
    for (uint32_t seed = 0; seed < 12; ++seed)
      graphs.push_back(ToGraph(*testing::MakeKernelCase(family, seed).model));
  }
  return graphs;
}

std::optional<Graph> MutateGraph(const Graph& graph, const Graph& donor, Random& random) {
  for (int tries = 0; tries < 4; ++tries) {
    try {
      Graph changed = graph;
      Mutator mutator(changed, random);
      do mutator.Change(donor);
      while (random.OneIn(3));
      mutator.Settle();
      return changed;
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

}  // namespace octavo::fuzz
