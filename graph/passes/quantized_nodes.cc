// Turns float nodes that a model has put between conversions into integer ones.

#include "graph/passes/quantized_nodes.h"

#include <algorithm>
#include <optional>

#include "graph/edit/budget.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/edit/widen.h"
#include "graph/ir/format.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "graph/passes/onnx_rounding.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::passes {
namespace {

// Where the node puts the axis that has the scales, if it stays whole.
std::optional<int32_t> FollowAxis(const GraphNode& node, int32_t axis) {
  const auto permutation = node.get(ops::kPermutation);
  const int place = permutation.empty() ? SameAxis(node.output(0).shape, node.input(0).shape, axis)
                                        : InversePermutation(permutation)[axis];
  return place < 0 ? std::nullopt : std::optional(place);
}

void RearrangeBeforeDequantize(Editor& editor, Node& node) {
  const Node* source = editor.Producer(node.inputs[0], ops::kDequantize);
  if (source == nullptr) return;
  const TensorId codes = source->inputs[0];
  const Tensor tensor = editor[codes];
  Quantization quantization = tensor.quantization;
  if (quantization.scales.size() > 1) {
    const std::optional<int32_t> axis = FollowAxis(editor.View(node), quantization.axis);
    if (!axis || !tensor.is_constant()) return;
    quantization.axis = *axis;
  }
  editor.Replace(node, [&](Builder& builder) {
    const TensorId input =
        tensor.is_constant() ? builder.Constant(tensor.type, tensor.shape, tensor.data) : codes;
    const TensorId moved = builder.Add(*node.op, {input}, node.attributes);
    editor[moved].quantization = quantization;
    builder.Add(ops::kDequantize, {moved}, {}, node.outputs[0]);
  });
}

void RearrangeAfterQuantize(Editor& editor, Node& quantize) {
  std::vector<Node*> chain;
  TensorId floats = quantize.inputs[0];
  for (Node* link = editor.ExclusiveProducer(floats);
       link != nullptr && link->op->traits.rearranges; link = editor.ExclusiveProducer(floats)) {
    chain.insert(chain.begin(), link);
    floats = link->inputs[0];
  }
  if (chain.empty()) return;
  const TensorId output = quantize.outputs[0];
  const Attributes attributes = quantize.attributes;
  editor.Replace(quantize, [&](Builder& builder) {
    TensorId codes =
        builder.Add(ops::kQuantize, {floats}, attributes, builder.TemporaryLike(output));
    for (const Node* link : chain) {
      codes = builder.Add(*link->op, {codes}, link->attributes,
                          link == chain.back() ? output : kNoTensor);
    }
  });
  for (Node* link : chain) editor.Remove(*link);
}

// The codes that a float tensor was made from, if any.
TensorId CodesOf(const Editor& editor, TensorId id) {
  const Node* source = editor.Producer(id, ops::kDequantize);
  return source == nullptr ? kNoTensor : source->inputs[0];
}

// Moves a `dequantize` past a node that only picks codes, where no `quantize` follows to fuse it
// with. Such nodes spell out the depth of a convolution or pool, which then finds its codes.
void PickBeforeDequantize(Editor& editor, Node& node) {
  const bool picks = node.op == &ops::kSlice || node.op == &ops::kConcat ||
                     node.op == &ops::kMaxPool || node.op == &ops::kPad;
  const auto quantizes = [](const Node* reader) { return reader->op == &ops::kQuantize; };
  if (!picks || std::ranges::any_of(editor.Readers(node.outputs[0]), quantizes)) return;
  const Graph& graph = editor.graph();
  std::vector<TensorId> codes;
  for (const TensorId id : node.inputs) {
    const TensorId own = codes.emplace_back(CodesOf(editor, id));
    if (own == kNoTensor || graph[own].is_constant() || !IsCodeType(graph[own].type) ||
        !ops::CheckSameCodes(graph.View(own), graph.View(codes[0])).ok())
      return;
  }
  editor.Replace(node, [&](Builder& builder) {
    builder.Add(ops::kDequantize, {builder.Add(*node.op, codes, node.attributes)}, {},
                node.outputs[0]);
  });
}

// Replaces the real operands by codes. False if one has none.
bool UseCodes(Editor& editor, Node& node) {
  Graph& graph = editor.graph();
  const QuantizationRule& rule = node.op->rule;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    TensorId& id = node.inputs[i];
    if (id == kNoTensor || graph[id].type != DataType::kFloat32) continue;
    const TensorId codes = CodesOf(editor, id);
    if (i != rule.bias) {
      if (codes == kNoTensor || !IsCodeType(graph[codes].type)) return false;
      id = codes;
      continue;
    }
    const TensorView stored = graph.View(codes == kNoTensor ? id : codes);
    if (!stored.is_constant()) return false;
    const Floats real = ToReal(stored, stored.data);
    const Tensor& input = graph[node.inputs[0]];
    id = graph.AddTensor(QuantizeBias(
        node.name + "/bias", real, graph[node.inputs[ops::kFilter]].quantization.scales,
        input.quantization.scales[0],
        input.type == DataType::kInt16 ? DataType::kInt64 : DataType::kInt32));
  }
  return true;
}

// No vector kernel computes on int16 with a zero point, so float is far faster.
bool ComputesOnOffsetWords(const Graph& graph, const Node& node, TensorId output) {
  const auto is_offset = [&](TensorId id) { return IsOffsetInt16(graph, id); };
  return node.op->rule.output != OutputRange::kSameAsInputs &&
         node.op->family != &ops::kUnaryFamily &&
         (is_offset(output) || std::ranges::any_of(node.inputs, is_offset));
}

void AppendRoundingOnce(Builder& builder, Node node) {
  RoundOnce(node);
  builder.Append(std::move(node));
}

TensorId Requantized(Builder& builder, TensorId codes, TensorId like) {
  Graph& graph = builder.graph();
  if (ops::CheckSameCodes(graph.View(codes), graph.View(like)).ok()) return codes;
  const TensorId result = builder.TemporaryLike(like);
  AppendRoundingOnce(builder, {graph[result].name, &ops::kRequantize, {codes}, {result}});
  return result;
}

// Appends the node, with any rescaling that its operator's rule asks for, to write `output`.
void AppendInteger(Builder& builder, Node node, TensorId output, const Range& clamp) {
  Graph& graph = builder.graph();
  const OutputRange rule = node.op->rule.output;
  const auto is_codes = [&](TensorId id) {
    return id != kNoTensor && !graph[id].quantization.empty();
  };
  TensorId result = output;
  if (rule == OutputRange::kSameAsInputs && std::ranges::count_if(node.inputs, is_codes) == 1) {
    result = builder.TemporaryLike(*std::ranges::find_if(node.inputs, is_codes));
  } else if (rule == OutputRange::kSameAsInputs) {
    for (TensorId& id : node.inputs) id = is_codes(id) ? Requantized(builder, id, output) : id;
  } else if (rule != OutputRange::kMeasured && node.op->family != &ops::kUnaryFamily) {
    const Format fixed = Format::Fixed(rule, graph[output].type);
    result = builder.Temporary(fixed.type, fixed.quantization);
  }
  const bool clamps = clamp != Range{-INFINITY, INFINITY};
  if (ops::CheckSameCodes(graph.View(result), graph.View(output)).ok()) {
    result = clamps && !CanClamp(*node.op) ? builder.TemporaryLike(output) : output;
  }
  node.outputs = {result};
  if (result != output) {
    AppendRoundingOnce(builder, node);
    node = {node.name + "/rescaled", &ops::kRequantize, {result}, {output}};
  }
  if (clamps) AddClamp(graph, node, clamp);
  AppendRoundingOnce(builder, std::move(node));
}

// Makes one integer node of `quantize` and the float node before it, and gives the latter. With
// `exact`, only if it then rounds as ONNX specifies.
std::optional<Node> Fuse(Editor& editor, Node& quantize, bool exact) {
  Graph& graph = editor.graph();
  Node* producer = editor.ExclusiveProducer(quantize.inputs[0]);
  Range clamp{-INFINITY, INFINITY};
  while (producer != nullptr && producer->op == &ops::kClip &&
         CodesOf(editor, producer->inputs[0]) == kNoTensor) {
    clamp = ComposeClamps(ClampOf(graph, *producer), clamp);
    producer = editor.ExclusiveProducer(producer->inputs[0]);
  }
  if (producer == nullptr || producer->outputs.size() != 1 ||
      producer->op->rule.output == OutputRange::kNotQuantized)
    return {};
  const Node original = *producer;
  Node node = original;
  const TensorId output = quantize.outputs[0];
  if (!UseCodes(editor, node)) return {};
  if (exact && !CanRoundOnce(graph, node, output)) {
    // Back ends have their own exp, which would move a few codes.
    if (node.op == &ops::kSoftmax) producer->attributes.Set(kStrict, true);
    return {};
  }
  if (ComputesOnOffsetWords(graph, node, output)) return {};
  node.attributes.Erase(kStrict);
  bool fused = true;
  editor.Insert(quantize, [&](Builder& builder) {
    // A mixture of types or scales that no kernel takes is still right in float.
    try {
      AppendInteger(builder, node, output, clamp);
      for (const Node& added : graph.nodes) {
        ThrowIfFailed(CheckNode(GraphNode(graph, added)));
        fused = fused && !(exact && MisroundsHalves(GraphNode(graph, added)));
      }
    } catch (const Error& error) {
      using enum ErrorKind;
      const ErrorKind kind = error.kind();
      if (kind != kInvalidNode && kind != kUnsupported && kind != kTensorLimit) throw;
      fused = false;
    }
    if (!fused) graph.nodes.clear();
  });
  if (!fused) return {};
  editor.Remove(quantize);
  return original;
}

// A function of int16 may become a table, which is thousands of times the size of its node.
void RequireRoomForTables(Editor& editor) {
  uint64_t bytes = 0;
  editor.ForEach([&](const Node& node) {
    if (node.op->family != &ops::kUnaryFamily) return;
    const TensorId codes = CodesOf(editor, node.inputs[0]);
    if (codes != kNoTensor && editor[codes].type == DataType::kInt16)
      bytes += sizeof(int16_t) << 16;
  });
  Budget(0).Require(bytes);
}

// Weights of 4 bits arrive one to a byte.
void PackNarrowWeights(Editor& editor, Node& layer) {
  if (layer.op->family != &ops::kWeightedSumFamily ||
      editor[layer.inputs[0]].type == DataType::kInt16)
    return;
  Node* dequantize = editor.Producer(layer.inputs[ops::kFilter], ops::kDequantize);
  Node& reader = dequantize != nullptr ? *dequantize : layer;
  const size_t operand = dequantize != nullptr ? 0 : ops::kFilter;
  Tensor filter = editor[reader.inputs[operand]];
  const auto is_narrow = [](int8_t code) { return code >= -8 && code <= 7; };
  if (!filter.is_constant() || filter.type != DataType::kInt8 ||
      filter.quantization.zero_points != Ints{0} ||
      !std::ranges::all_of(filter.values<int8_t>(), is_narrow))
    return;
  filter.data = PackInt4(filter.values<int8_t>());
  filter.type = DataType::kInt4;
  editor.SetInput(reader, operand, editor.graph().AddTensor(std::move(filter)));
}

}  // namespace

void PreferSignedCodes(Graph& graph) {
  // Each tensor that is seen from outside, or as plain integers, keeps an unsigned twin.
  std::map<TensorId, TensorId> twins;
  for (size_t i = 0, count = graph.tensors.size(); i < count; ++i) {
    const TensorId id{static_cast<int32_t>(i)};
    if (graph[id].type != DataType::kUInt8 || graph[id].quantization.empty()) continue;
    twins[id] = graph.AddTensor(graph[id]);
    graph[id] = WithOtherSign(graph[id]);
  }
  Builder builder(graph, "unsigned");
  const auto as_unsigned = [&](TensorId id) {
    if (!twins.contains(id)) return id;
    return builder.Add(ops::kRequantize, {id}, {}, graph.AddTensor(graph[twins[id]]));
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op != &ops::kCast) {
      Lower(graph, node);
      graph.nodes.push_back(std::move(node));
      continue;
    }
    node.inputs[0] = as_unsigned(node.inputs[0]);
    const TensorId output = node.outputs[0];
    if (twins.contains(output)) node.outputs[0] = twins[output];
    graph.nodes.push_back(node);
    if (twins.contains(output)) builder.Add(ops::kRequantize, {node.outputs[0]}, {}, output);
  }
  for (TensorId& id : graph.outputs) id = as_unsigned(id);
}

void RearrangeCodes(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op->traits.rearranges) {
      RearrangeBeforeDequantize(editor, node);
    } else if (node.op == &ops::kQuantize) {
      RearrangeAfterQuantize(editor, node);
    } else {
      PickBeforeDequantize(editor, node);
    }
  });
}

void FuseQuantizedNodes(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.op->traits.converts; }))
    return;
  CancelRoundTrips(graph);
  Editor editor(graph);
  RequireRoomForTables(editor);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kQuantize) {
      Fuse(editor, node, /*exact=*/true);
    } else if (node.op == &ops::kRequantize) {
      RoundOnce(node);
      Lower(graph, node);
    }
  });
  editor.ForEach([&](Node& node) { PackNarrowWeights(editor, node); });
}

std::vector<Node> FuseInexactNodes(Graph& graph) {
  std::vector<Node> fused;
  {
    Editor editor(graph);
    editor.ForEach([&](Node& node) {
      // Only ONNX's conversions state their ties. What a recipe has left in float stays so.
      if (node.op != &ops::kQuantize || !editor.View(node).has(ops::kTies)) return;
      if (const std::optional<Node> source = Fuse(editor, node, /*exact=*/false))
        fused.push_back(*source);
    });
  }
  if (!fused.empty()) RemoveDeadNodes(graph);
  return fused;
}

}  // namespace octavo::passes
