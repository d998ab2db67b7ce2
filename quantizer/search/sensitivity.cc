#include "quantizer/search/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <random>

#include "graph/edit/open_axes.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "quantizer/calibration/sample_inputs.h"
#include "quantizer/gradients/tape.h"
#include "quantizer/rewrite/rewrite.h"
#include "support/error.h"

namespace octavo {
namespace {

using training::Tape;

// Errors that are alike across elements add up in the first term. The second is what independent
// ones would give, and is far steadier.
double ErrorAtOutputs(std::span<const float> exact, std::span<const float> found,
                      std::span<const float> gradient) {
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double term = (double{found[i]} - exact[i]) * gradient[i];
    if (!std::isfinite(term)) continue;
    sum += term;
    squares += term * term;
  }
  return (sum * sum + squares) / 2;
}

double ShareChanged(const Floats& exact, const Floats& found) {
  double changed = 0;
  for (size_t i = 0; i < exact.size(); ++i) changed += exact[i] != found[i] ? 1 : 0;
  return changed / static_cast<double>(exact.size());
}

// The quantized nodes of one plan, each between its own conversions.
class Probe {
 public:
  Probe(const Graph& source, const Plan& plan, int threads)
      : graph_(Wrap(source, plan)),
        runner_(Compile(graph_), RunOptions{.threads = threads, .observe = true}),
        errors_(source.nodes.size()) {
    for (size_t i = 0; i < source.nodes.size(); ++i) {
      for (const TensorId id : source.nodes[i].outputs) producers_[id] = i;
    }
    for (Tensor& tensor : graph_.tensors) tensor.data = nullptr;  // The runner has its own copy.
  }

  void Add(const SampleInputs& inputs, size_t sample, Tape& tape, double weight) {
    Interpreter& interpreter = runner_.interpreter();
    runner_.SetExtents(inputs.Extents(sample));
    interpreter.ResetState();
    const std::vector<Bytes> stored = inputs.Read(sample, graph_);
    for (size_t i = 0; i < stored.size(); ++i)
      std::ranges::copy(stored[i], runner_.input(i).begin());
    for (size_t step = 0; step < graph_.nodes.size(); ++step) {
      ThrowIfFailed(interpreter.RunStep(step));
      const ModelNode compiled = runner_.model().node(static_cast<int>(step));
      for (size_t i = 0; i < graph_.nodes[step].outputs.size(); ++i) {
        const TensorId id = graph_.nodes[step].outputs[i];
        if (!producers_.contains(id)) continue;
        const std::span<std::byte> found = interpreter.mutable_tensor(compiled.output_ids()[i]);
        const TensorView tensor = tape.graph().View(id);
        const Floats real = ToReal(tensor, found);
        errors_[producers_[id]] +=
            weight * (tensor.type == DataType::kFloat32
                          ? ErrorAtOutputs(tape.value(id), real, tape.gradient(id))
                          : ShareChanged(ToReal(tensor, tape.stored(id)), real));
        std::ranges::copy(tape.stored(id), found.begin());
      }
    }
  }

  const std::vector<double>& errors() const { return errors_; }

 private:
  Graph graph_;
  Runner runner_;
  std::map<TensorId, size_t> producers_;
  std::vector<double> errors_;
};

// No gradient comes back through an arg_max or a comparison, so what those read counts as an
// output.
std::vector<TensorId> FindDeadEnds(const Graph& graph) {
  std::vector<TensorId> ends;
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty() && graph[node.outputs[0]].type == DataType::kFloat32 &&
        training::FindGradientRule(*node.op) != nullptr)
      continue;
    std::ranges::copy_if(node.inputs, std::back_inserter(ends), [&](TensorId id) {
      return id != kNoTensor && graph[id].kind == TensorKind::kActivation &&
             graph[id].type == DataType::kFloat32;
    });
  }
  return ends;
}

Floats RelativeWeights(std::span<const float> values) {
  double power = 1e-30;
  for (const double value : values) power += std::isfinite(value) ? value * value : 0;
  Floats weights(values.size(), static_cast<float>(1 / std::sqrt(power)));
  return weights;
}

// The float graph at one sample's extents, with its recurrent nodes and attention spelt out.
struct Unrolled {
  Unrolled(Graph& source, Ints own_extents, int threads)
      : extents(std::move(own_extents)), graph(FixedAt(source, extents)) {
    ExpandRecurrent(graph);
    passes::ExpandAttention(graph);
    const OwnedModel model = Compile(graph);
    model.ShareConstantsWith(graph);
    model.ShareConstantsWith(source);
    tape.emplace(graph, threads, model);
    dead_ends = FindDeadEnds(graph);
  }

  Ints extents;
  Graph graph;
  std::optional<Tape> tape;
  std::vector<TensorId> dead_ends;
};

}  // namespace

std::vector<std::vector<double>> MeasureSensitivities(Calibrated& calibrated,
                                                      std::span<const Plan> plans,
                                                      const ErrorWeights& weights) {
  const Calibration& calibration = calibrated.calibration;
  std::optional<Unrolled> unrolled;
  unrolled.emplace(calibrated.graph, ExtentsOf(calibrated.graph), calibration.threads);
  const size_t passes = std::min<size_t>(SamplesWithin(unrolled->graph, 4e9, 4), 192);
  const SampleInputs inputs(calibrated.graph, calibration, passes);
  std::list<Probe> probes;
  for (const Plan& plan : plans) probes.emplace_back(calibrated.graph, plan, calibration.threads);
  std::mt19937 random(passes);
  const auto seed = [&](TensorId id, const Floats& sizes) {
    const std::span<float> gradient = unrolled->tape->gradient(id);
    for (size_t i = 0; i < gradient.size(); ++i)
      gradient[i] += random() % 2 == 0 ? sizes[i] : -sizes[i];
  };
  for (size_t pass = 0; pass < passes; ++pass) {
    if (Ints extents = inputs.Extents(pass % inputs.size()); extents != unrolled->extents)
      unrolled.emplace(calibrated.graph, std::move(extents), calibration.threads);
    const Graph& graph = unrolled->graph;
    Tape& tape = *unrolled->tape;
    tape.Forward(inputs.Read(pass % inputs.size(), graph));
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const TensorId id = graph.outputs[i];
      if (!tape.gradient(id).empty()) seed(id, weights(i, tape.value(id)));
    }
    for (const TensorId id : unrolled->dead_ends) seed(id, RelativeWeights(tape.value(id)));
    tape.Backpropagate();
    for (Probe& probe : probes)
      probe.Add(inputs, pass % inputs.size(), tape, 1 / static_cast<double>(passes));
    if (calibration.progress) calibration.progress("ranking nodes", pass + 1, passes);
  }
  std::vector<std::vector<double>> errors;
  for (const Probe& probe : probes) errors.push_back(probe.errors());
  return errors;
}

}  // namespace octavo
