#include "quantizer/training/examples.h"

#include <algorithm>
#include <random>

#include "data/as_floats.h"
#include "data/open_samples.h"
#include "quantizer/training/objective.h"
#include "runtime/ops/common.h"
#include "support/error.h"

namespace octavo::training {
namespace {

void Blend(std::span<float> values, std::span<const float> others, float share) {
  for (size_t i = 0; i < values.size(); ++i) values[i] += share * (others[i] - values[i]);
}

// Moves an image or spectrogram by up to an eighth along each of its long axes, repeating its
// edge. Half of the images are also mirrored.
void Shift(std::span<float> values, const Shape& shape, uint32_t seed) {
  constexpr int32_t kLong = 16;
  const bool is_image = shape.rank() == 4 && (shape[3] == 3 || shape[1] == shape[2]);
  std::minstd_rand random(seed);
  for (int axis = 1; shape.rank() > 2 && axis < shape.rank(); ++axis) {
    const ops::AxisSplit split(shape, axis);
    if (split.extent < kLong) continue;
    const int32_t reach = split.extent / 8;
    const int32_t distance = static_cast<int32_t>(random() % (2 * reach + 1)) - reach;
    const bool flips = is_image && axis == 2 && random() % 2 == 0;
    const Floats old(values.begin(), values.end());
    for (int32_t run = 0; run < split.outer * split.extent; ++run) {
      const int32_t at = run % split.extent;
      const int32_t from =
          run - at +
          std::clamp((flips ? split.extent - 1 - at : at) + distance, 0, split.extent - 1);
      std::copy_n(&old[from * split.inner], split.inner, &values[run * split.inner]);
    }
  }
}

}  // namespace

Examples::Examples(const OwnedModel& model, const Samples& samples,
                   const std::vector<int64_t>& labels, const Streaming& streaming)
    : model_(*model), samples_(samples), labels_(labels), stream_(streaming.enabled) {
  constexpr size_t kStepsInRun = 16;
  if (!stream_) return;
  // A model lists its state before its other tensors.
  if (model_.tensor(TensorId{0}).kind == TensorKind::kState) run_length_ = kStepsInRun;
  Runner runner(model);
  Feeder feeder(runner, samples, streaming);
  for (size_t sample = 0; !streaming.links.empty() && sample < samples.size(); ++sample) {
    feeder.Feed(sample);
    for (const StateLink& link : streaming.links)
      linked_[link.input].push_back(AsBytes<std::byte>(runner.input(link.input)));
    runner.Invoke();
  }
}

std::vector<Run> Examples::InOrder(std::span<const size_t> samples) const {
  std::vector<Run> runs;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (i % run_length_ == 0) runs.emplace_back();
    runs.back().push_back({.sample = samples[i], .fresh = runs.back().empty()});
  }
  return runs;
}

// Only the generator's raw output is the same in every standard library.
std::vector<Run> Examples::DrawEpoch(std::span<const size_t> samples, unsigned seed,
                                     int epoch) const {
  std::seed_seq sequence{seed, static_cast<unsigned>(epoch)};
  std::mt19937 random(sequence);
  // So that runs start elsewhere each time.
  std::vector<Run> runs =
      InOrder(samples.subspan(random() % std::min(run_length_, samples.size())));
  Shuffle(runs, random);
  const auto is_float = [&](TensorId id) { return model_.tensor(id).type == DataType::kFloat32; };
  if (stream_ || !std::ranges::all_of(model_.inputs(), is_float)) return runs;
  for (Run& run : runs) {
    run[0].other = samples[random() % samples.size()];
    run[0].share = std::max(static_cast<float>(random() % 1024) / 1024 - 0.5F, 0.0F);
    run[0].shifts = static_cast<uint32_t>(random());
  }
  return runs;
}

Example Examples::Read(size_t sample) const {
  Example example;
  for (size_t i = 0; i < model_.inputs().size(); ++i) {
    TensorView input = model_.tensor(model_.inputs()[i]);
    example.inputs.push_back(linked_.contains(i) ? linked_.at(i)[sample]
                                                 : ReadSample(samples_, sample, i, input));
    example.shapes.push_back(input.shape);
    if (example.inputs[i].size() != input.bytes())
      throw Error("state '{}' changes its shape, which training cannot follow", input.name);
  }
  const size_t rows = labels_.size() / samples_.size();
  example.classes = ToClasses(ClassLayout(model_), std::span(labels_).subspan(sample * rows, rows));
  return example;
}

Example Examples::Make(const Draw& draw, Teacher& teacher) const {
  Example example = Read(draw.sample);
  if (Example other = draw.share > 0 ? Read(draw.other) : Example();
      other.shapes == example.shapes) {
    for (size_t i = 0; i < other.inputs.size(); ++i)
      Blend(AsWritableFloats(example.inputs[i]), AsFloats(other.inputs[i]), draw.share);
    Blend(example.classes, other.classes, draw.share);
  }
  for (size_t i = 0; draw.shifts != 0 && i < example.inputs.size(); ++i)
    Shift(AsWritableFloats(example.inputs[i]), example.shapes[i], draw.shifts);
  teacher.FillTargets(example, draw.fresh);
  return example;
}

}  // namespace octavo::training
