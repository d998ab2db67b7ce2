#include "formats/tflite/operator_reader.h"

#include <utility>

#include "formats/tflite/vocabulary.h"

namespace octavo::tflite {

OperatorReader::OperatorReader(const Operator& stored, BuiltinOperator code, TensorReader& tensors,
                               Importer& importer)
    : Builder(importer.graph, "", [&importer] { importer.Charge(); }),
      stored_(stored),
      code_(code),
      tensors_(tensors),
      importer_(importer) {
  for (const int32_t index : ToVector(stored.inputs())) {
    const TensorId id = inputs_.emplace_back(index == -1 ? kNoTensor : tensors.Get(index));
    // Translators compute with extents before any node is checked. Zero is an empty tensor.
    if (id != kNoTensor && HasNegativeExtent(graph()[id].shape)) {
      throw Error("tensor '{}' has shape {}, with a negative extent", graph()[id].name,
                  ToString(graph()[id].shape));
    }
  }
  for (const int32_t index : ToVector(stored.outputs())) {
    outputs_.push_back(tensors.GetWritten(index));
  }
  set_prefix(outputs_.empty() ? EnumNameBuiltinOperator(code) : graph()[outputs_[0]].name);
}

TensorId OperatorReader::input(size_t index) const {
  if (optional_input(index) != kNoTensor) return inputs_[index];
  throw Error("input {} is missing", index);
}

TensorId OperatorReader::output(size_t index) const {
  if (index < outputs_.size()) return outputs_[index];
  throw Error("output {} is missing", index);
}

const void* OperatorReader::EmptyTable() {
  // A field list of four bytes with no field, then a table that points back at it.
  alignas(4) static constexpr uint16_t kWords[] = {4, 4, 4, 0};
  return &kWords[2];
}

void OperatorReader::Finish(const octavo::Operator& op, std::vector<TensorId> inputs,
                            Attributes attributes) {
  Append({graph()[output()].name, &op, std::move(inputs), outputs_, std::move(attributes)});
}

Attributes WithActivation(ActivationFunctionType activation, Attributes attributes) {
  if (activation == ActivationFunctionType::NONE) return attributes;
  for (const auto& [code, fused, clamp] : kActivations) {
    if (fused != activation) continue;
    attributes.Set(ops::kClamp, Floats{clamp.min, clamp.max});
    return attributes;
  }
  throw Error("fused activation {} ({}) is not supported", static_cast<int>(activation),
              EnumNameActivationFunctionType(activation));
}

}  // namespace octavo::tflite
