#include <algorithm>

#include "formats/tflite/translators.h"
#include "formats/tflite/vocabulary.h"

namespace octavo::tflite {
namespace {

void Plain(OperatorReader& reader) {
  const auto* plain = std::ranges::find(kPlainOperators, reader.code(), &PlainOperator::code);
  reader.Finish(*plain->op, reader.inputs());
}

void Clip(OperatorReader& reader) {
  const Range clamp = std::ranges::find(kActivations, reader.code(), &Activation::code)->clamp;
  reader.Finish(ops::kClip, reader.inputs(), {{ops::kClamp, Floats{clamp.min, clamp.max}}});
}

template <const ops::BinaryOperator& kOperator, typename Options>
void Arithmetic(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  Attributes attributes = WithActivation(options.fused_activation_function());
  if constexpr (requires { options.pot_scale_int16(); }) {
    if (options.pot_scale_int16() && reader.type(reader.output()) == DataType::kInt16) {
      attributes.Set(ops::kPowerOfTwo, true);
    }
  }
  reader.Finish(kOperator, reader.inputs(), attributes);
}

void AddN(OperatorReader& reader) {
  const size_t last = std::max<size_t>(reader.inputs().size(), 2) - 1;
  TensorId sum = reader.input(0);
  for (size_t i = 1; i < last; ++i) {
    sum = reader.Add(ops::kAdd, {sum, reader.input(i)});
    reader.Charge();
  }
  reader.Finish(ops::kAdd, {sum, reader.input(last)});
}

template <const ops::CompareOperator& kOperator>
void Mirrored(OperatorReader& reader) {
  reader.Finish(kOperator, {reader.input(1), reader.input(0)});
}

void LogicalNot(OperatorReader& reader) {
  reader.Finish(ops::kEqual, {reader.input(0), reader.Scalar(reader.input(0), 0)});
}

// The first form of SELECT lets a vector choose along the first axis.
void Select(OperatorReader& reader) {
  Dims shape = reader.dims(reader.input(0));
  while (shape.rank() < reader.rank(reader.input(1))) shape.emplace_back(1);
  reader.Finish(ops::kSelect,
                {reader.Reshape(reader.input(0), shape), reader.input(1), reader.input(2)});
}

void Elu(OperatorReader& reader) { reader.Finish(ops::kElu, reader.inputs(), {{ops::kAlpha, 1}}); }

void LeakyRelu(OperatorReader& reader) {
  const float alpha = reader.options<LeakyReluOptions>().alpha();
  reader.Finish(ops::kLeakyRelu, reader.inputs(), {{ops::kAlpha, alpha}});
}

void Gelu(OperatorReader& reader) {
  const bool approximate = reader.options<GeluOptions>().approximate();
  reader.Finish(approximate ? ops::kGeluTanh : ops::kGelu, reader.inputs());
}

void Softmax(OperatorReader& reader) {
  const float beta = reader.options<SoftmaxOptions>().beta();
  reader.Finish(ops::kSoftmax, reader.inputs(), {{ops::kBeta, beta}});
}

void L2Normalize(OperatorReader& reader) {
  if (reader.options<L2NormOptions>().fused_activation_function() != ActivationFunctionType::NONE) {
    throw Error("it cannot have a fused activation");
  }
  reader.Finish(ops::kL2Normalize, reader.inputs());
}

void Quantize(OperatorReader& reader) {
  const bool from_float = reader.type(reader.input(0)) == DataType::kFloat32;
  reader.Finish(from_float ? ops::kQuantize : ops::kRequantize, reader.inputs());
}

// Sparse and float16 constants were expanded when they were read.
void Identity(OperatorReader& reader) {
  reader.graph()[reader.output()].type = reader.type(reader.input(0));
  reader.Copy(reader.input(0), reader.output());
}

void Dequantize(OperatorReader& reader) {
  if (reader.type(reader.input(0)) == DataType::kFloat32) return Identity(reader);
  reader.Finish(ops::kDequantize, reader.inputs());
}

void FakeQuant(OperatorReader& reader) {
  const auto& options = reader.options<FakeQuantOptions>();
  reader.Finish(ops::kFakeQuant, {reader.input(0)},
                {{ops::kRange, Floats{options.min(), options.max()}},
                 {ops::kBits, options.num_bits()},
                 {ops::kNarrow, Ints{options.narrow_range()}}});
}

}  // namespace

std::vector<Translator> ElementwiseTranslators() {
  std::vector<Translator> translators = {
      {BuiltinOperator::ADD, Arithmetic<ops::kAdd, AddOptions>},
      {BuiltinOperator::ADD_N, AddN},
      {BuiltinOperator::DENSIFY, Identity},
      {BuiltinOperator::DEQUANTIZE, Dequantize},
      {BuiltinOperator::DIV, Arithmetic<ops::kDiv, DivOptions>},
      {BuiltinOperator::ELU, Elu},
      {BuiltinOperator::FAKE_QUANT, FakeQuant},
      {BuiltinOperator::GELU, Gelu},
      {BuiltinOperator::GREATER, Mirrored<ops::kLess>},
      {BuiltinOperator::GREATER_EQUAL, Mirrored<ops::kLessEqual>},
      {BuiltinOperator::L2_NORMALIZATION, L2Normalize},
      {BuiltinOperator::LEAKY_RELU, LeakyRelu},
      {BuiltinOperator::LOGICAL_NOT, LogicalNot},
      {BuiltinOperator::MUL, Arithmetic<ops::kMul, MulOptions>},
      {BuiltinOperator::QUANTIZE, Quantize},
      {BuiltinOperator::SELECT, Select},
      {BuiltinOperator::SOFTMAX, Softmax},
      {BuiltinOperator::SUB, Arithmetic<ops::kSub, SubOptions>},
  };
  for (const PlainOperator& plain : kPlainOperators) translators.push_back({plain.code, Plain});
  for (const Activation& activation : kActivations) translators.push_back({activation.code, Clip});
  return translators;
}

}  // namespace octavo::tflite
