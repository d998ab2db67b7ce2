// A float graph's inputs in a spread of the samples, so that each can be run alone and in any
// order. In a stream they hold the linked state of their time.

#pragma once

#include "quantizer/calibration/calibrate.h"

namespace octavo {

// How many runs of the graph come to so many multiply-accumulates, or `least` if that is more.
size_t SamplesWithin(const Graph& graph, double macs, size_t least);

class SampleInputs {
 public:
  // Both outlive it. The order is shuffled, so that any first few are a fair choice too.
  SampleInputs(const Graph& graph, const Calibration& calibration, size_t limit);

  size_t size() const { return chosen_.size(); }

  Ints Extents(size_t index) const;  // By axis of the graph.

  // As the inputs of `reader` store them, which is the graph or a quantized form of it.
  std::vector<Bytes> Read(size_t index, const Graph& reader) const;

 private:
  const Graph& graph_;
  const Samples& samples_;
  std::vector<size_t> chosen_;
  std::map<size_t, std::vector<Bytes>> recorded_;  // Only a stream with links needs that.
};

}  // namespace octavo
