// What a translator works with: one TensorFlow Lite operator, and the graph to add nodes to.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "quantizer/error.h"
#include "quantizer/graph/graph.h"
#include "quantizer/tflite/tensor_reader.h"
#include "schema/tflite_generated.h"

namespace octavo::tflite {

class OperatorReader {
 public:
  OperatorReader(const Operator& stored, TensorReader& tensors, Graph& graph);

  Graph& graph() const { return graph_; }

  // As the file lists them; kNoTensor for an omitted one.
  const std::vector<TensorId>& inputs() const { return inputs_; }
  const std::vector<TensorId>& outputs() const { return outputs_; }
  // These throw if the operand is absent. An output has the file's shape until its node is added.
  TensorId input(size_t index) const;
  TensorId output(size_t index = 0) const;
  void ExpectInputsAtMost(size_t count) const;

  // The values of an int32 or int64 input that must be known at import, such as a shape.
  Ints ConstantInts(size_t index, const char* role) const;

  // Null if the operator has none.
  template <typename Options>
  const Options* optional_options() const {
    return stored_.builtin_options_as<Options>();
  }
  template <typename Options>
  const Options& options() const {
    if (const Options* found = optional_options<Options>()) return *found;
    throw Error("its options are missing");
  }

  // Appends a node that writes the operator's outputs, and infers their shapes.
  void Add(const octavo::Operator& op, std::vector<TensorId> inputs, Attributes attributes = {});

 private:
  const Operator& stored_;
  Graph& graph_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
};

// Sets attribute "clamp" for a fused activation.
void ReadActivation(ActivationFunctionType activation, Attributes& attributes);

}  // namespace octavo::tflite
