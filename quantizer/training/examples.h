// What the model trains on: the samples, varied so that a few hundred go much further. The float
// model says what each variant should give.

#pragma once

#include <map>

#include "data/feeder.h"
#include "quantizer/training/teacher.h"

namespace octavo::training {

struct Draw {
  size_t sample;
  size_t other = 0;  // A share of it is blended in.
  float share = 0;
  uint32_t shifts = 0;  // A seed, or 0 to leave it in place.
  bool fresh = true;    // Otherwise the model's own state carries over from the draw before.
};

// Draws that go through the model in turn.
using Run = std::vector<Draw>;

class Examples {
 public:
  // `labels` are as for VerifyOptions. All but `streaming` outlive it.
  Examples(const OwnedModel& model, const Samples& samples, const std::vector<int64_t>& labels,
           const Streaming& streaming);

  // The samples as they are. Only a stream through the model's own state has runs of several.
  std::vector<Run> InOrder(std::span<const size_t> samples) const;

  std::vector<Run> DrawEpoch(std::span<const size_t> samples, unsigned seed, int epoch) const;

  Example Make(const Draw& draw, Teacher& teacher) const;

 private:
  Example Read(size_t sample) const;

  const Model& model_;
  const Samples& samples_;
  const std::vector<int64_t>& labels_;
  bool stream_;
  size_t run_length_ = 1;
  std::map<size_t, std::vector<Bytes>> linked_;  // By input and sample: the float model's state.
};

}  // namespace octavo::training
