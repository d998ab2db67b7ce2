#include "quantizer/tflite/operator_reader.h"

#include <limits>
#include <utility>

#include "quantizer/graph/check.h"
#include "quantizer/lowering/lower.h"
#include "runtime/arithmetic.h"
#include "runtime/ops/common.h"

namespace octavo::tflite {

OperatorReader::OperatorReader(const Operator& stored, TensorReader& tensors, Graph& graph)
    : stored_(stored), graph_(graph) {
  for (const int32_t index : ToVector(stored.inputs())) {
    inputs_.push_back(index == -1 ? kNoTensor : tensors.Get(index));
  }
  for (const int32_t index : ToVector(stored.outputs())) {
    outputs_.push_back(tensors.GetWritten(index));
  }
}

TensorId OperatorReader::input(size_t index) const {
  if (index < inputs_.size() && inputs_[index] != kNoTensor) return inputs_[index];
  throw Error("input {} is missing", index);
}

TensorId OperatorReader::output(size_t index) const {
  if (index < outputs_.size()) return outputs_[index];
  throw Error("output {} is missing", index);
}

void OperatorReader::ExpectInputsAtMost(size_t count) const {
  if (inputs_.size() > count) {
    throw Error("it has {} inputs, expected at most {}", inputs_.size(), count);
  }
}

Ints OperatorReader::ConstantInts(size_t index, const char* role) const {
  const octavo::Tensor& tensor = graph_[input(index)];
  if (tensor.shape.elements() == 0) return {};
  if (!tensor.is_constant()) {
    throw Error("its {} '{}' is computed at run time, but must be a constant", role, tensor.name);
  }
  WithContext("tensor '" + tensor.name + "'",
              [&] { ThrowIfFailed(CheckTensor(graph_.View(input(index)))); });
  Ints values;
  if (tensor.type == DataType::kInt32) {
    values.assign(tensor.values<int32_t>().begin(), tensor.values<int32_t>().end());
  } else if (tensor.type == DataType::kInt64) {
    for (const int64_t value : tensor.values<int64_t>()) values.push_back(SaturateToInt32(value));
  } else {
    throw Error("its {} '{}' is {}, expected int32 or int64", role, tensor.name, Name(tensor.type));
  }
  return values;
}

void OperatorReader::Add(const octavo::Operator& op, std::vector<TensorId> inputs,
                         Attributes attributes) {
  Node node{graph_[output()].name, &op, std::move(inputs), outputs_, std::move(attributes)};
  InferShapes(graph_, node);
  Lower(graph_, node);
  graph_.nodes.push_back(std::move(node));
}

void ReadActivation(ActivationFunctionType activation, Attributes& attributes) {
  switch (activation) {
    case ActivationFunctionType::NONE:
      return;
    case ActivationFunctionType::RELU:
      return attributes.Set(ops::kClamp, Floats{0, std::numeric_limits<float>::infinity()});
    case ActivationFunctionType::RELU_N1_TO_1:
      return attributes.Set(ops::kClamp, Floats{-1, 1});
    case ActivationFunctionType::RELU6:
      return attributes.Set(ops::kClamp, Floats{0, 6});
    default:
      throw Error("fused activation {} ({}) is not supported", static_cast<int>(activation),
                  EnumNameActivationFunctionType(activation));
  }
}

}  // namespace octavo::tflite
