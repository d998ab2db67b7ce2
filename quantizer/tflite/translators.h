// One translator per TensorFlow Lite operator, in tables by subject. Translators only translate;
// any tidying belongs in a pass.

#pragma once

#include <span>

#include "quantizer/tflite/operator_reader.h"

namespace octavo::tflite {

struct Translator {
  BuiltinOperator code;
  void (*translate)(OperatorReader& reader);
};

std::span<const Translator> LayerTranslators();        // Weighted sums and pools.
std::span<const Translator> ElementwiseTranslators();  // Arithmetic, activations, conversions.
std::span<const Translator> MovementTranslators();     // Those that only rearrange elements.

}  // namespace octavo::tflite
