#include "quantizer/rewrite/rewrite.h"

#include <set>
#include <utility>

#include "graph/edit/builder.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "quantizer/rewrite/recurrent.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr Pass kCleanUp[] = {
    {"merge duplicates", passes::MergeDuplicates},
    {"cancel round trips", passes::CancelRoundTrips},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"merge duplicates", passes::MergeDuplicates},
    {"merge requantizations", passes::MergeRequantizations},
    {"remove dead nodes", passes::RemoveDeadNodes},
};

// Quantized values, and their range if that is found at run time.
struct Coded {
  TensorId codes = kNoTensor;
  TensorId range = kNoTensor;
};

class Rewriter {
 public:
  Rewriter(const Graph& source, const Plan& plan)
      : source_(source),
        plan_(plan),
        result_{source, {}},
        graph_(result_.graph),
        builder_(graph_, "") {
    graph_.nodes.clear();
  }

  Rewritten Run() {
    for (const auto& [id, format] : plan_.states) states_[id] = QuantizeStored(id, format);
    for (TensorId& id : graph_.inputs) WrapIo(id, /*is_input=*/true);
    for (size_t i = 0; i < source_.nodes.size(); ++i) {
      WithContext(Describe(source_.nodes[i]), [&] { WrapNode(i); });
    }
    for (TensorId& id : graph_.outputs) WrapIo(id, /*is_input=*/false);
    return std::move(result_);
  }

 private:
  // A new tensor for the values of `id`.
  TensorId Twin(TensorId id, DataType type, const Quantization& quantization) {
    Tensor twin = graph_[id];
    if (twin.source.empty() && !twin.is_constant()) twin.source = twin.name;
    if (!twin.is_constant()) twin.name += std::string("/") + Name(type);
    twin.type = type;
    twin.quantization = quantization;
    twin.trained_range.reset();
    twin.kind = TensorKind::kActivation;
    twin.data = nullptr;
    return graph_.AddTensor(std::move(twin));
  }
  TensorId Twin(TensorId id, const Format& format) {
    return Twin(id, format.type, format.quantization);
  }

  TensorId NewRange(TensorId id) {
    return graph_.AddTensor({.name = graph_[id].name + "/range", .shape = {2}});
  }

  TensorId QuantizeStored(TensorId id, const Format& format) {
    const TensorId twin = Twin(id, format);
    graph_[twin].kind = graph_[id].kind;
    if (!graph_[id].data) return twin;
    Bytes stored(graph_.View(twin).bytes());
    FromReal(graph_.View(twin), graph_[id].values<float>(), stored);
    graph_[twin].data = MakeData(stored);
    return twin;
  }

  void Emit(const Operator& op, std::vector<TensorId> inputs, std::vector<TensorId> outputs,
            Attributes attributes = {}) {
    while (inputs.back() == kNoTensor) inputs.pop_back();
    std::string name = graph_[outputs[0]].name;
    if (&op == &ops::kDequantize) name += "/float";
    builder_.Append(
        {std::move(name), &op, std::move(inputs), std::move(outputs), std::move(attributes)});
  }

  // The float tensor to read in place of `id`.
  TensorId Readable(TensorId id) {
    const auto state = states_.find(id);
    return state == states_.end() ? id : builder_.Dequantized(state->second);
  }

  // Converts anything that `rescale` takes to the twin of `like`.
  Coded Rescale(std::vector<TensorId> inputs, TensorId like, const Format& format,
                const Attributes& clamp = {}) {
    const Coded result{Twin(like, format), format.dynamic ? NewRange(like) : kNoTensor};
    Emit(ops::kRescale, std::move(inputs),
         format.dynamic ? std::vector{result.codes, result.range} : std::vector{result.codes},
         clamp);
    return result;
  }

  Coded Encode(TensorId id, const Format& format) {
    if (graph_[id].is_constant()) return {QuantizeStored(id, format)};
    const TensorId values = Readable(id);
    if (format.dynamic) return Rescale({values}, id, format);
    const TensorId codes = Twin(values, format);
    Emit(ops::kQuantize, {values}, {codes});
    return {codes};
  }

  void Decode(const Coded& coded, TensorId into) {
    Emit(coded.range == kNoTensor ? ops::kDequantize : ops::kRescale, {coded.codes, coded.range},
         {into});
  }

  // The quantized end takes over the name.
  void WrapIo(TensorId& id, bool is_input) {
    const auto format = plan_.io.find(id);
    if (format == plan_.io.end()) return;
    const auto [entry, added] = io_.try_emplace(id);
    if (added) {
      entry->second = is_input ? Twin(id, format->second) : Encode(id, format->second).codes;
      if (is_input) Decode({entry->second}, id);
      Tensor& floats = graph_[id];
      graph_[entry->second].name = floats.name;
      if (floats.source.empty()) floats.source = floats.name;
      floats.name += "/float";
    }
    id = entry->second;
  }

  // Replaces the layer's filter if it is a constant, and its bias if `layer` has scales.
  void QuantizeParameters(size_t index, Node& node, const LayerScales& layer) {
    const Node& original = source_.nodes[index];
    const NodeSettings& settings = plan_.nodes[index].settings;
    if (source_[original.inputs[ops::kFilter]].is_constant()) {
      const LayerWeights weights(source_, original);
      const Tensor& filter = source_[original.inputs[ops::kFilter]];
      if (!CanKeepCodes(filter, weights, settings, layer)) {
        node.inputs[ops::kFilter] = graph_.AddTensor(
            QuantizeFilter(filter, *node.op, weights.filter,
                           ChooseWeightScales(weights, settings, layer), settings));
        result_.layers[node.inputs[ops::kFilter]] = index;
      }
    }
    if (layer.input == 0) return;
    const TensorView bias = source_.View(InputOf(original, ops::kBias));
    node.inputs.resize(3);
    node.inputs[ops::kBias] = graph_.AddTensor(
        QuantizeBias(node.name + "/bias",
                     bias.present() ? ToReal(bias, bias.data)
                                    : Floats(source_[original.outputs[0]].shape.last()),
                     graph_[node.inputs[ops::kFilter]].quantization.scales, layer.input,
                     layer.wide ? DataType::kInt64 : DataType::kInt32));
  }

  void WrapNode(size_t index) {
    Node node = source_.nodes[index];
    const NodePlan& plan = plan_.nodes[index];
    builder_.set_prefix(node.name);
    if (node.op == &ops::kAssign && states_.contains(node.inputs[0])) {
      node.inputs = {states_[node.inputs[0]],
                     Encode(node.inputs[ops::kAssignValue], plan_.states.at(node.inputs[0])).codes};
      return builder_.Append(std::move(node));
    }
    std::vector<TensorId> ranges(node.inputs.size(), kNoTensor);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool converts = plan.quantized && plan.inputs[i];
      const Coded operand =
          converts ? Encode(node.inputs[i], *plan.inputs[i]) : Coded{Readable(node.inputs[i])};
      node.inputs[i] = operand.codes;
      ranges[i] = operand.range;
    }
    if (plan.quantized && node.op == &ops::kResizeBilinear)
      node.attributes.Set(ops::kExactPositions, true);
    if (plan.strict) node.attributes.Set(kStrict, true);
    if (!plan.quantized) {
      if (HasFloatWeights(source_, source_.nodes[index]) &&
          plan.settings.weight_bits != kFloatWeightBits) {
        QuantizeParameters(index, node, {});
      }
      const auto is_stored = [&](TensorId id) {
        return id == kNoTensor || graph_[id].is_constant();
      };
      if (IsRecurrent(node) && !node.frozen && plan.settings.weight_bits != kFloatWeightBits &&
          std::all_of(node.inputs.begin() + ops::kInputWeights, node.inputs.end(), is_stored)) {
        QuantizeRecurrent(graph_, node, plan.settings, nullptr);
      }
      graph_.nodes.push_back(std::move(node));
    } else if (plan.dynamic() && plan.output) {
      const TensorId output = node.outputs[0];
      Decode(WrapDynamic(index, std::move(node), ranges), output);
    } else {
      WrapStatic(index, std::move(node));
    }
  }

  void WrapStatic(size_t index, Node node) {
    const NodePlan& plan = plan_.nodes[index];
    if (IsLayer(node)) {
      QuantizeParameters(index, node,
                         {plan.inputs[0]->scale(), plan.float_sums ? 0 : plan.output->scale(),
                          plan.inputs[0]->type == DataType::kInt16});
    }
    if (node.op == &ops::kClip && node.attributes.size() == 0) node.op = &ops::kRequantize;
    const std::vector<TensorId> floats = node.outputs;
    for (size_t i = 0; i < floats.size(); ++i) {
      if (graph_[floats[i]].type == DataType::kFloat32 && !plan.float_sums)
        node.outputs[i] = Twin(floats[i], plan.OutputFormat(i));
    }
    if (plan.recurrent) QuantizeRecurrent(graph_, node, plan.settings, &*plan.recurrent);
    const std::vector<TensorId> codes = node.outputs;
    builder_.Append(std::move(node));
    for (size_t i = 0; i < floats.size(); ++i) {
      if (codes[i] != floats[i]) Decode({codes[i]}, floats[i]);
    }
  }

  TensorId ConvertTo(TensorId target, TensorId values, TensorId range) {
    return builder_.Add(ops::kRescale, {values, range, kNoTensor, kNoTensor, target}, {},
                        builder_.Temporary(DataType::kInt8, Format::Dynamic().quantization));
  }

  // Brings all operands that carry real values to one range, which it returns.
  TensorId JoinRanges(const NodePlan& plan, Node& node, const std::vector<TensorId>& ranges) {
    std::vector<size_t> operands;
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (plan.inputs[i]) operands.push_back(i);
    }
    if (operands.size() == 1 && ranges[operands[0]] != kNoTensor) return ranges[operands[0]];
    std::vector<TensorId> known;
    for (const size_t i : operands) {
      const Quantization fixed = graph_[node.inputs[i]].quantization;
      known.push_back(ranges[i] != kNoTensor
                          ? ranges[i]
                          : builder_.Constant(
                                {2}, {fixed.scales[0], static_cast<float>(fixed.zero_points[0])}));
    }
    const TensorId joined = NewRange(node.outputs[0]);
    Emit(ops::kJoinRanges, known, {joined});
    for (const size_t i : operands) node.inputs[i] = ConvertTo(joined, node.inputs[i], ranges[i]);
    return joined;
  }

  Coded WrapDynamic(size_t index, Node node, std::vector<TensorId> ranges) {
    const Format& format = *plan_.nodes[index].output;
    const TensorId output = node.outputs[0];
    Attributes clamp;
    if (GraphNode(graph_, node).has(ops::kClamp))
      clamp.Set(GraphNode(graph_, node).attribute(ops::kClamp));
    node.attributes.Erase(ops::kClamp);
    const auto append = [&](std::vector<TensorId> outputs) {
      node.outputs = std::move(outputs);
      builder_.Append(node);
      return node.outputs[0];
    };
    const DynamicForm form = DynamicFormOf(node);
    if (form == DynamicForm::kClamp)
      return Rescale({node.inputs[0], ranges[0]}, output, format, clamp);
    if (form == DynamicForm::kSoftmax) {
      node.op = &ops::kDynamicSoftmax;
      node.inputs.push_back(ranges[0]);
      return {append({Twin(output, format)})};
    }
    if (form == DynamicForm::kProduct) {
      if (IsLayer(node)) QuantizeParameters(index, node, {});
      const TensorId bias = InputOf(node, node.op->rule.bias);
      Quantization sums{graph_[node.inputs[ops::kFilter]].quantization.scales,
                        {0},
                        graph_[output].shape.rank() - 1};
      for (float& scale : sums.scales)
        scale = std::max(scale * graph_[node.inputs[0]].quantization.scales[0], 1e-37F);
      node.inputs = {node.inputs[0], node.inputs[ops::kFilter], kNoTensor, ranges[0], ranges[1]};
      return Rescale(
          {append({builder_.Temporary(DataType::kInt32, sums)}), ranges[0], ranges[1], bias},
          output, format, clamp);
    }
    if (form == DynamicForm::kArithmetic) {
      node.op = node.op == &ops::kMul
                    ? &ops::kDynamicMul
                    : (node.op == &ops::kAdd ? &ops::kDynamicAdd : &ops::kDynamicSub);
      node.inputs.insert(node.inputs.end(), ranges.begin(), ranges.end());
      node.attributes = {};
      const TensorId sums = builder_.Temporary(DataType::kInt32);
      const TensorId range = NewRange(sums);
      return Rescale({append({sums, range}), range}, output, format, clamp);
    }
    const TensorId range = JoinRanges(plan_.nodes[index], node, ranges);
    if (node.op == &ops::kPad && InputOf(node, ops::kPadValue) == kNoTensor &&
        GraphNode(graph_, node).get(ops::kPadMode) == ops::PadMode::kConstant) {
      // The code of zero is known only with the range.
      node.inputs = {node.inputs[0], ConvertTo(range, builder_.Constant({1}, {0}), kNoTensor)};
    }
    const Coded moved{append({Twin(output, format)}), range};
    return clamp.size() == 0 ? moved : Rescale({moved.codes, range}, output, format, clamp);
  }

  const Graph& source_;
  const Plan& plan_;
  Rewritten result_;
  Graph& graph_;
  Builder builder_;
  std::map<TensorId, TensorId> states_;
  std::map<TensorId, TensorId> io_;
};

}  // namespace

Graph Wrap(const Graph& source, const Plan& plan) { return Rewriter(source, plan).Run().graph; }

Rewritten Rewrite(const Graph& source, const Plan& plan, const PassObserver& observer) {
  Rewritten rewritten = Rewriter(source, plan).Run();
  if (observer) observer("wrap", rewritten.graph);
  RunPasses(rewritten.graph, kCleanUp, observer);
  return rewritten;
}

void RestoreNames(Graph& graph) {
  std::set<std::string> taken;
  for (const TensorId id : graph.inputs) taken.insert(graph[id].name);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) taken.insert(graph[id].name);
  }
  const std::set<TensorId> outputs(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      Tensor& tensor = graph[id];
      if (tensor.source.empty() || outputs.contains(id) || !taken.insert(tensor.source).second)
        continue;
      tensor.name = std::exchange(tensor.source, {});
    }
  }
  MakeNamesUnique(graph);
}

}  // namespace octavo
