#include "quantizer/calibration/calibrate.h"

#include <algorithm>
#include <cmath>

#include "graph/recurrent/expand.h"
#include "support/error.h"

namespace octavo {
namespace {

std::span<const float> AsFloats(std::span<const std::byte> stored) {
  return {reinterpret_cast<const float*>(stored.data()), stored.size() / sizeof(float)};
}

}  // namespace

void Observe(const Graph& graph, const Calibration& calibration, std::string_view stage,
             const TensorObserver& observer) {
  Runner runner(Compile(graph), RunOptions{.threads = calibration.threads, .observe = true});
  Interpreter& interpreter = runner.interpreter();
  const Samples& samples = *calibration.samples;
  Feeder feeder(runner, samples, calibration.streaming);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    feeder.Feed(sample);
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      observer(sample, graph.inputs[i], runner.input(i));
    for (size_t step = 0; step < graph.nodes.size(); ++step) {
      const Status status = interpreter.RunStep(step);
      if (!status.ok()) throw Error("sample {}: {}", samples.Number(sample), status.message());
      const Node& node = graph.nodes[step];
      const ModelNode compiled = runner.model().node(static_cast<int>(step));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        observer(sample, node.outputs[i], interpreter.tensor(compiled.output_ids()[i]));
      }
      for (size_t i = 0; node.op->family->writes_state && i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kNoTensor || graph[node.inputs[i]].kind != TensorKind::kState)
          continue;
        observer(sample, node.inputs[i], interpreter.tensor(compiled.input_ids()[i]));
      }
    }
    if (calibration.progress) calibration.progress(stage, sample + 1, samples.size());
  }
}

Statistics Calibrate(Graph graph, const Calibration& calibration) {
  ExpandRecurrent(graph);
  const auto key = [&](TensorId id) { return std::string(WithoutStep(graph[id].name)); };
  Statistics statistics{.samples = calibration.samples->size(), .tensors = {}};
  std::vector<Histogram*> histograms(graph.tensors.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorId id = graph.inputs[i];
    if (graph[id].type != DataType::kFloat32) continue;
    statistics.tensors[key(id)].levels.emplace();
    if (const auto type = calibration.samples->CodeType(i))
      statistics.sample_types[key(id)] = *type;
  }
  Observe(graph, calibration, "calibrating",
          [&](size_t sample, TensorId id, std::span<const std::byte> stored) {
            if (graph[id].type != DataType::kFloat32) return;
            Histogram*& histogram = histograms[Index(id)];
            if (histogram == nullptr) histogram = &statistics.tensors[key(id)];
            if (histogram->Add(AsFloats(stored))) return;
            Floats bounded(AsFloats(stored).begin(), AsFloats(stored).end());
            std::ranges::replace(bounded, -INFINITY, -1e38F);  // It may be a mask.
            if (histogram->Add(bounded)) return;
            const bool nan = std::ranges::any_of(AsFloats(stored),
                                                 [](float value) { return std::isnan(value); });
            throw Error("calibration sample {} gives tensor '{}' {}",
                        calibration.samples->Number(sample), graph[id].name,
                        nan ? "a NaN" : "an infinity");
          });
  return statistics;
}

}  // namespace octavo
