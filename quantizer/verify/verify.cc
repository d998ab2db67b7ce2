#include "quantizer/verify/verify.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graph/ir/summary.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

void CheckIoMatches(const Model& first, const Model& second, bool inputs) {
  const char* role = inputs ? "input" : "output";
  const auto ours = inputs ? first.inputs() : first.outputs();
  const auto theirs = inputs ? second.inputs() : second.outputs();
  if (ours.size() != theirs.size()) {
    throw Error("the first model has {} {}s and the second {}", ours.size(), role, theirs.size());
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    const Shape a = first.tensor(ours[i]).shape;
    const Shape b = second.tensor(theirs[i]).shape;
    const auto squeezed = [](const Shape& shape) {
      Ints extents(shape.begin(), shape.end());
      std::erase(extents, 1);
      return extents;
    };
    if (squeezed(a) != squeezed(b)) {
      throw Error("{} {} has shape {} in the first model and {} in the second", role, i,
                  ToString(a), ToString(b));
    }
  }
}

int64_t ClassOf(std::span<const float> scores) {
  if (scores.size() == 1) return scores[0] > 0.5F ? 1 : 0;
  return std::ranges::max_element(scores) - scores.begin();
}

bool EndsInSoftmax(const Model& model) {
  for (TensorId id = model.outputs()[0]; model.tensor(id).kind == TensorKind::kActivation;) {
    if (model.placement(id).first_use < 0) break;
    const ModelNode node = model.node(model.placement(id).first_use);
    const Operator* op = &node.op();
    if (op == &ops::kSoftmax || op == &ops::kLogSoftmax || op == &ops::kDynamicSoftmax) return true;
    if ((op != &ops::kReshape && !op->traits.converts) || node.input(0).id == id) break;
    id = node.input(0).id;
  }
  return false;
}

class ClassCounter {
 public:
  ClassCounter(const Model& model, std::span<const int64_t> labels, size_t samples)
      : layout_(model), labels_(labels) {
    if (!labels.empty() && labels.size() != samples * layout_.rows) {
      throw Error("there are {} labels, expected {} for {} samples", labels.size(),
                  samples * layout_.rows, samples);
    }
  }

  void Add(std::span<const float> first, std::span<const float> second) {
    for (size_t at = 0; at < first.size(); at += layout_.scores, ++rows_) {
      const int64_t a = ClassOf(first.subspan(at, layout_.scores));
      const int64_t b = ClassOf(second.subspan(at, layout_.scores));
      agreed_ += a == b ? 1 : 0;
      if (labels_.empty()) continue;
      first_right_ += a == labels_[rows_] ? 1 : 0;
      ++picked_[a];
      ++labelled_[labels_[rows_]];
      second_right_ += b == labels_[rows_] ? 1 : 0;
    }
  }

  void Report(Verification& result) const {
    const auto rows = static_cast<double>(rows_);
    if (layout_.scores > 1 || !labels_.empty()) result.agreement = agreed_ / rows;
    if (labels_.empty()) return;
    result.first_accuracy = first_right_ / rows;
    result.second_accuracy = second_right_ / rows;
    result.at_chance = IsAtChance(*result.first_accuracy);
  }

 private:
  // Chance is what the same picks would score on shuffled labels, unless those are all alike. A
  // model is above it by three standard errors and a twentieth of the way to 100%, or where the
  // samples are too few for that, by half of the way.
  bool IsAtChance(double accuracy) const {
    const auto rows = static_cast<double>(rows_);
    double chance = 0;
    for (const auto& [label, count] : labelled_) {
      if (picked_.contains(label)) chance += count / rows * picked_.at(label) / rows;
    }
    if (labelled_.size() == 1) chance = 1.0 / layout_.classes();
    const double noise = 3 * std::sqrt(chance * (1 - chance) / rows);
    return accuracy - chance < std::clamp(noise, (1 - chance) / 20, (1 - chance) / 2);
  }

  ClassLayout layout_;
  std::span<const int64_t> labels_;
  size_t rows_ = 0;
  double agreed_ = 0;
  double first_right_ = 0;
  double second_right_ = 0;
  std::map<int64_t, double> picked_;  // Counts by class: of the first model's picks, and of labels.
  std::map<int64_t, double> labelled_;
};

void CompareOutputs(const OwnedModel& first, const OwnedModel& second, const Samples& samples,
                    const VerifyOptions& options, Verification& result) {
  Runner runners[] = {Runner(first, options.run), Runner(second, options.run)};
  Feeder feeders[] = {{runners[0], samples, options.streaming},
                      {runners[1], samples, options.streaming, &*first}};
  ClassCounter classes(*first, options.labels, samples.size());
  const size_t periods = options.streaming.enabled ? std::min<size_t>(samples.size(), 10) : 0;
  for (const TensorId id : first->outputs()) {
    result.outputs.push_back({first->tensor(id).name, {}, std::vector<Deviation>(periods)});
  }
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    for (const int side : {0, 1}) {
      feeders[side].Feed(sample);
      WithContext(fmt::format("sample {}", samples.Number(sample)),
                  [&] { runners[side].Invoke(); });
    }
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      const Floats expected = ToReal(first->tensor(first->outputs()[i]), runners[0].output(i));
      const Floats found = ToReal(second->tensor(second->outputs()[i]), runners[1].output(i));
      result.outputs[i].deviation.Add(expected, found);
      if (periods > 0)
        result.outputs[i].over_time[sample * periods / samples.size()].Add(expected, found);
      if (i == 0) classes.Add(expected, found);
    }
    if (options.progress) options.progress("verifying", sample + 1, samples.size());
  }
  classes.Report(result);
  result.classifies = !options.labels.empty() || EndsInSoftmax(*first);
}

// The first model, with its recurrent nodes expanded where the second has their inner tensors.
OwnedModel ExpandLike(const OwnedModel& first, const Model& second) {
  std::set<std::string_view> names;
  for (int i = 0; i < second.arena_tensor_count(); ++i)
    names.insert(WithoutStep(second.source(TensorId{i})));
  const auto is_expanded = [&](const std::string& node) { return names.contains(node + "/cell"); };
  bool any = false;
  for (int i = 0; i < first->node_count(); ++i) any = any || is_expanded(first->node(i).name());
  if (!any) return first;
  Graph graph = ToGraph(*first);
  ExpandRecurrent(graph, [&](const Node& node) { return is_expanded(node.name); });
  return Compile(graph);
}

void Judge(VerifyLimits limits, Verification& result) {
  if (!limits.any()) limits.min_sqnr = kDefaultMinSqnr;
  for (const auto& [name, deviation, over_time] : result.outputs) {
    if (limits.min_sqnr && deviation.sqnr_db() < *limits.min_sqnr) {
      result.failures.push_back(
          fmt::format("output '{}' is at {:.1f} dB, below the limit of {:g} dB", name,
                      deviation.sqnr_db(), *limits.min_sqnr));
    }
    if (limits.max_error && deviation.max_abs_error() > *limits.max_error) {
      result.failures.push_back(
          fmt::format("output '{}' is off by up to {:.4g}, above the limit of {:g}", name,
                      deviation.max_abs_error(), *limits.max_error));
    }
  }
  if (result.at_chance) {
    (limits.max_accuracy_drop ? result.failures : result.warnings)
        .push_back(fmt::format(
            "the float model's accuracy of {:.1f}% is no better than chance, so a drop in it says "
            "nothing; check the order of the labels and the scaling of the samples",
            100 * *result.first_accuracy));
  } else if (limits.max_accuracy_drop) {
    const double drop = 100 * (*result.first_accuracy - *result.second_accuracy);
    if (drop > *limits.max_accuracy_drop + 1e-9) {
      result.failures.push_back(
          fmt::format("accuracy drops by {:.2f} points, above the limit of {:g}", drop,
                      *limits.max_accuracy_drop));
    }
  }
  for (const LayerResult& layer : result.layers) {
    if (!layer.is_input || layer.clipped < 0.01) continue;
    result.warnings.push_back(fmt::format(
        "input '{}' is clipped: {:.0f}% of its values lie outside the model's range of {:.4g} to "
        "{:.4g}, and they reach from {:.4g} to {:.4g}; was it calibrated on data scaled the same "
        "way?",
        layer.name, 100 * layer.clipped, layer.range.min, layer.range.max, layer.seen.min,
        layer.seen.max));
  }
}

}  // namespace

double Verification::worst_sqnr_db() const {
  double worst = Deviation::kLimitDb;
  for (const OutputResult& output : outputs) worst = std::min(worst, output.deviation.sqnr_db());
  return worst;
}

std::vector<const LayerResult*> Verification::WorstLayers(size_t count) const {
  std::vector<const LayerResult*> worst;
  for (const LayerResult& layer : layers) worst.push_back(&layer);
  std::ranges::sort(
      worst, {}, [](const LayerResult* layer) { return std::pair(layer->own.sqnr_db(), layer); });
  worst.resize(std::min(count, worst.size()));
  return worst;
}

void CheckComparable(const Model& first, const Model& second) {
  CheckIoMatches(first, second, /*inputs=*/true);
  CheckIoMatches(first, second, /*inputs=*/false);
}

Verification Verify(const OwnedModel& first, const OwnedModel& second, const Samples& samples,
                    const VerifyOptions& options) {
  CheckComparable(*first, *second);
  if (samples.size() == 0) throw Error("there are no samples to verify on");
  if (options.limits.max_accuracy_drop && options.labels.empty()) {
    throw Error("a limit on the accuracy drop needs labels");
  }
  Verification result;
  result.samples = samples.size();
  CompareOutputs(first, second, samples, options, result);
  if (options.layer_samples > 0) {
    // A stream must stay unbroken, so it gives its start.
    const size_t among = options.streaming.enabled ? std::min(samples.size(), options.layer_samples)
                                                   : samples.size();
    result.layers =
        CompareLayers(ExpandLike(first, *second), second,
                      SampleSubset(samples, SpreadIndices(among, options.layer_samples)),
                      options.streaming, options.run, options.progress);
  }
  Judge(options.limits, result);
  return result;
}

}  // namespace octavo
