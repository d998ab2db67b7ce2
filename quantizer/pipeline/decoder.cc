#include "quantizer/pipeline/decoder.h"

#include "graph/edit/cache.h"
#include "graph/passes/decoder.h"
#include "hosted/heap.h"
#include "quantizer/calibration/texts.h"
#include "quantizer/prepare/decoder.h"
#include "runtime/open/decoder.h"
#include "support/display.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr int64_t kVerdictTokens = 4096;
constexpr int64_t kFewestToFit = 1024;
constexpr int64_t kWrittenToFit = 6144;
constexpr int64_t kWrittenToVerify = 1024;

void CheckRequest(const Graph& graph, const QuantizeTask& job) {
  // Each sample starts a text, so it would show only the first tokens of one.
  if (const Dim length = graph[graph.inputs[0]].dims().last();
      !length.is_open() && length.value() < kShortestDecoder) {
    throw Error(
        "runs of {} tokens are too short to fit or verify a decoder on; leave --input-shape out, "
        "and give it to `octavo convert` afterwards",
        length.value());
  }
  if (ContextOf(graph) < kShortestDecoder) {
    throw Error(
        "a context of {} is too short to fit or verify a decoder on; leave --context out, and give "
        "it to `octavo convert` afterwards",
        ContextOf(graph));
  }
  if (job.quantize.statistics != nullptr)
    throw Error("a decoder has no ranges to take from statistics; pass --calibration");
  if (job.verify.streaming.enabled)
    throw Error("each sample of a decoder is a text of its own; leave --stream out");
  if (!job.verify.labels.empty() || job.verify.limits.max_accuracy_drop)
    throw Error("a decoder's labels are the next tokens of its samples; leave --labels out");
}

// A token that starts a text attends only to itself, so such samples would test no attention.
void CheckTexts(const Graph& graph, const Samples* samples, const char* flag) {
  if (samples == nullptr) return;
  const Texts windows = Texts::Windows(graph, *samples);
  const int64_t batch = graph[graph.inputs[0]].shape[0];
  if (CountTokens(windows) > batch * static_cast<int64_t>(windows.size())) return;
  throw Error(
      "each text of {} has one token, which shows nothing of attention; give a text as a vector, "
      "or several as [texts, tokens]",
      flag);
}

// The float model would write four times as slowly, and no better for this purpose.
Texts WriteTexts(const Graph& graph, int64_t tokens, const QuantizeTask& job) {
  return Texts::WrittenBy(Compile(Quantize(graph, LoadRecipe("dynamic")).graph), tokens,
                          job.verify.run, job.verify.progress);
}

// Unlike SampleSplit, it spares one of as few as two.
std::pair<SampleSubset, SampleSubset> SetAside(const Samples& windows, bool fits) {
  std::vector<size_t> fitted;
  std::vector<size_t> held_out;
  for (size_t i = 0; i < windows.size(); ++i)
    (!fits || (windows.size() - i) % 8 == 1 ? held_out : fitted).push_back(i);
  return {{windows, fitted}, {windows, held_out}};
}

}  // namespace

VerifiedModel QuantizeAndVerifyDecoder(const Graph& graph, const OwnedModel& original,
                                       QuantizeTask job) {
  CheckRequest(graph, job);
  CheckTexts(graph, job.quantize.calibration.samples, "--calibration");
  CheckTexts(graph, job.data, "--data");
  const Recipe recipe = RecipeForDecoder(job.recipe);
  Prepare(graph, recipe);  // To refuse a recipe before the work.
  std::optional<Texts> given;
  if (job.quantize.calibration.samples != nullptr)
    given = Texts::Windows(graph, *job.quantize.calibration.samples);
  const bool enough = given && given->size() > 1 && CountTokens(*given) >= kFewestToFit;
  std::optional<Texts> written;
  if (recipe.calibrate ? !enough : !given && job.data == nullptr)
    written = WriteTexts(graph, recipe.calibrate ? kWrittenToFit : kWrittenToVerify, job);

  // Samples that are too few to fit to can still verify.
  const RandomSamples none(0);
  const Samples& texts = written ? *written : (given ? *given : static_cast<const Samples&>(none));
  const auto [fitted, held_out] = SetAside(texts, recipe.calibrate);
  const bool sets_aside = job.data == nullptr && !(written && given);
  job.quantize.calibration.samples = !recipe.calibrate ? nullptr : (sets_aside ? &fitted : &texts);
  QuantizeResult quantized = Quantize(graph, recipe, job.quantize);
  if (written && recipe.calibrate) {
    quantized.warnings.push_back(
        fmt::format("{}, so the weights were fitted to text that the model wrote itself",
                    given ? fmt::format("fitting takes two samples and {} tokens", kFewestToFit)
                          : "there is no --calibration"));
  }
  if (const auto scored = std::ranges::find(graph.axes, kScoredAxis, &OpenAxis::name);
      scored != graph.axes.end() && scored->bound > 0 && scored->bound < Texts::kLongestWindow) {
    quantized.warnings.push_back(fmt::format(
        "this model scores only the last {} of a run, so its last layer is fitted and judged on "
        "few; quantize one without that bound, and give --dim {}={} to this command",
        Count(scored->bound, "token"), kScoredAxis, scored->bound));
  }
  OwnedModel model = Compile(quantized.graph);
  // The graph still holds the smoothed float weights, which nothing reads.
  quantized.graph = ToGraph(*model);
  model.ShareConstantsWith(quantized.graph);
  ReleaseFreeMemory();

  const SampleSubset some = WithinTokens(
      written && given ? static_cast<const Samples&>(*given) : held_out, kVerdictTokens);
  const Samples& data = job.data != nullptr ? *job.data : some;
  std::string verified_on = Count(data.size(), job.data != nullptr ? "sample" : "text");
  if (job.data == nullptr)
    verified_on += given ? " from the calibration samples, which nothing was fitted to"
                         : " that the model wrote itself, since no data was given";
  job.verify.limits.DefaultTo(recipe);
  Verification verification = Verify(original, model, data, job.verify);
  return {.quantized = std::move(quantized),
          .model = std::move(model),
          .recipe = recipe,
          .verification = std::move(verification),
          .verified_on = verified_on,
          .search = {},
          .verify = std::move(job.verify)};
}

}  // namespace octavo
