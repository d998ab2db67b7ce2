// Fits fully connected layers that read one tensor and write float: a decoder's, and any with
// two-level weights.

#pragma once

#include "hosted/thread_pool.h"
#include "quantizer/fit/sweep.h"
#include "quantizer/fit/windows.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

struct DenseLayer {
  const Node& original;
  Node& node;
  const NodeSettings& settings;
};

class DenseFitter {
 public:
  // The sweeps are of the float graph and of the quantized one, whose layers this changes.
  DenseFitter(const Graph& source, Graph& graph, const Sweep& exact, const Sweep& found,
              int threads)
      : source_(source),
        graph_(graph),
        exact_(exact),
        found_(found),
        products_(threads),
        pool_(threads) {}

  // Both sweeps stand before the first of the layers. `shapes` has its geometry in each sample.
  void Fit(std::span<const DenseLayer> layers, std::span<const ops::Convolution> shapes);

 private:
  const Graph& source_;
  Graph& graph_;
  const Sweep& exact_;
  const Sweep& found_;
  Products products_;
  ThreadPool pool_;
};

}  // namespace octavo
