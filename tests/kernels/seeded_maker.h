// What the makers of seeded cases share: their random choices, and the graph that they build.

#pragma once

#include <random>

#include "graph/ir/format.h"
#include "support/error.h"
#include "tests/kernels/cases.h"
#include "tests/support/graphs.h"

namespace octavo::testing {

class SeededMaker {
 protected:
  explicit SeededMaker(uint32_t seed) : random_(seed) {}

  int32_t Between(int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random_() % (high - low + 1));
  }
  bool OneIn(int32_t count) { return Between(1, count) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  std::string NewName() const { return fmt::format("t{}", graph_.tensors.size()); }

  TensorId Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes = {},
               DataType type = DataType::kFloat32, Quantization quantization = {}) {
    return AddNode(graph_, op, std::move(inputs), {NewName(), type, {}, std::move(quantization)},
                   std::move(attributes));
  }

  // A case whose floats must have the reference's bits too.
  KernelCase Finish(TensorId output) {
    graph_.outputs.push_back(output);
    std::string description;
    for (const Node& node : graph_.nodes) {
      const Tensor& input = graph_[node.inputs[0]];
      description +=
          fmt::format("{} {}{}; ", node.op->name, Name(input.type), ToString(input.shape));
    }
    return {description, Compile(graph_), inputs_, /*exact=*/true};
  }

  std::mt19937 random_;
  Graph graph_;
  std::vector<Bytes> inputs_;
};

}  // namespace octavo::testing
