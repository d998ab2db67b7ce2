// One translator per ONNX operator, in tables by subject. Translators only translate: one that
// needs another layout transposes there and back, and passes then cancel what they can.

#pragma once

#include <string_view>
#include <vector>

#include "formats/onnx/node_reader.h"
#include "formats/onnx/window.h"
#include "graph/edit/value.h"
#include "runtime/ops/all.h"

namespace octavo::onnx {

struct Translator {
  std::string_view op;
  void (*translate)(NodeReader& node);
  bool takes_codes = false;  // See NodeReader.
};
using Translators = std::vector<Translator>;
inline constexpr bool kTakesCodes = true;

Translators LayerTranslators();  // Convolutions and matrix products.
Translators PoolTranslators();
Translators ElementwiseTranslators();    // Arithmetic, activations, comparisons.
Translators FunctionTranslators();       // Rare elementwise functions, spelled out.
Translators NormalizationTranslators();  // With softmax.
Translators ReductionTranslators();
Translators MovementTranslators();  // Those that only pick or rearrange elements.
Translators IndexingTranslators();  // Gathers and scatters.
Translators ShapeTranslators();     // Reshapes, constants, and branches on them.
Translators ResizeTranslators();
Translators SamplingTranslators();  // Of an image, at computed positions.
Translators QuantizedTranslators();
Translators IntegerLayerTranslators();  // Products of codes that have no quantized result.
Translators RecurrentTranslators();
Translators ControlTranslators();
Translators LoopTranslators();
Translators AttentionTranslators();  // With rotary embeddings.
Translators EinsumTranslators();
Translators SignalTranslators();
Translators MachineLearningTranslators();

// What the quantized operators share with the float ones, whose attributes they have.
TensorId Convolve(NodeReader& node, TensorId input, TensorId filter, TensorId bias);
TensorId Convolve(NodeReader& node, TensorId input, TensorId filter, TensorId bias,
                  const Window& window, int32_t groups);
TensorId Multiply(NodeReader& node, TensorId left, TensorId right);
TensorId Gemm(NodeReader& node, TensorId left, TensorId right, TensorId addend);
TensorId AveragePool(NodeReader& node, TensorId input);
TensorId GlobalPool(NodeReader& node, const Operator& op, TensorId input);
TensorId Softmax(NodeReader& node, const Operator& op, TensorId input, int64_t opset);

TensorId Reduce(Builder& builder, const Operator& op, TensorId input, const Ints& axes,
                bool keep = true);
TensorId WithScalar(Builder& builder, const Operator& op, TensorId x, double value);
// These two add no node for a factor of 1, or an addend that is kNoTensor.
TensorId Scaled(Builder& builder, TensorId x, float factor);
TensorId PlusOptional(Builder& builder, TensorId x, TensorId addend);
// Each element's place in row-major order, in int32.
Value FlatPositions(NodeReader& node, const Dims& shape);
// True where `column - row` is at least k, or else at most k.
TensorId Triangle(NodeReader& node, const Dim& rows, const Dim& columns, const Dim& k, bool upper);

}  // namespace octavo::onnx
