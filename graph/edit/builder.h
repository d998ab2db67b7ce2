// Appends checked, lowered nodes to a graph, and works out at once those whose inputs are all
// constants. Importers build with it, so shape arithmetic never becomes a node.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

// Where a function takes `into`, its result is that tensor, which nothing has written yet. Without
// it the result is a new tensor with the type and scale of the first input.
class Builder {
 public:
  // New tensors and their nodes are named `prefix`, a slash and a number.
  Builder(Graph& graph, std::string prefix) : graph_(graph), prefix_(std::move(prefix)) {}

  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  Graph& graph() const { return graph_; }
  Shape shape(TensorId id) const { return graph_[id].shape; }
  int rank(TensorId id) const { return graph_[id].shape.rank(); }
  DataType type(TensorId id) const { return graph_[id].type; }

  void Append(Node node);
  TensorId Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes = {},
               TensorId into = kNoTensor);

  TensorId Temporary(DataType type, Quantization quantization = {});
  TensorId TemporaryLike(TensorId id) { return Temporary(type(id), graph_[id].quantization); }

  TensorId Constant(DataType type, const Shape& shape, ConstantData data,
                    TensorId into = kNoTensor);
  TensorId Constant(const Shape& shape, const Floats& values) {
    return Constant(DataType::kFloat32, shape, MakeData(values));
  }
  // Real values, stored with the type and scale of `like`.
  TensorId ConstantLike(TensorId like, const Shape& shape, const std::vector<double>& values,
                        TensorId into = kNoTensor);
  TensorId Scalar(TensorId like, double value) { return ConstantLike(like, {}, {value}); }

  // The values of a constant that the importer must know, such as a shape. `role` names it.
  std::vector<double> Numbers(TensorId id, const char* role) const;
  Ints Integers(TensorId id, const char* role) const;  // Saturated to 32 bits.

  // start, start + step... short of `limit`, from three constant scalars.
  std::vector<double> Sequence(TensorId start, TensorId limit, TensorId step) const;

  TensorId Copy(TensorId input, TensorId into) { return Reshape(input, shape(input), into); }
  TensorId Reshape(TensorId input, const Shape& shape, TensorId into = kNoTensor);
  TensorId Transpose(TensorId input, const Ints& permutation, TensorId into = kNoTensor);
  // These two allow the empty constants that shape arithmetic makes.
  TensorId Slice(TensorId input, const Ints& ranges, TensorId into = kNoTensor);
  TensorId Concat(std::vector<TensorId> inputs, int axis, TensorId into = kNoTensor);
  TensorId Slice(TensorId input, int axis, int32_t begin, int32_t end, TensorId into = kNoTensor);
  TensorId BroadcastTo(TensorId input, const Shape& shape, TensorId into = kNoTensor);
  void Assign(TensorId state, TensorId value);
  // Move square blocks of pixels into the channels of a channels-last image, and back.
  TensorId SpaceToDepth(TensorId input, int32_t block, TensorId into = kNoTensor);
  TensorId DepthToSpace(TensorId input, int32_t block, TensorId into = kNoTensor);
  // The same real values in float32, or `input` if it is not quantized.
  TensorId Dequantized(TensorId input);

 private:
  Graph& graph_;
  std::string prefix_;
  int made_ = 0;
};

// Computes the node's outputs and makes them constants, unless it reads anything but constants,
// would swell the model, or carries a scale that quantization should still see.
bool FoldNode(Graph& graph, const Node& node);

// An Error past kMaxRank.
Shape ToShape(const Ints& extents);
inline Ints ToInts(const Shape& shape) { return {shape.begin(), shape.end()}; }
bool HasNegativeExtent(const Shape& shape);
// Counts a negative axis from the end. An Error if there is no such axis.
int ResolveAxis(int64_t axis, int rank);
// The same for each, in rising order and without repeats.
Ints ResolveAxes(Ints axes, int rank);
Shape WithAxis(const Shape& shape, int axis, int32_t extent = 1);
Shape WithoutAxis(const Shape& shape, int axis);
// The "ranges" of a slice that takes everything.
Ints WholeRanges(int rank);

}  // namespace octavo
