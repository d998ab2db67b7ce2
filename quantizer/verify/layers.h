// Compares two models layer by layer.

#pragma once

#include <string>
#include <vector>

#include "data/feeder.h"
#include "quantizer/verify/deviation.h"
#include "support/progress.h"

namespace octavo {

struct LayerResult {
  std::string name;
  std::string op;
  DataType type = DataType::kFloat32;
  bool is_input = false;
  Deviation total = {};
  Deviation own = {};  // With every earlier layer's result replaced by the first model's.
  double clipped = 0;  // The share of the first model's values that lie outside `range`.
  Range range = {};    // What the second model can hold; empty unless that is fixed.
  Range seen = {};     // What the first model gave.
  std::vector<int64_t> histogram = {};  // Of those values, over `range` and a quarter either side.
};

// One result for each tensor of `second` that has its source in `first`, in order of execution, and
// for the gates and cell of each fused recurrent node. Values count only as far as later nodes can
// tell them apart, so what a ReLU or a logistic would flatten is neither error nor clipping.
std::vector<LayerResult> CompareLayers(const OwnedModel& first, const OwnedModel& second,
                                       const Samples& samples, const Streaming& streaming,
                                       RunOptions options, const Progress& progress);

}  // namespace octavo
