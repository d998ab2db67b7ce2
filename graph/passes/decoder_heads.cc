// Finds how attention's operands are rotated and repeated, and lets `cached_attention` do that.
//
// The nodes before an operand that are linear in some earlier tensor are run over the whole
// context. Ones show the cosines and sines, and random values show whether those explain all that
// happens.

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "graph/compile/runner.h"
#include "graph/edit/builder.h"
#include "graph/edit/cache.h"
#include "graph/edit/open_axes.h"
#include "graph/passes/decoder_steps.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::decoder {
namespace {

struct Rotation {
  int32_t pairs = 0;
  bool interleaved = false;
  Floats cosines = {};  // [context, pairs]
  Floats sines = {};

  int32_t First(int32_t pair) const { return interleaved ? 2 * pair : pair; }
  int32_t Second(int32_t pair) const { return First(pair) + (interleaved ? 1 : pairs); }
  bool operator==(const Rotation&) const = default;
};

// The same values as [batch, length, the rest].
TensorId AsRows(Builder& builder, TensorId id, int32_t batch) {
  const Dims dims = builder.dims(id);
  const int axis = OnlyOpenAxis(dims);
  const Dim length = LengthOf(builder.graph());
  if (axis > 1 && dims.elements(1, axis) != 1)
    id = builder.Transpose(id, MovingAxis(dims.rank(), axis, 1));
  return builder.Reshape(id, {batch, length, FloorDivide(dims.elements(), length * batch)});
}

// Runs the nodes from a source to an operand. Both are given as rows of heads.
class Probe {
 public:
  Probe(const Graph& graph, TensorId source, TensorId operand, int32_t depth, int32_t context)
      : runner_(Compile(FixedAt(Wrap(graph, source, operand), Ints{context}))),
        depth_(depth),
        context_(context),
        from_(runner_.model().tensor(runner_.model().inputs()[0]).shape),
        to_(runner_.model().tensor(runner_.model().outputs()[0]).shape) {}

  // Nothing unless neighbouring heads of the operand are one of the source's, all turned alike.
  std::optional<Rotation> Explain() {
    std::mt19937 random;
    Floats given(from_.elements());
    for (float& value : given) value = 1 + static_cast<float>(random() >> 8) * 0x1p-24F;
    const Floats found = Run(given);
    if (Explains({}, given, found)) return Rotation();
    int32_t turned = 0;
    for (int32_t position = 0; position < context_; ++position) {
      for (int32_t i = turned; i < depth_; ++i) {
        if (found[Start(to_, position, 0) + i] != given[Start(from_, position, 0) + i])
          turned = i + 1;
      }
    }
    for (const bool interleaved : {false, true}) {
      const Rotation rotation = ReadAngles({turned / 2, interleaved});
      if (Explains(rotation, given, found)) return rotation;
    }
    return {};
  }

 private:
  // The inverse of AsRows comes first.
  static Graph Wrap(const Graph& graph, TensorId source, TensorId operand) {
    Graph part = Subgraph(graph, {source}, {operand});
    std::vector<Node> later = std::exchange(part.nodes, {});
    Builder builder(part, "probe");
    const Dims dims = builder.dims(source);
    const int axis = OnlyOpenAxis(dims);
    const Dims rows = builder.dims(AsRows(builder, source, graph[operand].shape[0]));
    part.nodes.clear();
    part.inputs = {builder.Temporary(DataType::kFloat32)};
    part[part.inputs[0]].SetDims(rows);
    TensorId values = part.inputs[0];
    if (axis > 1) {
      values = builder.Reshape(values, WithAxis(WithoutAxis(dims, axis), 1, dims[axis]));
      values = builder.Transpose(values, MovingAxis(dims.rank(), 1, axis));
    }
    builder.Reshape(values, dims, source);
    std::ranges::move(later, std::back_inserter(part.nodes));
    return part;
  }

  size_t Start(const Shape& shape, int64_t row, int32_t head) const {
    return static_cast<size_t>(row * shape[2] + int64_t{head} * depth_);
  }

  Floats Run(const Floats& values) {
    std::ranges::copy(std::as_bytes(std::span(values)), runner_.input(0).begin());
    runner_.Invoke();
    const auto* result = reinterpret_cast<const float*>(runner_.output(0).data());
    return {result, result + to_.elements()};
  }

  Rotation ReadAngles(Rotation rotation) {
    Floats ones(from_.elements());
    for (size_t at = 0; at < ones.size(); at += depth_) {
      for (int32_t i = 0; i < rotation.pairs; ++i) ones[at + rotation.First(i)] = 1;
    }
    const Floats found = Run(ones);
    for (int32_t position = 0; position < context_; ++position) {
      for (int32_t i = 0; i < rotation.pairs; ++i) {
        rotation.cosines.push_back(found[Start(to_, position, 0) + rotation.First(i)]);
        rotation.sines.push_back(found[Start(to_, position, 0) + rotation.Second(i)]);
      }
    }
    return rotation;
  }

  bool Explains(const Rotation& rotation, const Floats& given, const Floats& found) const {
    const int32_t group = to_[2] / from_[2];
    for (int64_t row = 0; row < int64_t{to_[0]} * context_; ++row) {
      const auto angles = static_cast<size_t>(row % context_ * rotation.pairs);
      for (int32_t head = 0; head < to_[2] / depth_; ++head) {
        const float* x = &given[Start(from_, row, head / group)];
        const float* y = &found[Start(to_, row, head)];
        if (!std::equal(x + 2 * rotation.pairs, x + depth_, y + 2 * rotation.pairs)) return false;
        for (int32_t i = 0; i < rotation.pairs; ++i) {
          const float cosine = rotation.cosines[angles + i];
          const float sine = rotation.sines[angles + i];
          const int32_t a = rotation.First(i);
          const int32_t b = rotation.Second(i);
          const float error = std::abs(x[a] * cosine - x[b] * sine - y[a]) +
                              std::abs(x[b] * cosine + x[a] * sine - y[b]);
          if (!(error <= 1e-6F * (std::abs(cosine) + std::abs(sine)))) return false;
        }
      }
    }
    return true;
  }

  Runner runner_;
  int32_t depth_;
  int32_t context_;
  Shape from_;
  Shape to_;
};

// A tensor that an operand is linear in.
struct Source {
  TensorId tensor;
  int32_t heads;
  std::vector<int> nodes;  // Between the two.
};

class Cacher {
 public:
  Cacher(Graph& graph, TensorId positions, int32_t context)
      : graph_(graph), before_(graph), flow_(graph), positions_(positions), context_(context) {}

  void Run() {
    graph_.nodes.clear();
    for (const Node& node : before_.nodes) {
      if (node.op == &ops::kAttention) {
        Replace(node);
      } else {
        graph_.nodes.push_back(node);
      }
    }
  }

 private:
  // Linear parts with equal signatures compute the same, so one probe serves all layers.
  struct Signature {
    struct Step {
      const Operator* op;
      std::vector<int64_t> inputs;
      Attributes attributes;
      bool operator==(const Step&) const = default;
    };

    Dims source;
    int32_t depth;
    std::vector<Step> steps = {};
    bool operator==(const Signature&) const = default;
  };

  bool IsLinear(const Node& node) const {
    const auto varying =
        std::ranges::count_if(node.inputs, [&](TensorId id) { return flow_.HasTokens(id); });
    return !GraphNode(before_, node).has(ops::kClamp) &&
           before_[node.outputs[0]].type == DataType::kFloat32 &&
           (node.op->traits.moves_data || node.op == &ops::kNeg ||
            (node.op == &ops::kGather && !flow_.HasTokens(node.inputs[ops::kIndices])) ||
            (node.op == &ops::kMul && varying == 1) ||
            ((node.op == &ops::kAdd || node.op == &ops::kSub) && varying == 2));
  }

  // The farthest comes first, and the operand itself last.
  std::deque<Source> SourcesOf(TensorId operand, int32_t depth) const {
    constexpr size_t kMostNodes = 64;
    const int64_t heads = before_[operand].shape.last() / depth;
    const int64_t head_size = before_[operand].shape.elements() / heads;
    std::deque<Source> sources;
    std::vector<int> nodes;
    for (std::set<int> pending = {flow_.Writer(operand)}; nodes.size() < kMostNodes;) {
      const int last = *pending.rbegin();
      if (last < 0) break;
      const Node& node = before_.nodes[last];
      const int64_t size = before_[node.outputs[0]].shape.elements();
      if (pending.size() == 1 && size % head_size == 0 && heads % (size / head_size) == 0)
        sources.push_front({node.outputs[0], static_cast<int32_t>(size / head_size), nodes});
      if (!IsLinear(node)) break;
      pending.erase(last);
      nodes.push_back(last);
      for (const TensorId id : flow_.TokenInputs(node)) pending.insert(flow_.Writer(id));
    }
    if (sources.empty()) throw Error("its attention reads the tokens themselves");
    return sources;
  }

  Signature SignatureOf(const Source& source, int32_t depth) const {
    Signature signature{before_[source.tensor].dims(), depth};
    for (const int index : source.nodes) {
      const Node& node = before_.nodes[index];
      std::vector<int64_t> inputs;
      for (const TensorId id : node.inputs) {
        const auto own =
            std::ranges::find(source.nodes, flow_.HasTokens(id) ? flow_.Writer(id) : -1);
        inputs.push_back(flow_.HasTokens(id) ? -2 - (own - source.nodes.begin())
                                             : static_cast<int64_t>(id));
      }
      signature.steps.push_back({node.op, inputs, node.attributes});
    }
    return signature;
  }

  // The index of its rotation in `rotations_`, where 0 turns nothing, or -1 if it is no rotation.
  int Measure(const Source& source, TensorId operand, int32_t depth) {
    if (source.nodes.empty()) return 0;
    Signature signature = SignatureOf(source, depth);
    for (const auto& [known, rotation] : measured_) {
      if (known == signature) return rotation;
    }
    int index = -1;
    if (auto rotation = Probe(before_, source.tensor, operand, depth, context_).Explain()) {
      index = static_cast<int>(std::ranges::find(rotations_, *rotation) - rotations_.begin());
      if (index == std::ssize(rotations_)) rotations_.push_back(std::move(*rotation));
    }
    measured_.emplace_back(std::move(signature), index);
    return index;
  }

  struct Choice {
    std::array<TensorId, 3> sources;
    int32_t key_heads;
    int rotation;
  };

  // Where no earlier tensors explain the operands, it takes those as they are, with no rotation.
  Choice Choose(const Node& node, int32_t heads, int32_t depth) {
    const auto find = [&](ops::AttentionInput role, int32_t count, int rotation) {
      for (const Source& source : SourcesOf(node.inputs[role], depth)) {
        if (source.heads == count && Measure(source, node.inputs[role], depth) == rotation)
          return source.tensor;
      }
      return kNoTensor;
    };
    for (const Source& keys : SourcesOf(node.inputs[ops::kKey], depth)) {
      const int rotation = Measure(keys, node.inputs[ops::kKey], depth);
      if (rotation < 0) continue;
      const Choice choice{
          {find(ops::kQuery, heads, rotation), keys.tensor, find(ops::kValue, keys.heads, 0)},
          keys.heads,
          rotation};
      if (std::ranges::count(choice.sources, kNoTensor) == 0) return choice;
    }
    return {{node.inputs[0], node.inputs[1], node.inputs[2]}, heads, 0};
  }

  // The tensor whose rows the three are cut from, in order, if there is one.
  TensorId JoinedSource(const std::array<TensorId, 3>& parts) const {
    const TensorId whole = before_.nodes[flow_.Writer(parts[0])].inputs[0];
    const Shape& shape = before_[whole].shape;
    int32_t next = 0;
    for (const TensorId id : parts) {
      const Node& node = before_.nodes[flow_.Writer(id)];
      if (node.op != &ops::kSlice || node.inputs[0] != whole || shape.rank() != 3 ||
          OnlyOpenAxis(before_[id].dims()) != 1)
        return kNoTensor;
      const auto ranges = GraphNode(before_, node).get(ops::kRanges);
      if (ranges[2] != 1 || before_[id].shape[0] != shape[0] || ranges[6] != next || ranges[8] != 1)
        return kNoTensor;
      next += before_[id].shape[2];
    }
    return next == shape[2] ? whole : kNoTensor;
  }

  std::array<TensorId, 2> AnglesOf(int index) {
    if (!angles_.contains(index)) {
      const Rotation& rotation = rotations_[index];
      const auto rows = [&](const char* name, const Floats& table) {
        Builder builder(graph_, name);
        return builder.Add(ops::kGather,
                           {builder.Constant({context_, rotation.pairs}, table), positions_});
      };
      angles_[index] = {rows("cosines", rotation.cosines), rows("sines", rotation.sines)};
    }
    return angles_[index];
  }

  void Replace(const Node& node) {
    const GraphNode view(before_, node);
    const ops::Attention shape = ops::ReadAttention(view);
    const int32_t depth = shape.keys.length;
    if (shape.values.length != depth)
      throw Error("the keys and values of {} differ in size", Describe(node));
    const auto [sources, key_heads, rotation] = Choose(node, shape.heads, depth);
    Node cached{node.name,
                &ops::kCachedAttention,
                {JoinedSource(sources), positions_},
                node.outputs,
                {{ops::kHeads, shape.heads}, {ops::kScoreScale, view.get(ops::kScoreScale)}}};
    AddFloatCache(graph_, cached, {shape.batch, key_heads, context_, depth});
    Builder builder(graph_, node.name);
    if (cached.inputs[0] == kNoTensor) {
      cached.inputs[0] = AsRows(builder, sources[0], shape.batch);
      cached.inputs.push_back(AsRows(builder, sources[1], shape.batch));
      cached.inputs.push_back(AsRows(builder, sources[2], shape.batch));
    }
    if (rotation > 0) {
      cached.inputs.resize(ops::kCosines, kNoTensor);
      for (const TensorId id : AnglesOf(rotation)) cached.inputs.push_back(id);
      if (rotations_[rotation].interleaved) cached.attributes.Set(ops::kInterleavedPairs, true);
    }
    builder.Append(std::move(cached));
  }

  Graph& graph_;
  const Graph before_;
  Flow flow_;
  TensorId positions_;
  int32_t context_;
  std::vector<std::pair<Signature, int>> measured_;
  std::vector<Rotation> rotations_ = {{}};
  std::map<int, std::array<TensorId, 2>> angles_;
};

}  // namespace

void CacheAttention(Graph& graph, TensorId positions, int32_t context) {
  Cacher(graph, positions, context).Run();
}

}  // namespace octavo::decoder
