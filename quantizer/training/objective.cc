#include "quantizer/training/objective.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/ops/all.h"

namespace octavo::training {
namespace {

// Softened probabilities show how the float model ranks the classes that it rejects.
constexpr float kTemperature = 8;
// A squared error counts as a share of its output's spread. Logits have one of some tens, so
// this puts it on a par with the divergence of probabilities.
constexpr double kValueWeight = 16;
// Each layer's results say far more than the outputs alone, which few samples cannot pin down.
constexpr double kFeatureWeight = 16;
// Labels are few beside all that the float model has learnt from, so they count for less.
constexpr float kLabelWeight = 0.25F;

// A softmax of each row, or a logistic where that has one value.
Floats Probabilities(std::span<const float> logits, size_t length, float factor) {
  Floats result(logits.size());
  for (size_t first = 0; first < logits.size(); first += length) {
    const std::span<const float> row = logits.subspan(first, length);
    const float peak = length == 1 ? std::max(row[0], 0.0F) : std::ranges::max(row);
    float total = length == 1 ? std::exp(-peak * factor) : 0;
    for (size_t i = 0; i < length; ++i)
      total += result[first + i] = std::exp((row[i] - peak) * factor);
    for (size_t i = 0; i < length; ++i) result[first + i] /= total;
  }
  return result;
}

Floats Logarithms(Floats probabilities) {
  for (float& value : probabilities) value = std::log(std::max(value, 1e-37F));
  return probabilities;
}

double SquaredError(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
  return sum;
}

// Kullback and Leibler's. A `binary` probability stands for itself and its complement.
double Divergence(std::span<const float> wanted, std::span<const float> found, bool binary) {
  const auto term = [](double p, double q) {
    return p <= 0 ? 0 : p * std::log(p / std::max(q, 1e-7 * p));
  };
  double sum = 0;
  for (size_t i = 0; i < wanted.size(); ++i)
    sum += term(wanted[i], found[i]) + (binary ? term(1 - wanted[i], 1 - found[i]) : 0);
  return sum;
}

void AddDifference(std::span<float> gradient, double weight, std::span<const float> found,
                   std::span<const float> wanted) {
  for (size_t i = 0; i < gradient.size(); ++i)
    gradient[i] += static_cast<float>(weight) * (found[i] - wanted[i]);
}

}  // namespace

Floats ToClasses(const ClassLayout& layout, std::span<const int64_t> labels) {
  Floats classes;
  for (const int64_t label : labels) {
    for (int32_t score = 0; score < layout.scores; ++score)
      classes.push_back(label == (layout.scores == 1 ? 1 : score) ? 1 : 0);
  }
  return classes;
}

Objective::Head Objective::FindHead(const Graph& graph, TensorId output) {
  TensorId id = output;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, id) == 0) continue;
    const GraphNode view(graph, *node);
    id = node->inputs[0];
    if (view.has(ops::kClamp)) break;
    if (node->op == &ops::kLogistic) return {Kind::kLogistic, id};
    const float beta = view.get(ops::kBeta);
    if (node->op == &ops::kSoftmax && graph[id].shape.last() > 1 && beta > 0)
      return {Kind::kSoftmax, id, beta};
    if (node->op != &ops::kFakeQuant && node->op != &ops::kReshape && node->op != &ops::kClip)
      break;
  }
  return {Kind::kValues, output};
}

Objective::Objective(const Graph& simulation, const std::vector<TensorId>& features,
                     std::vector<OutputProfile> profiles)
    : profiles_(std::move(profiles)) {
  for (const TensorId id : simulation.outputs) heads_.push_back(FindHead(simulation, id));
  for (const TensorId id : features) features_.push_back({Kind::kValues, id});
}

void Objective::Observe(const Example& example) {
  const auto power = [](const Floats& values) {
    return SquaredError(values, Floats(values.size()));
  };
  for (size_t i = 0; i < features_.size(); ++i) features_[i].power += power(example.features[i]);
  ++observed_;
}

// Errors count as they do in the verdict.
double Objective::SeedValues(size_t output, const Floats& wanted, Tape& tape) const {
  const Floats weights = profiles_[output].ErrorWeights(wanted);
  const std::span<const float> found = tape.value(heads_[output].entry);
  const std::span<float> gradient = tape.gradient(heads_[output].entry);
  double loss = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double error = weights[i] == 0 ? 0 : double{weights[i]} * (found[i] - wanted[i]);
    gradient[i] += static_cast<float>(2 * kValueWeight * weights[i] * error);
    loss += kValueWeight * error * error;
  }
  return loss;
}

double Objective::SeedFeature(const Head& head, const Floats& wanted, Tape& tape) const {
  if (tape.gradient(head.entry).empty()) return 0;
  const double weight =
      kFeatureWeight / static_cast<double>(features_.size()) * observed_ / head.power;
  AddDifference(tape.gradient(head.entry), 2 * weight, tape.value(head.entry), wanted);
  return weight * SquaredError(tape.value(head.entry), wanted);
}

double Objective::Seed(const Example& example, Tape& tape) const {
  double loss = 0;
  for (size_t i = 0; i < features_.size(); ++i) {
    loss += SeedFeature(features_[i], example.features[i], tape);
  }
  for (size_t i = 0; i < heads_.size(); ++i) {
    const Head& head = heads_[i];
    const std::span<float> gradient = tape.gradient(head.entry);
    if (gradient.empty()) continue;
    const std::span<const float> logits = tape.value(head.entry);
    const size_t length =
        head.kind == Kind::kLogistic ? 1 : tape.graph()[head.entry].dims().last().fixed();
    // The divergence of the probabilities, at a temperature, as a mean over the rows.
    const auto diverge = [&](double weight, float temperature, const Floats& wanted) {
      const float factor = head.beta / temperature;
      const Floats found = Probabilities(logits, length, factor);
      weight *= temperature * temperature * static_cast<double>(length) /
                static_cast<double>(logits.size());
      AddDifference(gradient, weight * factor, found, wanted);
      loss += weight * Divergence(wanted, found, length == 1);
    };
    if (head.kind == Kind::kValues) {
      loss += SeedValues(i, example.outputs[i], tape);
    } else if (head.kind == Kind::kSoftmax) {
      diverge(1, kTemperature,
              Probabilities(Logarithms(example.outputs[i]), length, 1 / kTemperature));
    } else {
      diverge(1, 1, example.outputs[i]);
    }
    if (i == 0 && !example.classes.empty()) diverge(kLabelWeight, 1, example.classes);
  }
  return loss;
}

}  // namespace octavo::training
