#include "quantizer/plan/plan.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/edit/cache.h"
#include "graph/edit/layer.h"
#include "graph/ir/summary.h"
#include "graph/recurrent/expand.h"
#include "quantizer/plan/growth.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

DataType TypeOf(const NodeSettings& settings) {
  return settings.activations == Precision::kInt16 ? DataType::kInt16 : DataType::kInt8;
}

// The nodes that only carry a recurrent cell to or from its node, and so must keep its 16 bits.
std::set<const Node*> FindCellCarriers(const Graph& graph) {
  std::set<TensorId> coming;
  std::set<TensorId> going;
  std::set<const Node*> carriers;
  const auto any_in = [](const std::vector<TensorId>& ids, const std::set<TensorId>& set) {
    return std::ranges::any_of(ids, [&](TensorId id) { return set.contains(id); });
  };
  const auto moves = [](const Node& node) {
    return node.op->rule.output == OutputRange::kSameAsInputs;
  };
  for (const Node& node : graph.nodes) {
    if (IsRecurrent(node)) going.insert(node.outputs[ops::kLastCell]);
    if (!moves(node) || !any_in(node.inputs, going)) continue;
    carriers.insert(&node);
    going.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (IsRecurrent(node)) coming.insert(node.inputs[ops::kFirstCell]);
    if (!moves(node) || !any_in(node.outputs, coming)) continue;
    carriers.insert(&node);
    coming.insert(node.inputs.begin(), node.inputs.end());
  }
  return carriers;
}

// By tensor, the most bits that the recipe gives a node that reads it, or an output that it is.
std::vector<int> FindWidestReaders(const Graph& graph, const ResolvedRecipe& recipe) {
  std::vector<int> bits(graph.tensors.size());
  for (const TensorId id : graph.outputs)
    bits[Index(id)] = recipe.io == IoType::kFloat ? BitsOf(Precision::kFloat) : 0;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor)
        bits[Index(id)] = std::max(bits[Index(id)], BitsOf(recipe[node].activations));
    }
  }
  return bits;
}

// The nodes whose results serve only as a float mask of attention, whose numbers have no range.
std::set<const Node*> FindMaskNodes(const Graph& graph) {
  std::set<TensorId> masks;
  std::set<TensorId> others(graph.outputs.begin(), graph.outputs.end());
  std::set<const Node*> nodes;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool own = node.outputs.size() == 1 && node.op->family->macs == nullptr &&
                     masks.contains(node.outputs[0]) && !others.contains(node.outputs[0]);
    if (own) nodes.insert(&node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool mask = own || (node.op == &ops::kAttention && i == ops::kMask);
      if (node.inputs[i] != kNoTensor && graph[node.inputs[i]].type == DataType::kFloat32)
        (mask ? masks : others).insert(node.inputs[i]);
    }
  }
  return nodes;
}

int64_t CountConstantElements(const Graph& graph) {
  std::set<TensorId> read;
  for (const Node& node : graph.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  int64_t elements = 0;
  for (const TensorId id : read)
    elements += IsFloatConstant(graph, id) ? graph[id].shape.elements() : 0;
  return elements;
}

bool LacksRange(const NodePlan& plan) {
  const auto lacks = [](const std::optional<Format>& format) {
    return format && format->per_row();
  };
  return lacks(plan.output) || std::ranges::any_of(plan.inputs, lacks);
}

// A smaller table is not worth its error.
bool IsEmbedding(const Graph& graph, const Node& node) {
  constexpr int64_t kSmallestTable = 4096;
  const GraphNode view(graph, node);
  return node.op == &ops::kGather && view.input(0).is_constant() && view.get(ops::kAxis) == 0 &&
         view.input(0).shape.rank() == 2 && view.input(0).elements() > kSmallestTable &&
         std::ranges::all_of(graph[node.inputs[0]].values<float>(),
                             [](float value) { return std::isfinite(value); });
}

class FormatPlanner {
 public:
  FormatPlanner(const Graph& graph, const ResolvedRecipe& recipe, TensorRanges& ranges,
                std::span<const StateLink> links)
      : graph_(graph), recipe_(recipe), ranges_(ranges), links_(links) {}

  // State is read before it is written, so the first walk only finds what formats it will have.
  Plan Run() {
    for (int walk = 0; walk < 2; ++walk) {
      plan_.nodes.clear();
      written_ = carried_;
      PlanInputs();
      for (const Node& node : graph_.nodes) {
        plan_.nodes.push_back(WithContext(Describe(node), [&] { return PlanNode(node); }));
      }
      PlanOutputs();
      for (const StateLink& link : links_) {
        const auto format = written_.find(graph_.outputs[link.output]);
        if (format != written_.end()) carried_[graph_.inputs[link.input]] = format->second;
      }
      if (carried_.empty()) break;
    }
    return std::move(plan_);
  }

 private:
  bool IsFloat(TensorId id) const {
    return id != kNoTensor && graph_[id].type == DataType::kFloat32;
  }

  Format FromRange(TensorId id, const NodeSettings& settings, bool symmetric) {
    const auto written = written_.find(id);
    std::optional<Range> range = ranges_.Find(id, settings);
    if (!range && written != written_.end()) range = written->second.range();
    if (range) return Format::Covering(*range, TypeOf(settings), symmetric);
    if (settings.dynamic && settings.activations == Precision::kInt8) return Format::PerRow();
    if (settings.dynamic) {
      throw Error("tensor '{}' is int16, and only int8 has ranges found at run time: {}",
                  graph_[id].name, HowToGiveRanges(recipe_));
    }
    throw Error("tensor '{}' has no range{}: {}; recipes 'dynamic' and 'weights' need no ranges",
                graph_[id].name, recipe_.calibrate ? "" : ", since the recipe does not calibrate",
                HowToGiveRanges(recipe_));
  }

  // As its producer wrote it, if that will do.
  Format Operand(TensorId id, const NodeSettings& settings, bool symmetric = false) {
    const auto written = written_.find(id);
    if (written != written_.end() && written->second.type == TypeOf(settings) &&
        (!symmetric || written->second.quantization.zero_points[0] == 0)) {
      return written->second;
    }
    return FromRange(id, settings, symmetric || settings.symmetric);
  }

  // The inputs that carry real values.
  std::vector<int> DataOperands(const Node& node) const {
    const QuantizationRule& rule = node.op->rule;
    std::vector<int> operands;
    for (int i = 0; i < std::ssize(node.inputs) && i != rule.first_parameter; ++i) {
      const bool constant_weights =
          IsLayer(node) && i == rule.weights && graph_[node.inputs[i]].is_constant();
      const bool mask = node.op == &ops::kAttention && i == ops::kMask;
      if (IsFloat(node.inputs[i]) && i != rule.bias && !constant_weights && !mask)
        operands.push_back(i);
    }
    return operands;
  }

  std::string WhyFloat(const Node& node, const NodeSettings& settings) const {
    const QuantizationRule& rule = node.op->rule;
    if (recipe_[node].ignored) return "it is on the ignore list";
    if (recipe_[node].at_float_end) return "it is cheap, and beside a float input or output";
    if (settings.activations == Precision::kFloat) return "the recipe asks for float";
    if (rule.output == OutputRange::kNotQuantized && node.op != &ops::kCachedAttention)
      return "the operator has no integer form";
    if ((IsLayer(node) || IsRecurrent(node)) && settings.weight_bits == kFloatWeightBits)
      return "the recipe asks for float weights";
    for (int i = rule.first_parameter; i > 0 && i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != kNoTensor && !graph_[node.inputs[i]].is_constant())
        return "its parameters are computed";
    }
    if (node.op == &ops::kLayerNorm &&
        graph_[node.inputs[0]].shape.last() > ops::kMaxQuantizedNormLength) {
      return "its rows are too long for the integer form";
    }
    if (mask_nodes_.contains(&node)) return "it computes a mask";
    if (unbounded_.contains(&node) && !settings.range && !settings.dynamic && !settings.row_scales)
      return "its range follows an open axis";
    if (GraphNode(graph_, node).get(ops::kBeta) < 0) return "its beta is negative";
    return {};
  }

  void PlanAssign(const Node& node, NodePlan& plan) {
    const TensorId state = node.inputs[0];
    const auto known = carried_.find(state);
    const Format format = known != carried_.end()
                              ? known->second
                              : Operand(node.inputs[ops::kAssignValue], plan.settings);
    plan.inputs = {format, format};
    if (!format.per_row()) plan_.states[state] = carried_[state] = format;
  }

  // Whether the node takes some elements, of a much smaller range, from a tensor that has to be
  // converted for it anyway. An LSTM's output that is packed with its cell is one such part.
  bool PicksNarrowPart(const Node& node, TensorId whole, const NodeSettings& settings) {
    const TensorId part = node.outputs[0];
    const auto written = written_.find(whole);
    if (!node.op->traits.moves_data || graph_[whole].is_constant() || HasRangeOfItsOwn(whole) ||
        graph_[part].shape.elements() >= graph_[whole].shape.elements() ||
        (written != written_.end() && written->second.type == TypeOf(settings)))
      return false;
    const std::optional<Range> outer = ranges_.Find(whole, settings);
    const std::optional<Range> inner = ranges_.Find(part, settings);
    return outer && inner && inner->max > inner->min &&
           2 * (inner->max - inner->min) < outer->max - outer->min;
  }

  void PlanOperands(const Node& node, const std::vector<int>& operands, NodePlan& plan) {
    const NodeSettings& settings = plan.settings;
    const OutputRange output = node.op->rule.output;
    if (node.op == &ops::kAssign) return PlanAssign(node, plan);
    plan.inputs.resize(node.inputs.size());
    if (output == OutputRange::kSameAsInputs) {
      const TensorId result = node.outputs[0];
      const bool own_range = operands.size() > 1 || ranges_.IsGiven(result) ||
                             PicksNarrowPart(node, node.inputs[operands[0]], settings);
      plan.output = own_range ? FromRange(result, settings, settings.symmetric)
                              : Operand(node.inputs[operands[0]], settings);
      for (const int i : operands) {
        plan.inputs[i] = plan.output;
      }
      return;
    }
    if (IsRecurrent(node)) {
      plan.inputs[ops::kSequence] = Operand(node.inputs[ops::kSequence], settings);
      plan.output = FromRange(node.outputs[0], settings, settings.symmetric);
      if (LacksRange(plan)) return;
      plan.recurrent = PlanRecurrent(graph_, node, settings, *plan.output, ranges_);
      if (node.op == &ops::kLstm) plan.inputs[ops::kFirstHidden] = plan.output;
      plan.inputs[ops::kFirstCell] = plan.recurrent->cell;
      return;
    }
    for (const int i : operands) {
      // Other runtimes take a layer's computed weights only without a zero point.
      plan.inputs[i] =
          Operand(node.inputs[i], settings, IsLayer(node) && i == node.op->rule.weights);
    }
    if (!IsFloat(node.outputs[0])) return;
    plan.output = output == OutputRange::kMeasured
                      ? FromRange(node.outputs[0], settings, settings.symmetric)
                      : Format::Fixed(output, TypeOf(settings));
    if ((node.op == &ops::kAdd || node.op == &ops::kSub) && !LacksRange(plan) &&
        !ranges_.IsGiven(node.outputs[0])) {
      // Where the operands cancel, the result's own range can be any amount finer than their steps.
      // That gains nothing, and TensorFlow Lite's kernels overflow on it.
      float& scale = plan.output->quantization.scales[0];
      scale = std::max(scale,
                       std::max(plan.inputs[0]->scale(), plan.inputs[ops::kRight]->scale()) / 8192);
    }
  }

  // Such as the positions of a long input. In float it would be over a twentieth of the file.
  bool IsLargeTable(TensorId id) const {
    const Tensor& tensor = graph_[id];
    const auto has_range = [](float value) { return std::abs(value) < -ops::kHidesScores; };
    return tensor.is_constant() &&
           tensor.shape.elements() > std::max<int64_t>(constant_elements_ / 80, 1 << 16) &&
           std::ranges::all_of(tensor.values<float>(), has_range);
  }

  bool HasRangeOfItsOwn(TensorId id) const {
    return IsFloat(id) && (ranges_.IsGiven(id) || graph_[id].trained_range);
  }

  // For a node that lacks a range, or is asked to do without. `ranged` is its plan with those that
  // it has.
  NodePlan PlanWithoutRanges(const Node& node, const NodePlan& ranged) {
    NodePlan plan{recipe_[node]};
    plan.inputs.resize(node.inputs.size());
    if (node.outputs.size() == 1 && HasRangeOfItsOwn(node.outputs[0]))
      plan.rounded_output = written_[node.outputs[0]] =
          FromRange(node.outputs[0], plan.settings, plan.settings.symmetric);
    const bool layer = IsLayer(node) && graph_[node.inputs[ops::kFilter]].is_constant();
    const bool attends = node.op == &ops::kAttention || node.op == &ops::kCachedAttention;
    if (!layer && !attends && !IsEmbedding(graph_, node)) {
      plan.why_float = "it lies between nodes that find their scales at run time";
      // The tuned recurrent kernels have no strict form, and recipe `dynamic` prefers their speed.
      plan.strict = !IsExactInFloat(*node.op) && !(IsRecurrent(node) && plan.settings.dynamic);
      plan.float32_steps = plan.strict;
      for (const int i : DataOperands(node)) {
        if (node.op == &ops::kAdd && IsLargeTable(node.inputs[i])) plan.stored_rows = i;
        if (graph_[node.inputs[i]].trained_range)
          plan.inputs[i] = Operand(node.inputs[i], plan.settings);
      }
      return plan;
    }
    plan.quantized = plan.self_scaled = true;
    if (!layer) return plan;
    const TensorId input = node.inputs[0];
    if (!ranged.inputs.empty() && !ranged.inputs[0]->per_row()) {
      plan.inputs[0] = ranged.inputs[0];
    } else if (HasRangeOfItsOwn(input) || graph_[input].is_constant()) {
      plan.inputs[0] = Operand(input, plan.settings);
    } else {
      plan.inputs[0] = Format::PerRow();
      return plan;
    }
    plan.self_scaled = false;
    plan.float_sums = true;
    return plan;
  }

  NodePlan PlanNode(const Node& node) {
    NodePlan plan{recipe_[node]};
    if (plan.settings.activations == Precision::kInt8 && !plan.settings.dynamic &&
        cell_carriers_.contains(&node)) {
      plan.settings.activations = Precision::kInt16;
    }
    const std::vector<int> operands = DataOperands(node);
    if (operands.empty() || node.op->traits.converts ||
        ComputeType(GraphNode(graph_, node)) != DataType::kFloat32)
      return plan;
    // The table is much of a decoder, and may be its last layer's weights.
    if (is_decoder_ && plan.settings.weight_bits != kFloatWeightBits && IsEmbedding(graph_, node))
      return PlanWithoutRanges(node, plan);
    plan.why_float = WhyFloat(node, plan.settings);
    plan.strict = !plan.why_float.empty() && recipe_.defaults.activations != Precision::kFloat &&
                  !recipe_[node].ignored && !IsExactInFloat(*node.op);
    plan.float32_steps = plan.strict && plan.settings.row_scales && recipe_[node].at_float_end;
    if (!plan.why_float.empty()) return plan;
    const bool narrow = plan.settings.activations == Precision::kInt8;
    const bool looks_up = node.op == &ops::kGather && graph_[node.inputs[0]].is_constant();
    // A recurrent node finds no scales as it runs, so it takes those of the calibration.
    const bool by_rows = plan.settings.row_scales && (plan.settings.dynamic || !IsRecurrent(node));
    if (narrow && (by_rows || (plan.settings.dynamic && looks_up)))
      return PlanWithoutRanges(node, plan);
    PlanOperands(node, operands, plan);
    if (LacksRange(plan)) return PlanWithoutRanges(node, plan);
    plan.quantized = true;
    plan.float_sums = recipe_.float_ends && CanGiveFloatSums(graph_, node, plan) &&
                      widest_reader_[Index(node.outputs[0])] > BitsOf(plan.settings.activations);
    for (size_t i = 0; !plan.float_sums && i < node.outputs.size(); ++i) {
      if (IsFloat(node.outputs[i])) written_[node.outputs[i]] = plan.OutputFormat(i);
    }
    return plan;
  }

  Format IoFormat(TensorId id, IoType io) {
    NodeSettings settings = recipe_.defaults;
    settings.activations = io == IoType::kInt16 ? Precision::kInt16 : Precision::kInt8;
    settings.dynamic = false;
    const auto written = written_.find(id);
    if (written == written_.end()) {
      if (recipe_.defaults.dynamic && !ranges_.Find(id, settings)) {
        throw Error("'{}' needs a fixed range to be an integer input or output: set {}",
                    graph_[id].name,
                    std::ranges::count(graph_.inputs, id) > 0 ? "input_range" : "fallback_range");
      }
      return ToIo(FromRange(id, settings, settings.symmetric), io);
    }
    return ToIo(Operand(id, settings), io);
  }

  static Format ToIo(Format format, IoType io) {
    if (io != IoType::kUInt8) return format;
    format.type = DataType::kUInt8;
    format.quantization.zero_points[0] += 128;
    return format;
  }

  void PlanInputs() {
    const IoType own =
        recipe_.defaults.activations == Precision::kInt16 ? IoType::kInt16 : IoType::kInt8;
    for (const TensorId id : graph_.inputs) {
      if (!IsFloat(id) || (recipe_.io == IoType::kFloat && !ranges_.IsGiven(id))) continue;
      const IoType io = recipe_.io == IoType::kFloat ? own : recipe_.io;
      Format& end = plan_.io[id] = IoFormat(id, io);
      Format& inner = written_[id] = IoFormat(id, io == IoType::kUInt8 ? IoType::kInt8 : io);
      if (!ranges_.IsCalibratedOn(id, end.type)) continue;
      // The samples then mean the same as real values and as stored integers. Nodes keep a finer
      // scale if they have one, since a pool or a resize gives its results at that scale too.
      end.quantization = {{1}, {0}};
      if (inner.scale() >= 1 && inner.type == end.type && !recipe_.defaults.symmetric) inner = end;
    }
  }

  void PlanOutputs() {
    for (const TensorId id : graph_.outputs) {
      if (IsFloat(id) && recipe_.io != IoType::kFloat) plan_.io[id] = IoFormat(id, recipe_.io);
    }
  }

  const Graph& graph_;
  const ResolvedRecipe& recipe_;
  TensorRanges& ranges_;
  std::span<const StateLink> links_;
  std::vector<int> widest_reader_ = FindWidestReaders(graph_, recipe_);
  std::set<const Node*> cell_carriers_ = FindCellCarriers(graph_);
  std::set<const Node*> unbounded_ = FindUnboundedNodes(graph_);
  std::set<const Node*> mask_nodes_ = FindMaskNodes(graph_);
  int64_t constant_elements_ = CountConstantElements(graph_);
  bool is_decoder_ = IsDecoder(graph_);
  std::map<TensorId, Format> written_;
  std::map<TensorId, Format> carried_;  // State, and inputs that are fed from outputs.
  Plan plan_;
};

}  // namespace

bool IsExactInFloat(const Operator& op) {
  const bool picks = op.rule.output == OutputRange::kSameAsInputs && !op.traits.sums &&
                     op.family != &ops::kResizeFamily;
  return picks || op.traits.commutes_with_scale || op.family == &ops::kArgExtremeFamily ||
         (op.traits.elementwise && op.family != &ops::kUnaryFamily && &op != &ops::kPow);
}

bool CanGiveFloatSums(const Graph& graph, const Node& node, const NodePlan& plan) {
  if (!plan.quantized || !IsLayer(node) || plan.self_scaled || plan.settings.range ||
      graph[node.outputs[0]].trained_range)
    return false;
  // Vector kernels give 32-bit sums, which more products of int16 than this might pass.
  constexpr int64_t kDeepestWide = 511;
  return plan.settings.activations == Precision::kInt8 ||
         graph[node.inputs[ops::kFilter]].shape.elements() / graph[node.outputs[0]].shape.last() <=
             kDeepestWide;
}

Plan MakePlan(const Calibrated& calibrated, const ResolvedRecipe& recipe) {
  const std::vector<StateLink>& links = calibrated.calibration.streaming.links;
  TensorRanges ranges(calibrated, recipe);
  return FormatPlanner(calibrated.graph, recipe, ranges, links).Run();
}

}  // namespace octavo
