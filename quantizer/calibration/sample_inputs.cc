#include "quantizer/calibration/sample_inputs.h"

#include <random>

#include "data/open_samples.h"
#include "graph/ir/summary.h"
#include "graph/ir/values.h"
#include "support/error.h"

namespace octavo {

size_t SamplesWithin(const Graph& graph, double macs, size_t least) {
  constexpr int64_t kOverhead = 2000;  // Of a node.
  const int64_t each = 1 + Macs(graph) + kOverhead * std::ssize(graph.nodes);
  return std::max(static_cast<size_t>(macs / static_cast<double>(each)), least);
}

SampleInputs::SampleInputs(const Graph& graph, const Calibration& calibration, size_t limit)
    : graph_(graph),
      samples_(*calibration.samples),
      chosen_(SpreadIndices(samples_.size(), limit)) {
  if (calibration.streaming.enabled && !calibration.streaming.links.empty()) {
    Runner runner(Compile(graph), RunOptions{.threads = calibration.threads, .follow_data = false});
    Feeder feeder(runner, samples_, calibration.streaming);
    for (size_t sample = 0; recorded_.size() < chosen_.size(); ++sample) {
      feeder.Feed(sample);
      if (sample == chosen_[recorded_.size()]) {
        std::vector<Bytes>& inputs = recorded_[sample];
        for (size_t i = 0; i < graph.inputs.size(); ++i)
          inputs.push_back(AsBytes<std::byte>(runner.input(i)));
      }
      runner.Invoke();
    }
  }
  // Only the generator's raw output is the same in every standard library.
  std::mt19937 random(chosen_.size());
  Shuffle(chosen_, random);
}

Ints SampleInputs::Extents(size_t index) const {
  return ExtentsOf(graph_, samples_, chosen_[index]);
}

std::vector<Bytes> SampleInputs::Read(size_t index, const Graph& reader) const {
  std::vector<Bytes> inputs;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    TensorView from = graph_.View(graph_.inputs[i]);
    TensorView to = reader.View(reader.inputs[i]);
    to.shape = from.shape = samples_.ShapeOf(chosen_[index], i).value_or(from.shape);
    const Bytes stored = recorded_.empty() ? ReadSample(samples_, chosen_[index], i, from)
                                           : recorded_.at(chosen_[index])[i];
    if (stored.size() != from.bytes())
      throw Error("state '{}' changes its shape, which calibration cannot follow", from.name);
    Convert(from, stored, to, inputs.emplace_back(to.bytes()));
  }
  return inputs;
}

}  // namespace octavo
