#include "quantizer/pipeline/verified.h"

#include "quantizer/pipeline/search.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr size_t kRandomSamples = 16;

// Random inputs should lie where the recipe or training says that real ones do.
std::vector<Range> ExpectedInputRanges(const Graph& graph, const QuantizeTask& job) {
  Graph trained = graph;
  passes::AbsorbTrainedRanges(trained);
  passes::HoistTrainedRanges(trained);
  std::vector<Range> ranges;
  for (const TensorId id : graph.inputs) {
    Range range = trained[id].trained_range.value_or(Range{-1, 1});
    if (const Statistics* statistics = job.quantize.statistics;
        statistics != nullptr && statistics->tensors.contains(graph[id].name)) {
      range = statistics->tensors.at(graph[id].name).range;
    }
    for (const std::string& name : {std::string("*"), graph[id].name}) {
      if (job.recipe.input_range.contains(name)) range = job.recipe.input_range.at(name);
    }
    ranges.push_back(range);
  }
  return ranges;
}

}  // namespace

SampleSplit::SampleSplit(size_t count, bool stream) {
  constexpr size_t kShare = 8;
  for (size_t i = 0; i < count; ++i) {
    const bool aside =
        count >= 2 * kShare && (stream ? i >= count - count / kShare : i % kShare == kShare - 1);
    (aside ? held_out : fitted).push_back(i);
  }
  if (held_out.empty()) held_out = fitted;
}

std::vector<int64_t> SelectLabels(const std::vector<int64_t>& labels, size_t count,
                                  const std::vector<size_t>& chosen) {
  const size_t rows = labels.size() / count;
  if (labels.size() % count != 0)
    throw Error("there are {} labels for {} samples", labels.size(), count);
  std::vector<int64_t> selected;
  for (const size_t sample : chosen) {
    for (size_t row = 0; row < rows; ++row) selected.push_back(labels[sample * rows + row]);
  }
  return selected;
}

VerifiedModel QuantizeAndVerify(const Graph& graph, const OwnedModel& original, QuantizeTask job) {
  const Samples* calibration = job.quantize.calibration.samples;
  if (job.quantize.statistics != nullptr && !job.recipe.calibrate) {
    throw Error("recipe '{}' has calibrate = false, so it takes no ranges from statistics",
                job.recipe.name);
  }
  std::optional<SampleSubset> fitted;
  std::unique_ptr<Samples> stand_in;
  std::string verified_on;
  if (job.data != nullptr) {
    verified_on = fmt::format("{} samples", job.data->size());
  } else if (calibration == nullptr) {
    if (!job.verify.labels.empty()) throw Error("labels need the samples that they belong to");
    stand_in = std::make_unique<RandomSamples>(kRandomSamples, ExpectedInputRanges(graph, job));
    verified_on = fmt::format("{} seeded random inputs, since no data was given", kRandomSamples);
  } else {
    SampleSplit split(calibration->size(), job.verify.streaming.enabled);
    if (!job.recipe.calibrate)
      split.fitted = split.held_out = SpreadIndices(calibration->size(), calibration->size());
    job.verify.labels = SelectLabels(job.verify.labels, calibration->size(), split.held_out);
    job.quantize.calibration.samples = &fitted.emplace(*calibration, split.fitted);
    stand_in = std::make_unique<SampleSubset>(*calibration, split.held_out);
    verified_on = fmt::format(
        fmt::runtime(split.fitted == split.held_out ? "the {} calibration samples"
                                                    : "{} calibration samples that were set aside"),
        stand_in->size());
  }
  const Samples& data = stand_in ? *stand_in : *job.data;
  if (!job.verify.limits.any()) job.verify.limits.min_sqnr = job.recipe.min_sqnr;
  if (job.verify.limits.max_accuracy_drop && job.verify.labels.empty())
    throw Error("a limit on the accuracy drop needs labels");
  SearchResult found =
      job.search ? SearchRecipe(graph, original, job.recipe, job.quantize, data, job.verify)
                 : SearchResult{job.recipe, Quantize(graph, job.recipe, job.quantize), {}};
  OwnedModel model = Compile(found.quantized.graph);
  Verification verification = Verify(original, model, data, job.verify);
  return {std::move(found.quantized),
          std::move(model),
          std::move(found.recipe),
          std::move(verification),
          verified_on,
          found.account,
          job.data == nullptr && calibration == nullptr};
}

}  // namespace octavo
