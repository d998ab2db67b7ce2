#include "quantizer/pipeline/verified.h"

#include <set>

#include "formats/tflite/spell_out.h"
#include "graph/edit/cache.h"
#include "graph/ir/summary.h"
#include "hosted/heap.h"
#include "quantizer/pipeline/decoder.h"
#include "quantizer/pipeline/search.h"
#include "quantizer/search/ranking.h"
#include "runtime/ops/all.h"
#include "support/display.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr size_t kRandomSamples = 16;
// Random inputs can show that a model is broken, but not that it is fit for its task.
constexpr double kMinSqnrOnNoise = 15;

// How many values a plain integer input can take: the rows of any table that it picks from, or else
// the two of a flag.
int32_t CountIndices(const Graph& graph, TensorId input) {
  std::set<TensorId> copies = {input};
  std::optional<int32_t> count;
  for (const Node& node : graph.nodes) {
    if (copies.contains(node.inputs[0]) && (node.op->traits.moves_data || node.op == &ops::kCast))
      copies.insert(node.outputs[0]);
    if (node.op != &ops::kGather || !copies.contains(node.inputs[1])) continue;
    count = std::min(count.value_or(INT32_MAX),
                     graph[node.inputs[0]].shape[GraphNode(graph, node).get(ops::kAxis)]);
  }
  return count.value_or(2);
}

// Random inputs should lie where the recipe or training says that real ones do.
std::vector<Range> ExpectedInputRanges(const Graph& graph, const QuantizeTask& job) {
  Graph trained = graph;
  passes::AbsorbTrainedRanges(trained);
  passes::HoistTrainedRanges(trained);
  std::vector<Range> ranges;
  for (const TensorId id : graph.inputs) {
    if (graph[id].type != DataType::kFloat32) {
      ranges.push_back({0, static_cast<float>(CountIndices(graph, id) - 1)});
      continue;
    }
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

// Without other data, the calibration samples also say what the outputs are for, and how they
// spread. The few that are set aside for the verdict would say that poorly, and may all be easy
// ones. So `failures` gets what the others show.
SearchResult QuantizeOnSamples(const Graph& graph, const OwnedModel& original, QuantizeTask& job,
                               std::vector<std::string>& failures) {
  const Recipe recipe = job.search ? FirstRecipe(graph, job.recipe, *job.search) : job.recipe;
  const Samples& samples = *job.quantize.calibration.samples;
  const SampleSplit split(samples.size(), job.verify.streaming.enabled, recipe.validation_split);
  const SampleSubset fitted(samples, split.fitted);
  const SampleSubset validation(samples, split.held_out);
  QuantizeOptions options = job.quantize;
  options.calibration.samples = &fitted;
  std::vector<const Samples*> parts = {&fitted};
  if (split.held_out != split.fitted) parts.push_back(&validation);

  std::optional<Evaluator> evaluator;
  if (job.search || job.data == nullptr) evaluator.emplace(original, parts, job.verify);
  if (job.data == nullptr) job.verify.profiles = evaluator->profiles();
  SearchResult found = job.search ? SearchRecipe(graph, recipe, options, *job.search, *evaluator)
                                  : SearchResult{recipe, Quantize(graph, recipe, options)};
  if (job.search && parts.size() > 1) RefitToAllSamples(graph, job.quantize, *evaluator, found);
  if (job.data == nullptr && !found.clears_limits && (job.search || !job.verify.limits.any()))
    failures = evaluator->Failures(Compile(found.quantized.graph));
  return found;
}

void SpellOutFor(TfliteRuntime runtime, QuantizeResult& result) {
  for (const SpelledNode& node : SpellOut(result.graph, runtime)) {
    if (node.in_float)
      result.float_nodes.push_back(
          {node.name, node.op, fmt::format("{} has no integer kernel for it", Name(runtime))});
  }
}

// Unless the user has asked for float nodes.
void CheckIntegerShare(const Recipe& asked, const Model& model, Verification& verification) {
  const double share = IntegerShare(model);
  if (share >= kLeastIntegerShare || !asked.ignore.empty() ||
      asked.defaults.activations == Precision::kFloat ||
      asked.defaults.weight_bits == kFloatWeightBits)
    return;
  verification.failures.push_back(
      fmt::format("only {:.0f}% of the multiply-accumulates are in integers, which is under half",
                  100 * share));
}

// Integer inputs and outputs are asked for where there may be no floating point at all.
void CheckFloatIsAllowed(const SearchResult& found, const SearchOptions& search,
                         Verification& verification) {
  const Recipe& recipe = found.recipe;
  if (recipe.io == IoType::kFloat || search.allow_float || recipe.defaults.dynamic ||
      recipe.defaults.row_scales || recipe.defaults.activations == Precision::kFloat)
    return;
  for (const auto& [name, op, reason] : found.quantized.float_nodes) {
    if (SettingsFor(recipe, op, name).weight_bits == kFloatWeightBits) continue;  // As was asked.
    verification.failures.push_back(fmt::format(
        "node '{}' ({}) is in float, since {}; with integer --io that takes --allow-float", name,
        op, reason));
    return;
  }
}

}  // namespace

SampleSplit::SampleSplit(size_t count, bool stream, double share) {
  const auto due = [&](size_t samples) {
    return static_cast<size_t>(static_cast<double>(samples) * share + 1e-9);
  };
  for (size_t i = 0; i < count; ++i) {
    const bool aside = due(count) >= 2 && (stream ? i >= count - due(count) : due(i + 1) > due(i));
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
  if (IsDecoder(graph)) return QuantizeAndVerifyDecoder(graph, original, std::move(job));
  const Samples* calibration = job.quantize.calibration.samples;
  if (job.quantize.statistics != nullptr && !job.recipe.calibrate) {
    throw Error("recipe '{}' has calibrate = false, so it takes no ranges from statistics",
                job.recipe.name);
  }
  std::optional<SampleSubset> fitted;
  std::unique_ptr<Samples> stand_in;
  std::string verified_on;
  bool verified_on_fitted = false;
  if (job.data != nullptr) {
    verified_on = Count(job.data->size(), "sample");
  } else if (calibration == nullptr) {
    if (!job.verify.labels.empty()) throw Error("labels need the samples that they belong to");
    job.verify.on_noise = true;
    stand_in = std::make_unique<RandomSamples>(kRandomSamples, ExpectedInputRanges(graph, job));
    verified_on = fmt::format("{} seeded random inputs, since no data was given", kRandomSamples);
  } else {
    SampleSplit split(calibration->size(), job.verify.streaming.enabled);
    if (!job.recipe.calibrate)
      split.fitted = split.held_out = SpreadIndices(calibration->size(), calibration->size());
    verified_on_fitted = job.recipe.calibrate && split.fitted == split.held_out;
    job.verify.labels = SelectLabels(job.verify.labels, calibration->size(), split.held_out);
    job.quantize.calibration.samples = &fitted.emplace(*calibration, split.fitted);
    stand_in = std::make_unique<SampleSubset>(*calibration, split.held_out);
    verified_on = Count(stand_in->size(), "calibration sample");
    verified_on = split.fitted == split.held_out ? "the " + verified_on
                                                 : verified_on + " that were set aside";
  }
  const Samples& data = stand_in ? *stand_in : *job.data;
  job.verify.limits.DefaultTo(job.recipe);
  if (job.verify.on_noise)
    job.verify.limits.min_task_sqnr = std::min(job.verify.limits.min_task_sqnr, kMinSqnrOnNoise);
  if (job.verify.limits.max_accuracy_drop && job.verify.labels.empty())
    throw Error("a limit on the accuracy drop needs labels");

  std::vector<std::string> other_failures;
  SearchResult found = calibration == nullptr
                           ? SearchResult{job.recipe, Quantize(graph, job.recipe, job.quantize)}
                           : QuantizeOnSamples(graph, original, job, other_failures);
  if (job.runtime) SpellOutFor(*job.runtime, found.quantized);
  ReleaseFreeMemory();
  OwnedModel model = Compile(found.quantized.graph);
  Verification verification = Verify(original, model, data, job.verify);
  if (verification.passed()) {
    for (const std::string& failure : other_failures)
      verification.failures.push_back("on the other calibration samples, " + failure);
  }
  if (!other_failures.empty()) verification.doubt = Doubt::kNone;
  if (verified_on_fitted && verification.passed()) verification.doubt = Doubt::kFitted;
  std::optional<SearchSummary> summary;
  if (job.search && calibration != nullptr) {
    summary = found.summary;
    CheckIntegerShare(job.recipe, *model, verification);
  }
  if (job.search) CheckFloatIsAllowed(found, *job.search, verification);
  return {std::move(found.quantized),
          std::move(model),
          std::move(found.recipe),
          std::move(verification),
          verified_on,
          summary,
          job.data == nullptr && calibration == nullptr,
          std::move(job.verify)};
}

}  // namespace octavo
