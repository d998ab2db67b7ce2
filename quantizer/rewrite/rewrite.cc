#include "quantizer/rewrite/rewrite.h"

#include <set>
#include <utility>

#include "graph/edit/builder.h"
#include "graph/edit/cache.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "quantizer/prepare/decoder.h"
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

bool HasFloat32Steps(const Operator& op) {
  if (op.family != &ops::kUnaryFamily) return &op == &ops::kLayerNorm;
  return static_cast<const ops::UnaryOperator&>(op).steps != float32_steps::Function::kNone;
}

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

  TensorId QuantizeStored(TensorId id, const Format& format) {
    const TensorId twin = Twin(id, format);
    graph_[twin].kind = graph_[id].kind;
    if (!graph_[id].data) return twin;
    Bytes stored(graph_.View(twin).bytes());
    FromReal(graph_.View(twin), graph_[id].values<float>(), stored);
    graph_[twin].data = MakeData(stored);
    return twin;
  }

  void Emit(const Operator& op, std::vector<TensorId> inputs, std::vector<TensorId> outputs) {
    std::string name = graph_[outputs[0]].name;
    if (&op == &ops::kDequantize) name += "/float";
    builder_.Append({std::move(name), &op, std::move(inputs), std::move(outputs)});
  }

  // The float tensor to read in place of `id`.
  TensorId Readable(TensorId id) {
    const auto state = states_.find(id);
    return state == states_.end() ? id : builder_.Dequantized(state->second);
  }

  TensorId Encode(TensorId id, const Format& format) {
    if (graph_[id].is_constant()) return QuantizeStored(id, format);
    const TensorId values = Readable(id);
    const TensorId codes = Twin(values, format);
    Emit(ops::kQuantize, {values}, {codes});
    return codes;
  }

  void Decode(TensorId codes, TensorId into) { Emit(ops::kDequantize, {codes}, {into}); }

  // With a scale for each image of a convolution, or each row of a product.
  TensorId EncodeRows(const Node& layer) {
    TensorId values = Readable(layer.inputs[0]);
    if (layer.op != &ops::kFullyConnected) return Encode(values, Format::PerRow(1));
    const int32_t depth = graph_[layer.inputs[ops::kFilter]].shape[1];
    if (builder_.rank(values) == 0 || builder_.dims(values).last() != depth)
      values = builder_.Reshape(values, {-1, depth});
    return Encode(values, Format::PerRow(builder_.rank(values) - 1));
  }

  TensorId StoreAsTable(TensorId constant) {
    const Dims dims = builder_.dims(constant);
    const Tensor table = QuantizeTable(graph_[builder_.Reshape(constant, {-1, dims.last()})]);
    return builder_.Reshape(builder_.Dequantized(graph_.AddTensor(table)), dims);
  }

  // The quantized end takes over the name.
  void WrapIo(TensorId& id, bool is_input) {
    const auto format = plan_.io.find(id);
    if (format == plan_.io.end()) return;
    const auto [entry, added] = io_.try_emplace(id);
    if (added) {
      entry->second = is_input ? Twin(id, format->second) : Encode(id, format->second);
      if (is_input) Decode(entry->second, id);
      Tensor& floats = graph_[id];
      graph_[entry->second].name = floats.name;
      if (floats.source.empty()) floats.source = floats.name;
      floats.name += "/float";
    }
    id = entry->second;
  }

  // For a layer whose filter is a constant.
  TensorId QuantizeWeights(size_t index, const LayerScales& layer) {
    const Node& original = source_.nodes[index];
    const NodePlan& plan = plan_.nodes[index];
    const TensorId id = original.inputs[ops::kFilter];
    const Tensor& filter = source_[id];
    const auto add = [&](Tensor rounded) {
      return result_.layers.emplace(graph_.AddTensor(std::move(rounded)), index).first->first;
    };
    if (plan.self_scaled && original.op == &ops::kFullyConnected &&
        filter.type == DataType::kFloat32 && BlockOf(plan.settings, filter.shape[1]) > 0)
      return add(QuantizeTable(filter, plan.settings));
    const LayerWeights weights(source_, original);
    if (CanKeepCodes(filter, weights, plan.settings, layer)) return id;
    return add(QuantizeFilter(filter, *original.op, weights.filter,
                              ChooseWeightScales(weights, plan.settings, layer), plan.settings));
  }

  // A decoder's tied table is its layer's weights, and stays one constant.
  TensorId QuantizeLookUp(size_t index) {
    const Node& lookup = source_.nodes[index];
    const Node* tied = is_decoder_ ? FindTiedLayer(source_, lookup) : nullptr;
    if (tied == nullptr)
      return graph_.AddTensor(
          QuantizeTable(source_[lookup.inputs[0]], plan_.nodes[index].settings));
    const size_t layer = tied - source_.nodes.data();
    if (!tables_.contains(layer)) tables_[layer] = QuantizeWeights(layer, {});
    return tables_[layer];
  }

  // Replaces the layer's filter if it is a constant, and its bias if `layer` has scales.
  void QuantizeParameters(size_t index, Node& node, const LayerScales& layer) {
    const Node& original = source_.nodes[index];
    if (tables_.contains(index) && layer.input == 0) {
      node.inputs[ops::kFilter] = tables_[index];
    } else if (source_[original.inputs[ops::kFilter]].is_constant()) {
      node.inputs[ops::kFilter] = QuantizeWeights(index, layer);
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
    // The source has tensors such as "node/0" too, and `verify` pairs tensors by name.
    builder_.set_prefix(node.name + "/operand");
    if (node.op == &ops::kAssign && states_.contains(node.inputs[0])) {
      node.inputs = {states_[node.inputs[0]],
                     Encode(node.inputs[ops::kAssignValue], plan_.states.at(node.inputs[0]))};
      return builder_.Append(std::move(node));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i >= plan.inputs.size() || !plan.inputs[i]) {
        node.inputs[i] = Readable(node.inputs[i]);
      } else if (plan.inputs[i]->per_row()) {
        node.inputs[i] = EncodeRows(node);
      } else {
        node.inputs[i] = Encode(node.inputs[i], *plan.inputs[i]);
        if (!plan.quantized) node.inputs[i] = builder_.Dequantized(node.inputs[i]);
      }
    }
    if (plan.stored_rows)
      node.inputs[*plan.stored_rows] = StoreAsTable(node.inputs[*plan.stored_rows]);
    if (!plan.rounded_output) return WrapOperator(index, std::move(node));
    const TensorId output = node.outputs[0];
    const TensorId unrounded = node.outputs[0] = Twin(output, DataType::kFloat32, {});
    WrapOperator(index, std::move(node));
    Decode(Encode(unrounded, *plan.rounded_output), output);
  }

  // For a node whose data has been converted.
  void WrapOperator(size_t index, Node node) {
    const NodePlan& plan = plan_.nodes[index];
    if (plan.quantized && node.op == &ops::kResizeBilinear)
      node.attributes.Set(ops::kExactPositions, true);
    if (plan.strict) node.attributes.Set(kStrict, true);
    if (plan.float32_steps && HasFloat32Steps(*node.op)) node.attributes.Set(kFloat32Steps, true);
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
    } else if (plan.self_scaled) {
      WrapSelfScaled(index, std::move(node));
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
      if (codes[i] != floats[i]) Decode(codes[i], floats[i]);
    }
  }

  void WrapSelfScaled(size_t index, Node node) {
    if (IsLayer(node)) {
      QuantizeParameters(index, node, {});
    } else if (node.op == &ops::kAttention) {
      node.attributes.Set(ops::kInIntegers, true);
    } else if (node.op == &ops::kCachedAttention) {
      UseInt8Cache(graph_, node);
    } else {
      node.inputs[0] = QuantizeLookUp(index);
      node.op = &ops::kEmbedding;
      node.attributes = {};
    }
    builder_.Append(std::move(node));
  }

  const Graph& source_;
  const Plan& plan_;
  Rewritten result_;
  Graph& graph_;
  Builder builder_;
  std::map<TensorId, TensorId> states_;
  std::map<TensorId, TensorId> io_;
  bool is_decoder_ = IsDecoder(source_);
  std::map<size_t, TensorId> tables_;  // By the index of the layer that each is tied to.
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
