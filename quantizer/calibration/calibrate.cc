#include "quantizer/calibration/calibrate.h"

#include <algorithm>
#include <cmath>

#include "graph/recurrent/expand.h"
#include "quantizer/calibration/masks.h"
#include "support/error.h"

namespace octavo {
namespace {

std::span<const float> AsFloats(std::span<const std::byte> stored) {
  return {reinterpret_cast<const float*>(stored.data()), stored.size() / sizeof(float)};
}

// Marks as `outlying` the samples whose peak dwarfs that of nineteen in twenty.
void FindOutliers(const Floats& peaks, const std::string& input, const Samples& samples,
                  std::vector<bool>& outlying, std::vector<std::string>& warnings) {
  constexpr float kFactor = 32;
  if (peaks.size() < 3) return;
  Floats sorted = peaks;
  std::ranges::sort(sorted);
  const float usual = sorted[(sorted.size() - 1) * 19 / 20];
  const auto is_outlier = [&](float peak) { return usual > 0 && peak > kFactor * usual; };
  for (size_t i = 0; i < peaks.size(); ++i) outlying[i] = outlying[i] || is_outlier(peaks[i]);
  const auto first = std::ranges::find_if(peaks, is_outlier);
  if (first == peaks.end()) return;
  const auto others = std::ranges::count_if(peaks, is_outlier) - 1;
  warnings.push_back(fmt::format(
      "sample {}{} left out of calibration as an outlier: input '{}' reaches {:g} there, and about "
      "{:.3g} elsewhere",
      samples.Number(first - peaks.begin()),
      others == 0 ? " is" : fmt::format(" and {} more are", others), input, *first, usual));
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
  const Masks masks(graph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorId id = graph.inputs[i];
    if (graph[id].type != DataType::kFloat32) continue;
    statistics.tensors[key(id)].levels.emplace();
    if (const auto type = calibration.samples->CodeType(i))
      statistics.sample_types[key(id)] = *type;
  }
  Observe(graph, calibration, "calibrating",
          [&](size_t sample, TensorId id, std::span<const std::byte> stored) {
            if (graph[id].type != DataType::kFloat32 || masks.unbounded.contains(id)) return;
            Histogram*& histogram = histograms[Index(id)];
            if (histogram == nullptr) histogram = &statistics.tensors[key(id)];
            if (histogram->Add(AsFloats(stored))) return;
            const bool nan = std::ranges::any_of(AsFloats(stored),
                                                 [](float value) { return std::isnan(value); });
            throw Error("calibration sample {} gives tensor '{}' {}",
                        calibration.samples->Number(sample), graph[id].name,
                        nan ? "a NaN" : "an infinity");
          });
  return statistics;
}

std::vector<size_t> ScreenSamples(const Graph& graph, const Calibration& calibration,
                                  std::vector<std::string>& warnings) {
  const Samples& samples = *calibration.samples;
  std::vector<bool> outlying(samples.size());
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const TensorView tensor = graph.View(graph.inputs[input]);
    if (tensor.type != DataType::kFloat32 || calibration.streaming.Feeds(input)) continue;
    Floats values(tensor.elements());
    Floats first;
    Floats peaks;
    bool varies = false;
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      samples.Read(sample, input, tensor, std::as_writable_bytes(std::span(values)));
      if (sample == 0) first = values;
      varies = varies || values != first;
      const auto [low, high] = std::ranges::minmax(values);
      peaks.push_back(std::max(-low, high));
    }
    const auto [low, high] = std::ranges::minmax(first);
    if (!varies && (low == high || samples.size() > 1)) {
      warnings.push_back(fmt::format(
          "the calibration data for input '{}' is {}, so its ranges will not suit real data",
          tensor.name,
          low != high ? "the same in every sample" : (low == 0 ? "all zero" : "constant")));
    }
    // A stream cannot skip a step, and loud ones among quiet ones are its nature.
    if (!calibration.streaming.enabled)
      FindOutliers(peaks, tensor.name, samples, outlying, warnings);
  }
  std::vector<size_t> kept;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!outlying[i]) kept.push_back(i);
  }
  return kept.empty() ? SpreadIndices(samples.size(), samples.size()) : kept;
}

}  // namespace octavo
