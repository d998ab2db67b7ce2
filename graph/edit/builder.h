// Appends checked, lowered nodes to a graph, and works out at once those whose inputs are all
// constants. Importers build with it, so shape arithmetic becomes numbers or expressions.

#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

// Where a function takes `into`, its result is that tensor, which nothing has written yet. Without
// it the result is a new tensor with the type and scale of the first input.
class Builder {
 public:
  // New tensors and their nodes are named `prefix`, a slash and a number. An importer's `charge`
  // counts the new constants against its limit on memory.
  Builder(Graph& graph, std::string prefix, std::function<void()> charge = {})
      : graph_(graph), prefix_(std::move(prefix)), charge_(std::move(charge)) {}

  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  Graph& graph() const { return graph_; }
  Dims dims(TensorId id) const { return graph_[id].dims(); }
  // An Error of kind kOpenShape unless it is fixed, so that no present extent is built in.
  Shape shape(TensorId id) const;
  bool is_empty(TensorId id) const { return graph_[id].shape.elements() == 0; }
  int rank(TensorId id) const { return graph_[id].shape.rank(); }
  DataType type(TensorId id) const { return graph_[id].type; }

  void Charge() const {
    if (charge_) charge_();
  }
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
  // The same for a constant that must have one value.
  double Number(TensorId id, const char* role) const;
  int32_t Integer(TensorId id, const char* role) const;

  // The same where they may follow the open axes.
  Dims Values(TensorId id, const char* role) const;
  // A tensor of such values.
  TensorId Extents(DataType type, const Shape& shape, const Dims& values,
                   TensorId into = kNoTensor);
  // The same tensor, in a model that is valid only where `holds` is not 0.
  TensorId Require(TensorId input, const Dim& holds);
  // The first entries along an axis, as many as the one value of `count` will say.
  TensorId Trim(TensorId input, int axis, TensorId count);

  // start, start + step... short of `limit`, from three scalars that are constants or extents.
  TensorId Range(TensorId start, TensorId limit, TensorId step, TensorId into = kNoTensor);
  // Its values, from three constants.
  std::vector<double> Sequence(TensorId start, TensorId limit, TensorId step) const;

  TensorId Cast(TensorId input, DataType to);
  TensorId Compare(const Operator& op, TensorId left, TensorId right);  // It gives bools.
  TensorId Select(TensorId condition, TensorId yes, TensorId no);
  TensorId Copy(TensorId input, TensorId into) { return Reshape(input, dims(input), into); }
  TensorId Reshape(TensorId input, const Dims& shape, TensorId into = kNoTensor);
  TensorId Transpose(TensorId input, const Ints& permutation, TensorId into = kNoTensor);
  // These two allow the empty constants that shape arithmetic makes.
  TensorId Slice(TensorId input, const Dims& ranges, TensorId into = kNoTensor);
  TensorId Concat(std::vector<TensorId> inputs, int axis, TensorId into = kNoTensor);
  TensorId Slice(TensorId input, int axis, const Dim& begin, const Dim& end,
                 TensorId into = kNoTensor);
  TensorId BroadcastTo(TensorId input, const Dims& shape, TensorId into = kNoTensor);
  void Assign(TensorId state, TensorId value);
  // Move square blocks of pixels into the channels of a channels-last image, and back.
  TensorId SpaceToDepth(TensorId input, int32_t block, TensorId into = kNoTensor);
  TensorId DepthToSpace(TensorId input, int32_t block, TensorId into = kNoTensor);
  // The same real values in float32, or `input` if it is not quantized.
  TensorId Dequantized(TensorId input);

 private:
  Graph& graph_;
  std::string prefix_;
  std::function<void()> charge_;
  int made_ = 0;
  std::map<TensorId, Dim> counts_;  // The axis that each count of a Trim sets.
};

// Appends a node as it is, but for its first output, and gives that new tensor.
TensorId AppendWithNewOutput(Builder& builder, Node node);

// The outputs of a node that reads only constants, from the reference kernels.
std::vector<ConstantData> EvaluateNode(const Graph& graph, const Node& node);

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
// first, first + 1... short of `end`.
Ints AxesBetween(int first, int end);
// The permutation that moves an axis to the place of `to`. The others keep their order.
Ints MovingAxis(int rank, int from, int to);
Ints InversePermutation(std::span<const int32_t> permutation);
Dims WithAxis(Dims shape, int axis, const Dim& extent = 1);
Dims WithoutAxis(Dims shape, int axis);
// The "ranges" of a slice that takes everything.
Dims WholeRanges(int rank);
// Those of one that takes everything but along that axis.
Dims RangesAlong(int rank, int axis, const Dim& begin, const Dim& end, const Dim& step = 1);
// The axis of `from` that a reshape between the two shapes keeps whole as `axis` of `to`, or -1.
int SameAxis(const Dims& from, const Dims& to, int axis);

}  // namespace octavo
