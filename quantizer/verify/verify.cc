#include "quantizer/verify/verify.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "data/as_floats.h"
#include "data/open_samples.h"
#include "graph/compile/open_shapes.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/values.h"
#include "graph/recurrent/expand.h"
#include "hosted/heap.h"
#include "quantizer/calibration/texts.h"
#include "quantizer/verify/verdict.h"
#include "runtime/open/decoder.h"
#include "runtime/open/open_model.h"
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

class ClassCounter {
 public:
  ClassCounter(const Model& model, std::span<const int64_t> labels, size_t samples)
      : layout_(model), labels_(labels) {
    const TensorView output = ModelDims(model).View(model.outputs()[0]);
    // Rows of scores may come in any number, but not in any length.
    const int rank = output.shape.rank();
    counts_ = output.open_axes == 0 ||
              (output.open_axes >> (rank - 1) == 0 && output.shape.last() == layout_.scores);
    if (!labels.empty() && output.open_axes != 0)
      throw Error("labels need an output of one shape, and that of '{}' is open", output.name);
    if (!labels.empty() && labels.size() != samples * layout_.rows) {
      throw Error("there are {} labels, expected {} for {} samples", labels.size(),
                  samples * layout_.rows, samples);
    }
  }

  void Add(std::span<const float> first, std::span<const float> second) {
    for (size_t at = 0; counts_ && at < first.size(); at += layout_.scores, ++rows_) {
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
    if (rows_ > 0 && (layout_.scores > 1 || !labels_.empty())) result.agreement = agreed_ / rows;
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
  bool counts_ = true;
  size_t rows_ = 0;
  double agreed_ = 0;
  double first_right_ = 0;
  double second_right_ = 0;
  std::map<int64_t, double> picked_;  // Counts by class: of the first model's picks, and of labels.
  std::map<int64_t, double> labelled_;
};

bool HasNextTokens(const VerifyOptions& options, size_t output) {
  return options.kinds.contains(output) && options.kinds.at(output) == OutputKind::kNextTokens;
}

// Runs a model on the samples in turn.
class OutputStream {
 public:
  OutputStream(const OwnedModel& model, const Model& reader, const Samples& samples,
               const VerifyOptions& options)
      : runner_(model, options.run),
        feeder_(runner_, samples, options.streaming, &reader),
        samples_(samples),
        options_(options) {}

  // The outputs of the next `count` samples. The scores of next tokens are huge, so `in_place`
  // leaves those that are float out, for Last to give.
  OutputValues Next(size_t count, const char* stage, bool in_place = false) {
    const Model& model = runner_.model();
    OutputValues values(model.outputs().size());
    for (const size_t end = next_ + count; next_ < end; ++next_) {
      feeder_.Feed(next_);
      WithContext(fmt::format("sample {}", samples_.Number(next_)), [&] { runner_.Invoke(); });
      for (size_t i = 0; i < values.size(); ++i) {
        const TensorView output = model.tensor(model.outputs()[i]);
        if (!in_place || !HasNextTokens(options_, i) || output.type != DataType::kFloat32)
          values[i].push_back(ToReal(output, runner_.output(i)));
      }
      if (options_.progress) options_.progress(stage, next_ + 1, samples_.size());
    }
    return values;
  }

  std::span<const float> Last(size_t output) const { return AsFloats(runner_.output(output)); }

 private:
  Runner runner_;
  Feeder feeder_;
  const Samples& samples_;
  const VerifyOptions& options_;
  size_t next_ = 0;
};

void KeepIfAmongWorst(std::vector<SampleError>& worst, size_t number,
                      std::span<const float> expected, std::span<const float> found) {
  constexpr size_t kKept = 5;
  SampleError error{number, {}, 0};
  error.deviation.Add(expected, found);
  if (error.deviation.max_abs_error() == 0) return;
  const double power = error.deviation.error_power();
  error.mean_square = std::isnan(power) ? INFINITY : power / static_cast<double>(expected.size());
  worst.insert(
      std::ranges::upper_bound(worst, error.mean_square, std::greater(), &SampleError::mean_square),
      error);
  if (worst.size() > kKept) worst.pop_back();
}

// Samples go in batches, so that memory does not grow with their number. The first batch, which is
// usually all of them, gives the profiles.
void CompareOutputs(const OwnedModel& first, const OwnedModel& second, const Samples& samples,
                    const VerifyOptions& options, Verification& result) {
  OutputStream float_stream(first, *first, samples, options);
  OutputStream second_stream(second, *first, samples, options);
  ClassCounter classes(*first, options.labels, samples.size());
  const size_t periods = options.streaming.enabled ? std::min<size_t>(samples.size(), 10) : 0;
  std::vector over_time(first->outputs().size(), std::vector<Deviation>(periods));
  std::vector<std::vector<SampleError>> worst(over_time.size());
  std::vector<OutputProfile> profiles = options.profiles;
  std::vector<OutputErrors> errors;
  const bool has_tokens = std::ranges::any_of(
      options.kinds, [&](const auto& entry) { return HasNextTokens(options, entry.first); });
  for (size_t done = 0, count = 0; done < samples.size(); done += count) {
    count = has_tokens ? 1 : std::min(SamplesToHold(*first), samples.size() - done);
    const OutputValues expected =
        float_stream.Next(count, has_tokens ? "verifying" : "running in float", /*in_place=*/true);
    const OutputValues found = second_stream.Next(count, "verifying", /*in_place=*/true);
    if (profiles.empty()) profiles = ProfileOutputs(*first, expected, options);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (done == 0)
        errors.emplace_back(first->tensor(first->outputs()[i]).name, profiles[i],
                            RunLength(samples.size(), options.streaming.enabled));
      for (size_t k = 0; k < count; ++k) {
        std::span<const float> ours = expected[i].empty() ? float_stream.Last(i) : expected[i][k];
        std::span<const float> theirs = found[i].empty() ? second_stream.Last(i) : found[i][k];
        Floats padded;
        if (ours.size() < theirs.size()) ours = padded = Padded(ours, theirs.size());
        if (theirs.size() < ours.size()) theirs = padded = Padded(theirs, ours.size());
        const bool own_tokens = HasNextTokens(options, i);
        errors[i].Add(ours, theirs,
                      own_tokens ? ReadNextTokens(*first, samples, done + k,
                                                  ours.size() / profiles[i].columns)
                                 : Ints());
        if (!own_tokens) KeepIfAmongWorst(worst[i], samples.Number(done + k), ours, theirs);
        if (periods > 0) over_time[i][(done + k) * periods / samples.size()].Add(ours, theirs);
        if (i == 0 && (!own_tokens || !options.labels.empty())) classes.Add(ours, theirs);
      }
    }
  }
  for (size_t i = 0; i < errors.size(); ++i) {
    OutputResult& output = result.outputs.emplace_back(errors[i].Result());
    output.over_time = over_time[i];
    output.worst_samples = worst[i];
  }
  classes.Report(result);
  // The agreement is along the last axis, as labels are.
  result.classifies = !options.labels.empty() || (profiles[0].top_tie && profiles[0].stride == 1);
}

// A lone sample has no others to differ from, so only its inputs can show that it is blank.
bool IsBlank(const Model& model, const Samples& samples) {
  size_t count = 0;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    TensorView tensor = model.tensor(model.inputs()[i]);
    const Bytes stored = ReadSample(samples, 0, i, tensor);
    const Floats values = ToReal(tensor, stored);
    if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) return false;
    count = std::max(count, values.size());
  }
  return count > 1;
}

// Comparing layers takes three runs and some arithmetic on every value, so large models get fewer.
size_t SamplesForLayers(const Model& model, size_t wanted) {
  constexpr int64_t kBudget = 50'000'000;
  int64_t values = 1;
  for (int i = 0; i < model.arena_tensor_count(); ++i)
    values += model.tensor(TensorId{i}).elements();
  return std::min<size_t>(wanted, std::max<int64_t>(kBudget / values, 4));
}

// The layers of a language model show their errors in a hundred tokens, each of which has millions
// of values.
std::vector<LayerResult> CompareLayersOnText(const OwnedModel& first, const OwnedModel& second,
                                             const Samples& samples, const VerifyOptions& options) {
  constexpr int32_t kTokens = 128;
  ReleaseFreeMemory();
  if (ContextOf(*first) == 0)
    return CompareLayers(first, second, SampleSubset(samples, {0}), {}, options.run,
                         options.progress);
  const Texts windows = Texts::Windows(*first, samples, kTokens);
  return CompareLayers(first, second, WithinTokens(windows, kTokens), {}, options.run,
                       options.progress);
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
  ExpandRecurrent(graph, [&](const Node& node) {
    return is_expanded(node.name) && !HasOpenSteps(graph, node);
  });
  return Compile(graph);
}

}  // namespace

std::vector<const LayerResult*> Verification::WorstLayers(size_t count) const {
  std::vector<const LayerResult*> worst;
  for (const LayerResult& layer : layers) worst.push_back(&layer);
  std::ranges::sort(
      worst, {}, [](const LayerResult* layer) { return std::pair(layer->own.sqnr_db(), layer); });
  worst.resize(std::min(count, worst.size()));
  return worst;
}

const TokenResult* Verification::tokens() const {
  for (const OutputResult& output : outputs) {
    if (output.tokens) return &*output.tokens;
  }
  return nullptr;
}

void VerifyLimits::DefaultTo(const Recipe& recipe) {
  if (!any()) min_sqnr = recipe.min_sqnr;
  min_task_sqnr = recipe.min_task_sqnr;
  max_kl_divergence = recipe.max_kl_divergence.value_or(
      recipe.defaults.weight_bits == 4 ? kDefaultMaxKlDivergenceAt4Bits : kDefaultMaxKlDivergence);
}

size_t SamplesToHold(const Model& model) {
  constexpr int64_t kBudget = 1 << 23;
  int64_t values = 1;
  for (const TensorId id : model.outputs()) values += model.tensor(id).elements() + 16;
  return std::max<int64_t>(kBudget / values, 4);
}

OutputValues ComputeOutputs(const OwnedModel& model, const Model& reader, const Samples& samples,
                            const VerifyOptions& options) {
  return OutputStream(model, reader, samples, options).Next(samples.size(), "running");
}

void FindNextTokenOutputs(const OwnedModel& model, const Samples& samples, VerifyOptions& options) {
  for (size_t i = 0; i < model->outputs().size(); ++i) {
    const bool found =
        options.profiles.empty()
            ? !options.kinds.contains(i) && ScoresNextTokens(model, i, samples, options.run)
            : options.profiles[i].kind == OutputKind::kNextTokens;
    if (found) options.kinds[i] = OutputKind::kNextTokens;
  }
}

std::vector<OutputProfile> ProfileOutputs(const Model& model, const OutputValues& values,
                                          const VerifyOptions& options) {
  std::vector<OutputProfile> profiles;
  for (size_t i = 0; i < values.size(); ++i) {
    OutputHints hints{
        .is_state = std::ranges::count(options.streaming.links, i, &StateLink::output) > 0,
        .on_noise = options.on_noise};
    if (options.kinds.contains(i)) hints.kind = options.kinds.at(i);
    profiles.push_back(ProfileOutput(model, i, values[i], hints));
  }
  return profiles;
}

OwnedModel AtShapesOf(const OwnedModel& model, const Model& other) {
  const ModelDims dims(*model);
  Ints extents;
  for (const OpenAxis& axis : dims.axes()) extents.push_back(axis.extent);
  const Ints stored = extents;
  for (size_t i = 0; i < std::min(model->inputs().size(), other.inputs().size()); ++i) {
    const Dims own = dims[model->inputs()[i]];
    const Shape wanted = other.tensor(other.inputs()[i]).shape;
    for (int axis = 0; own.rank() == wanted.rank() && axis < own.rank(); ++axis) {
      const int open = own[axis].AsAxis();
      if (open >= 0 && (dims.axes()[open].bound == 0 || wanted[axis] <= dims.axes()[open].bound))
        extents[open] = wanted[axis];
    }
  }
  // Two decoders are compared on the tokens that both score.
  const ModelDims others(other);
  const auto scored = std::ranges::find(others.axes(), kScoredAxis, &OpenAxis::name);
  for (size_t i = 0; scored != others.axes().end() && i < extents.size(); ++i) {
    if (dims.axes()[i].name == kScoredAxis && ContextOf(other) > 0)
      extents[i] = std::min(extents[i], scored->extent);
  }
  if (extents == stored) return model;
  Graph graph = ToGraph(*model);
  SetExtents(graph, extents);
  return Compile(graph);
}

void CheckComparable(const Model& first, const Model& second) {
  CheckIoMatches(first, second, /*inputs=*/true);
  CheckIoMatches(first, second, /*inputs=*/false);
}

Verification Verify(const OwnedModel& first, const OwnedModel& second, const Samples& given,
                    VerifyOptions options) {
  CheckComparable(*first, *second);
  std::optional<Texts> windows;  // For texts that are longer than the context.
  if (ContextOf(*first) > 0 && ContextOf(*second) > 0 && !options.streaming.enabled &&
      options.labels.empty())
    windows = Texts::Windows(*second, given, ContextOf(*first));
  const Samples& samples = windows && windows->size() > given.size() ? *windows : given;
  if (samples.size() == 0) throw Error("there are no samples to verify on");
  if (options.limits.max_accuracy_drop && options.labels.empty()) {
    throw Error("a limit on the accuracy drop needs labels");
  }
  if (ContextOf(*second) > 0 && !options.streaming.enabled && HasOnlyLoneTokens(*second, samples)) {
    throw Error(
        "each sample is a single token, which would leave attention untested; give longer texts, "
        "or pass --stream if the samples are the tokens of one text");
  }
  FindNextTokenOutputs(first, samples, options);
  Verification result;
  result.samples = samples.size();
  CompareOutputs(first, second, samples, options, result);
  result.shows_nothing = samples.size() == 1
                             ? IsBlank(*first, samples)
                             : std::ranges::none_of(result.outputs, &OutputResult::varies);
  if (options.layer_samples > 0 && result.tokens() != nullptr && !options.streaming.enabled &&
      !DependsOnData(*first)) {
    result.layers = CompareLayersOnText(first, second, samples, options);
  } else if (options.layer_samples > 0) {
    const size_t count = SamplesForLayers(*first, options.layer_samples);
    try {
      result.layers = CompareLayers(ExpandLike(first, *second), second,
                                    SomeSamples(samples, count, options.streaming),
                                    options.streaming, options.run, options.progress);
    } catch (const Error& error) {
      // That runs both sides of each branch, and the one not taken need not suit the samples.
      if (!DependsOnData(*first) || error.kind() == ErrorKind::kSystem) throw;
      result.warnings.push_back(fmt::format("the layers were not compared: {}", error.what()));
    }
  }
  Judge(options.limits, result);
  return result;
}

}  // namespace octavo
