#include "quantizer/tflite/translators.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/softmax.h"

namespace octavo::tflite {
namespace {

void Add(OperatorReader& reader) {
  Attributes attributes;
  if (const auto* options = reader.optional_options<AddOptions>()) {
    ReadActivation(options->fused_activation_function(), attributes);
  }
  reader.Add(ops::kAdd, reader.inputs(), attributes);
}

void Softmax(OperatorReader& reader) {
  const float beta = reader.options<SoftmaxOptions>().beta();
  reader.Add(ops::kSoftmax, reader.inputs(), {{ops::kBeta, Floats{beta}}});
}

void Quantize(OperatorReader& reader) {
  const bool from_float = reader.graph()[reader.input(0)].type == DataType::kFloat32;
  reader.Add(from_float ? ops::kQuantize : ops::kRequantize, reader.inputs());
}

void Dequantize(OperatorReader& reader) { reader.Add(ops::kDequantize, reader.inputs()); }

constexpr Translator kTranslators[] = {
    {BuiltinOperator::ADD, Add},
    {BuiltinOperator::DEQUANTIZE, Dequantize},
    {BuiltinOperator::QUANTIZE, Quantize},
    {BuiltinOperator::SOFTMAX, Softmax},
};

}  // namespace

std::span<const Translator> ElementwiseTranslators() { return kTranslators; }

}  // namespace octavo::tflite
