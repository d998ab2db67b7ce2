// Runs a graph one node at a time over all samples, so that a node can be changed in the light of
// its inputs just before it runs. Only tensors that are still to be read are held.

#pragma once

#include <map>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

class Sweep {
 public:
  using Values = std::vector<Bytes>;  // One tensor's stored elements in each sample.

  // `graph` outlives the sweep. Its state stays fresh.
  Sweep(const Graph& graph, std::vector<Values> inputs, int threads);

  // Runs the nodes before `index` that have not run yet.
  void RunUpTo(size_t index);
  const Values& operator[](TensorId id) const { return values_.at(id); }

 private:
  const Graph& graph_;
  size_t samples_;
  int threads_;
  size_t next_ = 0;
  std::vector<size_t> last_reads_;
  std::map<TensorId, Values> values_;
};

}  // namespace octavo
