// Runs a graph a few nodes at a time over many samples, so that a node can be changed in the light
// of its inputs just before it runs. Only tensors that are still to be read are held.

#pragma once

#include <map>
#include <vector>

#include "quantizer/calibration/sample_inputs.h"

namespace octavo {

class Sweep {
 public:
  // Both outlive the sweep. Each sample starts from fresh state.
  Sweep(const Graph& graph, const SampleInputs& inputs, int threads);

  // For each node, how many samples fit in `bytes` from there on. Early layers of an image model
  // have large tensors, but also many pixels to learn from in each sample.
  std::vector<size_t> SamplesThatFit(size_t bytes) const;

  // Brings the first `samples` to just before node `index`. Neither may fall from call to call.
  void RunUpTo(size_t index, size_t samples);

  bool Holds(TensorId id) const { return values_[0].contains(id); }
  const Bytes& Value(size_t sample, TensorId id) const { return values_[sample].at(id); }

 private:
  void Run(size_t first_node, size_t end_node, size_t first_sample, size_t end_sample);

  const Graph& graph_;
  const SampleInputs& inputs_;
  int threads_;
  size_t next_ = 0;
  std::vector<size_t> last_reads_;
  std::vector<std::map<TensorId, Bytes>> values_;  // By sample.
};

}  // namespace octavo
