// The editable form of a model, which importers build and passes rewrite.
//
// Nodes are in execution order, and each activation is written by exactly one of them or is an
// input. Tensors are never removed, so a TensorId stays valid; those that nothing refers to are
// left out when the graph is written. Copies are cheap, since constants are shared.

#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/attributes.h"
#include "graph/ir/range.h"
#include "runtime/node.h"
#include "runtime/operator.h"
#include "runtime/tensor.h"

namespace octavo {

// The owning form of QuantizationView.
struct Quantization {
  Floats scales = {};
  Ints zero_points = {};
  int32_t axis = 0;
  Granularity granularity = Granularity::kTensorOrAxis;
  uint16_t block = 0;
  std::vector<int8_t> factors = {};

  bool empty() const { return scales.empty(); }
  bool is_symmetric() const {
    return std::ranges::all_of(zero_points, [](int32_t zero) { return zero == 0; });
  }
  bool operator==(const Quantization&) const = default;
};

// It keeps its bytes alive, and they are aligned for any element type.
using ConstantData = std::shared_ptr<const std::span<const std::byte>>;

// Refers to `bytes` inside `owner`, unless they are misaligned, or too few to keep all of it for.
ConstantData BorrowData(std::shared_ptr<const void> owner, std::span<const std::byte> bytes);
ConstantData MakeData(Bytes&& bytes);
ConstantData MakeData(std::span<const std::byte> bytes);
template <typename T>
ConstantData MakeData(const std::vector<T>& values) {
  return MakeData(std::as_bytes(std::span(values)));
}

struct Tensor {
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape = {};  // At the present extents of the open axes.
  Quantization quantization = {};
  TensorKind kind = TensorKind::kActivation;
  ConstantData data = nullptr;  // A constant's values, or a state's initial ones.
  // The source model's tensor that holds the same real values; empty if `name` is its name.
  std::string source = {};
  Floats source_gains = {};  // What the source's values were multiplied by, along the last axis.
  // While quantizing: the range that training gave it.
  std::optional<Range> trained_range = {};
  Dims open_shape = {};  // Empty if the shape is fixed.

  bool is_constant() const { return kind == TensorKind::kConstant; }
  bool is_open() const { return !open_shape.empty(); }
  // Whatever must hold at all extents is decided by these, and not by `shape`.
  Dims dims() const { return is_open() ? open_shape : shape; }
  void SetDims(const Dims& dims);

  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data->data()), data->size() / sizeof(T)};
  }
};

struct Node {
  std::string name;
  const Operator* op = nullptr;
  std::vector<TensorId> inputs;  // kNoTensor for an omitted one.
  std::vector<TensorId> outputs;
  Attributes attributes = {};
  // While quantizing: it arrived as integers or is ignored, so no pass may absorb or alter it.
  bool frozen = false;
};

// The values of a tensor as fractions, where they follow from the open axes alone.
struct Symbols {
  Dims numerators = {};
  int64_t denominator = 1;
};

// The quotients of shape arithmetic that an import rounds down, and not toward zero.
struct FlooredQuotients {
  Dims quotients = {};
  bool takes_more = false;  // The import adds those that it meets.
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::map<std::string, std::string> metadata;  // Values may be binary.
  std::vector<OpenAxis> axes;

  std::map<TensorId, Symbols> symbols;  // While importing: the results of shape arithmetic.
  FlooredQuotients floored;             // While importing.
  // The batch size that the source's reshapes were written for, if the inputs now have another.
  int32_t source_batch = 0;
  // After import: where the inputs have an axis that was taken for a batch, as (input, axis).
  std::vector<std::pair<size_t, int>> batch_axes;

  // References and views of tensors last only until the next AddTensor.
  TensorId AddTensor(Tensor tensor);
  Tensor& operator[](TensorId id) { return tensors[Index(id)]; }
  const Tensor& operator[](TensorId id) const { return tensors[Index(id)]; }
  TensorView View(TensorId id) const;
};

// Shows a node, which need not be in the graph yet, to the operator definitions.
class GraphNode final : public NodeView {
 public:
  GraphNode(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  const char* name() const override { return node_.name.c_str(); }
  const Operator& op() const override { return *node_.op; }
  int input_count() const override { return static_cast<int>(node_.inputs.size()); }
  int output_count() const override { return static_cast<int>(node_.outputs.size()); }
  TensorView input(int index) const override;
  TensorView output(int index) const override { return graph_.View(node_.outputs[index]); }
  int attribute_count() const override { return node_.attributes.size(); }
  AttributeView attribute_at(int index) const override { return node_.attributes.at(index); }

 private:
  const Graph& graph_;
  const Node& node_;
};

// Numbers the later of any two activations or states that share a name. Inputs and outputs stay.
void MakeNamesUnique(Graph& graph);

// A graph of one node, fixed at the present extents. Its inputs are those operands that are
// activations, in order and once each.
Graph IsolateNode(const Graph& graph, const Node& node);

// "node 'conv_3' (conv)", for messages.
std::string Describe(const Node& node);

// The ids as plain numbers, with -1 for kNoTensor.
Ints IndicesOf(std::span<const TensorId> ids);

}  // namespace octavo
