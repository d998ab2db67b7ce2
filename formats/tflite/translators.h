// One translator per TensorFlow Lite operator, in tables by subject. Translators only translate;
// any tidying belongs in a pass.

#pragma once

#include <string_view>
#include <vector>

#include "formats/tflite/operator_reader.h"

namespace octavo::tflite {

struct Translator {
  BuiltinOperator code;
  void (*translate)(OperatorReader& reader);
};

std::vector<Translator> LayerTranslators();        // Weighted sums, pools and reductions.
std::vector<Translator> ElementwiseTranslators();  // Arithmetic, activations, conversions.
std::vector<Translator> MovementTranslators();     // Those that only rearrange elements.
std::vector<Translator> ShapeTranslators();        // Reshapes, and tensors made from shapes.
std::vector<Translator> StateTranslators();        // Variables and control flow.

std::vector<Translator> RecurrentTranslators();  // LSTMs and loops.

struct CustomTranslator {
  std::string_view name;
  void (*translate)(OperatorReader& reader);
  int32_t version = 0;  // The only one that it takes, or 0 for any.
};

std::vector<CustomTranslator> DetectionTranslators();
std::vector<CustomTranslator> MediaPipeLayerTranslators();
std::vector<CustomTranslator> WarpTranslators();

void TranslateWhile(OperatorReader& reader);

}  // namespace octavo::tflite
