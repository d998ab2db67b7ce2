// What a translator works with: one TensorFlow Lite operator, and the graph to add nodes to.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/tflite/tensor_reader.h"
#include "graph/edit/builder.h"
#include "schema/tflite_generated.h"
#include "support/error.h"

namespace octavo::tflite {

// What the operators of one file share.
struct Importer {
  // Adds a subgraph's nodes with `inputs` in place of its own, and gives its outputs.
  std::vector<TensorId> Inline(int32_t index, const std::vector<TensorId>& inputs);
  void Translate(const SubGraph& subgraph, std::span<const size_t> operators,
                 TensorReader& tensors);
  // After each operator, and within one that can make any number of constants.
  void Charge() { source.budget.Charge(graph, charged); }

  Source& source;
  Graph graph = {};
  Budget::Mark charged = {};
  std::map<TensorId, std::string> handles = {};    // The variable that each one names.
  std::map<std::string, TensorId> variables = {};  // Their state tensors.
  bool initializing = false;                       // Within CALL_ONCE.
  int depth = 0;
};

class OperatorReader : public Builder {
 public:
  OperatorReader(const Operator& stored, BuiltinOperator code, TensorReader& tensors,
                 Importer& importer);

  BuiltinOperator code() const { return code_; }
  const Operator& stored() const { return stored_; }
  TensorReader& tensors() const { return tensors_; }
  Importer& importer() const { return importer_; }

  // As the file lists them; kNoTensor for an omitted one.
  const std::vector<TensorId>& inputs() const { return inputs_; }
  const std::vector<TensorId>& outputs() const { return outputs_; }
  // These throw if the operand is absent. An output has the file's shape until its node is added.
  TensorId input(size_t index) const;
  TensorId output(size_t index = 0) const;
  TensorId optional_input(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : kNoTensor;
  }

  Ints ConstantInts(size_t index, const char* role) const { return Integers(input(index), role); }
  Dims InputDims(size_t index, const char* role) const { return Values(input(index), role); }
  int32_t ConstantInt(size_t index, const char* role) const { return Integer(input(index), role); }

  // An operator without options has the default of each.
  template <typename Options>
  const Options& options() const {
    const Options* found = stored_.builtin_options_as<Options>();
    return found != nullptr ? *found : *static_cast<const Options*>(EmptyTable());
  }

  // Appends a node that writes all the operator's outputs.
  void Finish(const octavo::Operator& op, std::vector<TensorId> inputs, Attributes attributes = {});

 private:
  static const void* EmptyTable();

  const Operator& stored_;
  BuiltinOperator code_;
  TensorReader& tensors_;
  Importer& importer_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
};

// Attribute "clamp" for a fused activation, added to `attributes`.
Attributes WithActivation(ActivationFunctionType activation, Attributes attributes = {});

}  // namespace octavo::tflite
