#include "quantizer/fit/products.h"

#include "data/as_floats.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

// A fully connected node whose filter is an input.
OwnedModel MakeProduct(int32_t depth, int32_t outputs, int32_t rows) {
  Graph graph;
  graph.inputs = {graph.AddTensor({.name = "right", .shape = {rows, depth}}),
                  graph.AddTensor({.name = "left", .shape = {outputs, depth}})};
  graph.outputs = {graph.AddTensor({.name = "product", .shape = {rows, outputs}})};
  graph.nodes.push_back({"product", &ops::kFullyConnected, graph.inputs, graph.outputs});
  return Compile(graph);
}

}  // namespace

Matrix Products::operator()(const Eigen::Ref<const Matrix>& left,
                            const Eigen::Ref<const Matrix>& right) {
  constexpr int64_t kLeastMacs = 1 << 20;  // Below this, setting up a model takes longer.
  if (left.size() * right.cols() < kLeastMacs || std::min(left.cols(), right.cols()) < 8)
    return left.transpose() * right;
  constexpr int64_t kLargestCopy = 2 << 20;
  if (const int64_t half = right.cols() / 2; right.size() > kLargestCopy && half >= 256) {
    Matrix both(left.cols(), right.cols());
    both << (*this)(left, right.leftCols(half)),
        (*this)(left, right.rightCols(right.cols() - half));
    return both;
  }
  const std::array shape = {left.rows(), left.cols(), right.cols()};
  if (!runners_.contains(shape)) {
    runners_.try_emplace(shape,
                         MakeProduct(static_cast<int32_t>(shape[0]), static_cast<int32_t>(shape[1]),
                                     static_cast<int32_t>(shape[2])),
                         RunOptions{.threads = threads_});
  }
  Runner& runner = runners_.at(shape);
  const auto input = [&](size_t index) { return AsWritableFloats(runner.input(index)).data(); };
  Eigen::Map<Matrix>(input(0), right.rows(), right.cols()) = right;
  Eigen::Map<Matrix>(input(1), left.rows(), left.cols()) = left;
  runner.Invoke();
  return Eigen::Map<const Matrix>(AsFloats(runner.output(0)).data(), left.cols(), right.cols());
}

}  // namespace octavo
