#include "quantizer/training/parameters.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/all.h"

namespace octavo::training {
namespace {

// A range changes by this share for each unit: a quarter of a step, at the end of four bits.
constexpr float kRangeUnit = 0.03F;
// Adam moves all weights alike, but a flip does harm in proportion to the curvature, for which the
// mean square of the gradient stands. So each weight is pulled toward its code: by this share of
// the learning rate if its gradients are of average size, and by more if they are larger. Only a
// gradient that is steady enough to pay for a flip then causes one.
constexpr float kDamping = 0.3F;
constexpr float kMinDamping = 0.05F;

float Factor(float value) { return std::exp(value * kRangeUnit); }

int32_t CodeOf(float value, CodeRange codes) { return QuantizeValue(value, 1, {0, codes}); }

bool HasSymmetricCodes(const Tensor& filter) {
  return filter.is_constant() &&
         (filter.type == DataType::kInt8 || filter.type == DataType::kInt4) &&
         std::ranges::all_of(filter.quantization.zero_points,
                             [](int32_t code) { return code == 0; });
}

bool IsPowerOfTwo(float scale) {
  int exponent = 0;
  return std::frexp(scale, &exponent) == 0.5F;
}

}  // namespace

Parameters::Parameters(Graph integer, const Recipe& recipe) : graph_(std::move(integer)) {
  for (Node& node : graph_.nodes) {
    if (IsRecurrent(node)) AddRecurrent(node);
    if (!IsLayer(node)) continue;
    const Tensor& output = graph_[node.outputs[0]];
    const float step = output.quantization.empty() ? 0 : output.quantization.scales[0];
    AddLayer(node, 1, 2, node.inputs[0], std::ldexp(step, ElementBits(output.type) - 8));
  }
  AddRanges(recipe);
}

size_t Parameters::Claim(size_t count) {
  start_.resize(start_.size() + count);
  return start_.size() - count;
}

void Parameters::AddFilter(TensorId id) {
  TensorView view = graph_.View(id);
  const size_t scales = view.quantization.scales.size();
  const size_t run =
      scales == 1 ? view.elements() : ops::AxisSplit(view.shape, view.quantization.axis).inner;
  const size_t first = Claim(view.elements() + scales);
  const float one = 1;
  view.quantization = {{&one, 1}, {}};
  ToReal(view, view.data, std::span(start_).subspan(first, view.elements()));
  filters_.push_back({view.id, WeightCodes({.weight_bits = ElementBits(view.type), .range = {}}),
                      first, first + view.elements(), run});
}

void Parameters::AddLayer(Node& node, int filter, int bias, TensorId input, float step) {
  const TensorId weights = InputOf(node, filter);
  if (weights == kNoTensor || graph_[weights].quantization.empty()) return;
  if (HasSymmetricCodes(graph_[weights]) && std::ranges::count(filters_, weights, &Filter::id) == 0)
    AddFilter(weights);
  const TensorId original = InputOf(node, bias);
  if (original == kNoTensor || !graph_[original].is_constant()) return;
  // Unrolled steps go on sharing their bias, but layers whose biases were merely equal do not.
  const auto known = std::ranges::find_if(biases_, [&](const Bias& other) {
    return other.filter == weights && other.original == original;
  });
  node.inputs[bias] = known != biases_.end() ? known->id : graph_.AddTensor(graph_[original]);
  if (known != biases_.end()) return;
  const Floats real = ToReal(graph_.View(original), *graph_[original].data);
  // A float layer has no step, but that of its weights is of the same order.
  const float unit = step > 0 ? step : std::ranges::max(graph_[weights].quantization.scales);
  biases_.push_back({node.inputs[bias], input, weights, original, real, unit, Claim(real.size())});
}

void Parameters::AddRecurrent(Node& node) {
  constexpr float kGateStep = 1.0F / 16;  // Eight bits across all that a logistic tells apart.
  const ops::Recurrence shape = ops::ReadRecurrence(GraphNode(graph_, node));
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    AddLayer(node, ops::kInputWeights + gate, shape.normalized ? -1 : ops::kGateBiases + gate,
             kNoTensor, kGateStep);
    AddLayer(node, ops::kRecurrentWeights + gate,
             gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1, kNoTensor, kGateStep);
  }
  AddLayer(node, ops::kProjection, ops::kProjectionBias, kNoTensor, 0);
}

void Parameters::AddRanges(const Recipe& recipe) {
  std::map<float, std::set<TensorId>> by_scale;
  std::set<float> fixed;
  const auto note = [&](TensorId id, bool prescribed) {
    if (id == kNoTensor || graph_[id].quantization.scales.size() != 1) return;
    const float scale = graph_[id].quantization.scales[0];
    by_scale[scale].insert(id);
    // Operators prescribe only powers of two. Constants and state have values in these steps.
    if (prescribed || IsPowerOfTwo(scale) || graph_[id].data) fixed.insert(scale);
  };
  // An input's levels are often exactly those of the data.
  for (const TensorId id : graph_.inputs) note(id, true);
  for (const Node& node : graph_.nodes) {
    // The scales within a fused recurrent node were derived from those around it.
    for (const TensorId id : std::span(node.inputs).first(IsLayer(node) ? 1 : node.inputs.size()))
      note(id, IsRecurrent(node));
    const bool given = IsRecurrent(node) || node.op == &ops::kQuantize ||
                       SettingsFor(recipe, node.op->name, node.name).range;
    for (const TensorId id : node.outputs) note(id, given);
  }
  for (const auto& [scale, members] : by_scale) {
    const Tensor& first = graph_[*members.begin()];
    const auto alike = [&](TensorId id) {
      return graph_[id].type == first.type && graph_[id].quantization == first.quantization;
    };
    if (fixed.contains(scale) || !std::ranges::all_of(members, alike)) continue;
    const size_t low = Claim(1);
    ranges_.push_back({{members.begin(), members.end()},
                       low,
                       first.quantization.zero_points[0] == 0 ? low : Claim(1)});
  }
}

void Parameters::ApplyRange(const SharedRange& range, std::span<const float> values,
                            Graph& graph) const {
  const Tensor& first = graph_[range.members[0]];
  Quantization quantization = first.quantization;
  const float low = Factor(values[range.low]);
  const float high = Factor(values[range.high]);
  if (low == high) {
    quantization.scales[0] *= high;
  } else {
    const Range old = Format{first.type, quantization}.range();
    quantization = Format::Covering({old.min * low, old.max * high}, first.type).quantization;
  }
  for (const TensorId id : range.members) graph[id].quantization = quantization;
}

void Parameters::ApplyFilter(const Filter& filter, std::span<const float> values,
                             Graph& graph) const {
  Tensor& tensor = graph[filter.id];
  Quantization quantization = tensor.quantization;
  for (size_t c = 0; c < quantization.scales.size(); ++c)
    quantization.scales[c] *= Factor(values[filter.first_scale + c]);
  const Floats weights(values.begin() + filter.first, values.begin() + filter.first_scale);
  tensor = QuantizeFilter(tensor, ops::kFullyConnected, weights, {1},
                          {.weight_bits = ElementBits(tensor.type), .range = {}});
  tensor.quantization = std::move(quantization);
}

Graph Parameters::Apply(std::span<const float> values) const {
  Graph graph = graph_;
  for (const SharedRange& range : ranges_) ApplyRange(range, values, graph);
  for (const Filter& filter : filters_) ApplyFilter(filter, values, graph);
  for (const Bias& bias : biases_) {
    Floats real = bias.real;
    for (size_t c = 0; c < real.size(); ++c) real[c] += values[bias.first + c] * bias.unit;
    Tensor& tensor = graph[bias.id];
    if (tensor.type == DataType::kFloat32) {
      tensor.data = MakeData(real);
    } else {
      const float input_scale =
          bias.input != kNoTensor
              ? graph[bias.input].quantization.scales[0]
              : tensor.quantization.scales[0] / graph_[bias.filter].quantization.scales[0];
      tensor = QuantizeBias(tensor.name, real, graph[bias.filter].quantization.scales, input_scale,
                            tensor.type);
    }
  }
  return graph;
}

std::vector<TensorId> Parameters::Variables(const Simulation& simulation) const {
  std::vector<TensorId> ids;
  for (const Filter& filter : filters_) ids.push_back(filter.id);
  for (const Bias& bias : biases_) ids.push_back(bias.id);
  for (const SharedRange& range : ranges_) {
    for (const TensorId id : range.members) {
      const auto bounds = simulation.bounds.find(id);
      if (bounds != simulation.bounds.end())
        ids.insert(ids.end(), {bounds->second.low, bounds->second.high});
    }
  }
  return ids;
}

void Parameters::Collect(const Simulation& simulation, std::span<const float> values, Tape& tape,
                         std::span<float> gradient) const {
  for (const Filter& filter : filters_) {
    const Floats& scales = graph_[filter.id].quantization.scales;
    const std::span<float> by_weight = tape.gradient(filter.id);
    for (size_t run = 0, i = 0; i < by_weight.size(); ++run) {
      const size_t channel = run % scales.size();
      const float scale = scales[channel] * Factor(values[filter.first_scale + channel]);
      for (const size_t end = i + filter.run; i < end; ++i) {
        const float by_code =
            std::exchange(by_weight[i], 0) * scale;  // Straight through the rounding.
        gradient[filter.first + i] += by_code;
        gradient[filter.first_scale + channel] +=
            by_code * static_cast<float>(CodeOf(values[filter.first + i], filter.codes)) *
            kRangeUnit;
      }
    }
  }
  for (const Bias& bias : biases_) {
    for (size_t c = 0; c < bias.real.size(); ++c)
      gradient[bias.first + c] += std::exchange(tape.gradient(bias.id)[c], 0) * bias.unit;
  }
  for (const SharedRange& range : ranges_) {
    for (const TensorId id : range.members) {
      const auto bounds = simulation.bounds.find(id);
      if (bounds == simulation.bounds.end()) continue;
      const auto by_logarithm = [&](TensorId bound) {
        return std::exchange(tape.gradient(bound)[0], 0) * tape.value(bound)[0] * kRangeUnit;
      };
      gradient[range.low] += by_logarithm(bounds->second.low);
      gradient[range.high] += by_logarithm(bounds->second.high);
    }
  }
}

void Parameters::Constrain(std::span<float> values, std::span<const float> mean_squares,
                           float rate) const {
  double total = 1e-30;
  size_t count = 0;
  for (const Filter& filter : filters_) {
    for (size_t i = filter.first; i < filter.first_scale; ++i, ++count)
      total += std::sqrt(mean_squares[i]);
  }
  const auto strength =
      static_cast<float>(2 * kDamping * rate * static_cast<double>(count) / total);
  const float floor = 2 * rate * kMinDamping;
  for (const Filter& filter : filters_) {
    for (size_t i = filter.first; i < filter.first_scale; ++i) {
      float& value = values[i];
      const float pull = std::min(floor + strength * std::sqrt(mean_squares[i]), 1.0F);
      value += pull * (static_cast<float>(CodeOf(value, filter.codes)) - value);
      value = std::clamp(value, static_cast<float>(filter.codes.min) - 0.5F,
                         static_cast<float>(filter.codes.max) + 0.5F);
    }
  }
}

}  // namespace octavo::training
