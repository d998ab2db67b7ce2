#include "quantizer/calibration/calibrate.h"

#include <algorithm>
#include <cmath>

#include "data/as_floats.h"
#include "data/open_samples.h"
#include "graph/edit/open_axes.h"
#include "graph/recurrent/expand.h"
#include "support/error.h"

namespace octavo {
namespace {

void AddStatistics(Graph graph, const Calibration& calibration, Statistics& statistics) {
  ExpandRecurrent(graph);
  const auto key = [&](TensorId id) { return std::string(WithoutStep(graph[id].name)); };
  std::vector<Histogram*> histograms(graph.tensors.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorId id = graph.inputs[i];
    if (graph[id].type != DataType::kFloat32) continue;
    if (!statistics.tensors.contains(key(id))) statistics.tensors[key(id)].levels.emplace();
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
}

}  // namespace

Statistics Calibrate(Graph graph, const Calibration& calibration) {
  const Samples& samples = *calibration.samples;
  Statistics statistics{.samples = samples.size(), .tensors = {}};
  if (std::ranges::none_of(graph.nodes,
                           [&](const Node& node) { return HasOpenSteps(graph, node); })) {
    AddStatistics(std::move(graph), calibration, statistics);
    return statistics;
  }
  // The inside of a recurrent node shows once it is unrolled, which takes a number of steps.
  std::map<Ints, std::vector<size_t>> by_extents;
  for (size_t i = 0; i < samples.size(); ++i) by_extents[ExtentsOf(graph, samples, i)].push_back(i);
  if (calibration.streaming.enabled && by_extents.size() > 1)
    throw Error(
        "the samples of a stream through an LSTM or GRU must have one length to calibrate on");
  size_t done = 0;
  for (const auto& [extents, chosen] : by_extents) {
    const SampleSubset some(samples, chosen);
    AddStatistics(FixedAt(graph, extents), {&some, calibration.streaming, calibration.threads},
                  statistics);
    done += chosen.size();
    if (calibration.progress) calibration.progress("calibrating", done, samples.size());
  }
  return statistics;
}

}  // namespace octavo
