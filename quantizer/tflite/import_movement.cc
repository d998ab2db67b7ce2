#include "quantizer/tflite/translators.h"
#include "runtime/ops/reshape.h"

namespace octavo::tflite {
namespace {

// The shape is the second input if that is a vector, and otherwise an option.
void Reshape(OperatorReader& reader) {
  reader.ExpectInputsAtMost(2);
  const TensorId operand = reader.inputs().size() == 2 ? reader.inputs()[1] : kNoTensor;
  Ints shape;
  if (operand != kNoTensor && reader.graph()[operand].shape.rank() == 1) {
    shape = reader.ConstantInts(1, "shape");
  } else {
    shape = ToVector(reader.options<ReshapeOptions>().new_shape());
    if (shape == Ints{0}) shape.clear();  // How old converters wrote a scalar.
  }
  reader.Add(ops::kReshape, {reader.input(0)}, {{ops::kShape, shape}});
}

constexpr Translator kTranslators[] = {
    {BuiltinOperator::RESHAPE, Reshape},
};

}  // namespace

std::span<const Translator> MovementTranslators() { return kTranslators; }

}  // namespace octavo::tflite
