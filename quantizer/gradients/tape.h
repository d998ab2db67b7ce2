// Reverse-mode differentiation of a float graph. The forward pass is the real runtime's.

#pragma once

#include <span>
#include <vector>

#include "graph/compile/runner.h"
#include "quantizer/gradients/gradients.h"

namespace octavo::training {

// One thread uses it at a time.
class Tape {
 public:
  // `model` is `graph` compiled. The graph has fixed shapes, and outlives the tape.
  // `variables` are float inputs or constants. An Error names every operator between them and the
  // outputs that has no gradient.
  Tape(const Graph& graph, const OwnedModel& model, std::span<const TensorId> variables);

  // For the gradients of all activations. They stop at each operator that has none.
  Tape(const Graph& graph, int threads, const OwnedModel& model);

  const Graph& graph() const { return graph_; }

  // Clears all gradients but the variables'. None goes back into an earlier run through state.
  void Forward(std::span<const Bytes> inputs, bool fresh = true);
  std::span<const float> value(TensorId id) const;
  std::span<const std::byte> stored(TensorId id) const { return stored_[Index(id)]; }

  // The caller adds that of its loss to one or more tensors before Backpropagate. Empty for a
  // tensor that no variable affects. A variable's adds up until the caller clears it.
  std::span<float> gradient(TensorId id) { return gradients_[Index(id)]; }
  void Backpropagate();

 private:
  Tape(const OwnedModel& model, int threads, const Graph& graph);

  void Record(TensorId id, std::span<const std::byte> stored);

  const Graph& graph_;
  Runner runner_;
  std::vector<GradientRule> rules_;  // By node; null for one that is not on the way.
  std::vector<Bytes> copies_;
  std::vector<std::span<const std::byte>> stored_;
  std::vector<Floats> gradients_;
};

}  // namespace octavo::training
