#include "quantizer/training/finetune.h"

#include <algorithm>

#include "graph/edit/cache.h"
#include "support/error.h"

namespace octavo::training {
namespace {

// Beyond a step at a time, weights jump at random.
constexpr double kMaxLearningRate = 1;

void CheckRequest(const Graph& graph, const Settings& settings) {
  if (IsDecoder(graph)) {
    throw Error(
        "fine-tuning needs static ranges, which a decoder cannot have; use `octavo quantize`, "
        "which fits its weights to the samples");
  }
  if (settings.epochs < 1)
    throw Error("the number of epochs is {}, expected at least 1", settings.epochs);
  if (!(settings.learning_rate > 0 && settings.learning_rate <= kMaxLearningRate)) {
    throw Error("the learning rate is {}, expected above 0 and at most {}", settings.learning_rate,
                kMaxLearningRate);
  }
  for (const Node& node : graph.nodes) {
    const Tensor& input = graph[node.inputs[0]];
    if (!input.quantization.empty() && !input.is_constant()) {
      throw Error("{} is already quantized; fine-tuning starts from the float model",
                  Describe(node));
    }
  }
}

}  // namespace

FineTuned FineTune(const Graph& graph, const OwnedModel& original, const QuantizeTask& asked,
                   const Settings& settings) {
  CheckRequest(graph, settings);
  // Training simulates the rounding of each plain operator, at a fixed scale.
  QuantizeTask job = asked;
  if (HasAttention(graph, job.recipe)) job.recipe.defaults.fuse_attention = false;
  const Samples& samples = *job.quantize.calibration.samples;
  TrainingSet set{original, samples, job.verify.labels,
                  SampleSplit(samples.size(), job.verify.streaming.enabled)};
  if (set.split.fitted == set.split.held_out) {
    throw Error(
        "{} samples are too few to set any aside; fine-tuning needs 16, and works best with "
        "hundreds",
        samples.size());
  }
  VerifiedModel result = QuantizeAndVerify(graph, original, job);
  const auto is_per_row = [](const Tensor& tensor) {
    return tensor.quantization.granularity == Granularity::kRow;
  };
  if (std::ranges::any_of(result.quantized.graph.tensors, is_per_row)) {
    throw Error("recipe '{}' finds ranges at run time, and fine-tuning needs static ones",
                result.recipe.name);
  }
  set.verify = result.verify;
  Trained trained = Train(result.quantized, result.recipe, set, settings);

  result.model = Compile(result.quantized.graph);
  result.verification =
      Verify(original, result.model, SampleSubset(samples, set.split.held_out), result.verify);
  result.verified_on =
      fmt::format("{} samples that were set aside to choose the epoch", set.split.held_out.size());
  return {std::move(trained), std::move(result)};
}

}  // namespace octavo::training
