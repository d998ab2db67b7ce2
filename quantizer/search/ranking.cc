#include "quantizer/search/ranking.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/edit/layer.h"
#include "graph/ir/summary.h"
#include "quantizer/plan/plan.h"
#include "runtime/ops/matmul.h"

namespace octavo {
namespace {

using enum Precision;

Precision Wider(Precision a, Precision b) {
  return std::max(a, b, [](Precision x, Precision y) { return BitsOf(x) < BitsOf(y); });
}
Precision Narrower(Precision a, Precision b) { return Wider(a, b) == a ? b : a; }

// The ratios are those of the vector kernels on one core with AVX-512, to the nearest power of two
// or so. A byte of constants counts too: it must be stored, and read on every run.
double CostOf(const Graph& graph, const Node& node, Precision precision) {
  struct Rates {
    double mac;
    double element;
    double function;  // For an element of a node that is neither a layer nor plain arithmetic.
  };
  constexpr Rates kRates[] = {
      {4, 150, 2000}, {1, 15, 60}, {2, 45, 600}};  // As Precision is ordered.
  constexpr double kPerByte = 8;
  constexpr double kPerNode = 2000;
  const Rates& rates = kRates[static_cast<int>(precision)];
  const bool has_macs = node.op->family->macs != nullptr;
  // A product of two int16 activations has only the reference kernel.
  const double per_mac = precision == kInt16 && node.op == &ops::kMatMul ? 100 : rates.mac;
  double cost = per_mac * static_cast<double>(Macs(GraphNode(graph, node)));
  for (const TensorId id : node.inputs) {
    if (!IsFloatConstant(graph, id)) continue;
    const int bits = has_macs && precision == kInt16 ? 8 : BitsOf(precision);
    cost += kPerByte * static_cast<double>(graph[id].shape.elements()) * bits / 8;
  }
  for (const TensorId id : node.outputs) {
    cost += static_cast<double>(graph[id].shape.elements()) *
            (has_macs || IsExactInFloat(*node.op) ? rates.element : rates.function);
  }
  // A wider node may need conversions around it.
  return cost + kPerNode * BitsOf(precision) / 8;
}

}  // namespace

double CostOf(const Graph& graph, const Mix& mix) {
  double cost = 0;
  for (size_t i = 0; i < mix.size(); ++i) cost += CostOf(graph, graph.nodes[i], mix[i]);
  return cost;
}

Ranking::Ranking(const Graph& graph, std::vector<NodeOptions> nodes, bool float_sums)
    : graph_(graph), nodes_(std::move(nodes)), float_sums_(float_sums) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const NodeOptions& node = nodes_[i];
    if (node.start == kFloat || graph.nodes[i].op->traits.rearranges) continue;
    const auto step = [&](Precision from, Precision to, double gain) {
      return Step{
          i, to, gain,
          gain / std::max(CostOf(graph, graph.nodes[i], to) - CostOf(graph, graph.nodes[i], from),
                          1.0)};
    };
    const double whole = node.start == kInt8 ? node.int8_error : node.int16_error;
    const Step leap = step(node.start, kFloat, whole);
    const bool float_is_cheaper = node.may_be_float && CostOf(graph, graph.nodes[i], kFloat) <=
                                                           CostOf(graph, graph.nodes[i], kInt16);
    if (node.start == kInt16 || !node.may_be_int16 || float_is_cheaper) {
      if (node.may_be_float) steps_.push_back(leap);
      continue;
    }
    const double rest = std::min(node.int16_error, whole);
    steps_.push_back(step(kInt8, kInt16, whole - rest));
    if (!node.may_be_float) continue;
    // The second step cannot come before the first, which is worth as much as both together.
    steps_.back().worth = std::max(steps_.back().worth, leap.worth);
    steps_.push_back(step(kInt16, kFloat, rest));
    steps_.back().worth = std::min(steps_.back().worth, leap.worth);
  }
  std::ranges::stable_sort(steps_, std::greater(), &Step::worth);
  LimitFloat();

  // Added up from the top, since the first gains can dwarf all that is left.
  errors_.assign(steps_.size() + 1, 0);
  for (size_t i = steps_.size(); i-- > 0;) errors_[i] = errors_[i + 1] + steps_[i].gain;
}

void Ranking::LimitFloat() {
  const auto macs = [&](size_t node) { return Macs(GraphNode(graph_, graph_.nodes[node])); };
  int64_t total = 0;
  int64_t never_integer = 0;
  for (size_t i = 0; i < nodes_.size(); ++i)
    (nodes_[i].start == kFloat ? never_integer : total) += macs(i);
  int64_t in_float = 0;
  std::vector<Step> waiting = std::exchange(steps_, {});
  for (const double share : {kGoodIntegerShare, kLeastIntegerShare}) {
    // The good share is of the whole model. The least is not, since a recipe may ask for float.
    const int64_t taken = share == kGoodIntegerShare ? never_integer : 0;
    const int64_t most = std::max<int64_t>(
        static_cast<int64_t>(static_cast<double>(total + taken) * (1 - share)) - taken, 0);
    for (const Step& step : std::exchange(waiting, {})) {
      const int64_t own = step.precision == kFloat ? macs(step.node) : 0;
      const bool fits = in_float + own <= most;
      (fits ? steps_ : waiting).push_back(step);
      in_float += fits ? own : 0;
    }
    if (share == kGoodIntegerShare) good_steps_ = steps_.size();
  }
}

// A node that only rearranges values takes the type that they come in or are wanted in, whichever
// is narrower. Nor does any other node that copies them gain from more bits than they have.
void Ranking::FollowNeighbours(Mix& mix) const {
  std::vector<Precision> given(graph_.tensors.size(), kFloat);
  for (size_t i = 0; i < mix.size(); ++i) {
    const Node& node = graph_.nodes[i];
    const Precision input = given[Index(node.inputs[0])];
    if (node.op->traits.rearranges && nodes_[i].may_be_int16) {
      mix[i] = nodes_[i].may_be_float ? input : Narrower(input, kInt16);
    } else if (node.op->traits.moves_data && node.inputs.size() == 1) {
      mix[i] = Wider(nodes_[i].start, Narrower(mix[i], input));
    }
    for (const TensorId id : node.outputs)
      given[Index(id)] = float_sums_ && IsLayer(node) ? kFloat : mix[i];
  }
  std::vector<Precision> wanted(graph_.tensors.size(), kInt8);
  for (const TensorId id : graph_.outputs) wanted[Index(id)] = kFloat;
  for (size_t i = mix.size(); i-- > 0;) {
    const Node& node = graph_.nodes[i];
    if (node.op->traits.rearranges)
      mix[i] = Wider(nodes_[i].start, Narrower(mix[i], wanted[Index(node.outputs[0])]));
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor) wanted[Index(id)] = Wider(wanted[Index(id)], mix[i]);
    }
  }
}

double Ranking::ErrorShare(size_t node) const {
  const auto error = [](const NodeOptions& own) {
    return own.start == kFloat ? 0 : (own.start == kInt8 ? own.int8_error : own.int16_error);
  };
  double total = 0;
  for (const NodeOptions& each : nodes_) total += error(each);
  return total > 0 ? error(nodes_[node]) / total : 0;
}

Mix Ranking::MixAfter(size_t steps) const {
  Mix mix;
  for (const NodeOptions& node : nodes_) mix.push_back(node.start);
  for (const Step& step : std::span(steps_).first(steps)) mix[step.node] = step.precision;
  if (steps > 0) FollowNeighbours(mix);
  return mix;
}

size_t Ranking::StepsToGain(size_t steps, double decibels) const {
  const double wanted = errors_[steps] * std::pow(10, -decibels / 10);
  return std::ranges::lower_bound(errors_, wanted, std::greater()) - errors_.begin();
}

}  // namespace octavo
