// What an operator is: operands, attributes, output shapes, checks and quantization rule.
//
// The loader, the graph passes and the quantizer all consult these definitions; kernels may rely
// on everything that they check. Definitions are constants, compared by address, and live in
// runtime/ops/.

#pragma once

#include <cstdint>

#include "runtime/node.h"
#include "runtime/status.h"
#include "runtime/tensor.h"

namespace octavo {

// Whether the first output may share memory with an input.
enum class Aliasing : uint8_t {
  kNone,
  kView,     // It is the first input's bytes, unchanged. Sharing makes the node free.
  kPart,     // It may be a run of the first input's bytes: see Family::input_position.
  kWhole,    // Its inputs may each be a run of its bytes: likewise.
  kInPlace,  // It may overwrite an input of the same size that nothing reads afterwards.
};

inline constexpr int32_t kAnyNumber = INT32_MAX;
inline constexpr int32_t kScattered = INT32_MIN;

// A pointer to a function that is linked only with the loader.
template <typename Function>
class ForLoader {
 public:
  constexpr ForLoader(Function* function) : function_(kBuildsLoader ? function : nullptr) {}
  constexpr operator Function*() const { return function_; }

 private:
  Function* function_;
};

// The part of a definition that related operators share. Kernels are chosen by family.
struct Family {
  int32_t min_inputs = 1;  // These may not be omitted.
  int32_t max_inputs = 1;  // With kAnyNumber, none may be.
  int32_t outputs = 1;     // kAnyNumber leaves the count to `infer`.
  Span<const AttributeSpec> attributes = {};
  Aliasing aliasing = Aliasing::kNone;
  bool writes_state = false;  // It changes state tensors among its inputs, so is never dead.
  // What its first input and its first output may have, beside scales per tensor or axis.
  Granularity input_scales = Granularity::kTensorOrAxis;
  Granularity output_scales = Granularity::kTensorOrAxis;
  int8_t two_level_input = -1;  // The one that may have such scales.

  // Checks the input shapes and the attributes, and gives the shape of one output. It looks at
  // neither the outputs nor the lowered attributes, which may not exist yet.
  ForLoader<Status(const NodeView& node, int output, Shape& shape)> infer = nullptr;
  // Checks types, quantization and lowered attributes, once `infer` has passed.
  ForLoader<Status(const NodeView& node)> check = nullptr;
  // Multiply-accumulates per run. Null for none.
  int64_t (*macs)(const NodeView& node) = nullptr;
  // For kPart and kWhole: where an input must start, in bytes from the start of the output, so
  // that nothing of it has to move; or kScattered. Kernels allow for finding it there.
  int32_t (*input_position)(const NodeView& node, int input) = nullptr;
};

// Where the quantizer finds the range of an operator's outputs.
enum class OutputRange : uint8_t {
  kNotQuantized,    // The quantizer leaves the node as it is.
  kMeasured,        // From calibration.
  kSameAsInputs,    // It moves or selects codes, so all its real operands share one scale.
  kUnit,            // [0, 1]
  kSignedUnit,      // [-1, 1]
  kLogProbability,  // [-16, 0]
};

struct QuantizationRule {
  static constexpr int8_t kNone = -1;

  OutputRange output = OutputRange::kNotQuantized;
  int8_t weights = kNone;  // The input that holds weights.
  int8_t weight_axis = 0;  // Their output-channel axis; kNone if they take only one scale.
  int8_t bias = kNone;     // The input that is added at the scale of input 0 times the weights.
  // Inputs from this one on are float constants, which lowering turns into attributes.
  int8_t first_parameter = kNone;
};

// What an operator does, so that a pass need not ask which one it is. Each is a promise that passes
// rely on; one that is not set promises nothing.
struct Traits {
  // Each result depends only on the operands' elements at its own place, after broadcasting.
  bool elementwise = false;
  // It is elementwise, from real numbers to real numbers: no comparison, selection or conversion.
  bool arithmetic = false;
  // It changes only how real values are stored.
  bool converts = false;
  // Each result is a copy of an input's element, which shapes and attributes alone decide.
  bool moves_data = false;
  // It moves data, and gives each element of its one input exactly once.
  bool rearranges = false;
  // Clamping or rounding its inputs is the same as doing that to its results.
  bool commutes_with_clamp = false;
  // f(s x) = s f(x) for every s > 0.
  bool commutes_with_scale = false;
  // Each result is a sum of the inputs' elements with positive weights.
  bool sums = false;
  // It folds the axes that "axes" or "axis" names into one element.
  bool reduces = false;
  // Each row along the last axis is computed alone, and keeps its length.
  bool normalizes_rows = false;
  // It normalizes rows, and all but ignores a positive factor on one.
  bool ignores_row_scale = false;
  // It multiplies a filter with a window that slides over an image.
  bool convolves = false;
  // Other runtimes can fuse an activation into it too, so doing that keeps a model exportable.
  bool fuses_activation = false;
  // Only files of format versions 1 and 2 have it: see ops/dynamic.h.
  bool superseded = false;
};

// A family may derive from this to give each member more, such as a scalar function.
struct Operator {
  const char* name;  // As stored in files.
  const Family* family;
  QuantizationRule rule;
  Traits traits = {};
};

inline int64_t Macs(const NodeView& node) {
  const auto macs = node.op().family->macs;
  return macs == nullptr ? 0 : macs(node);
}

// Any node may have it. True asks that float results have the reference kernel's very bits, which
// then do not depend on the machine. A kernel that rounds in another way declines the node.
inline constexpr Attribute<bool> kStrict{"strict", AttributeRole::kOptional};
// On a strict node of a family that lists it, true asks for the steps of float32_steps.h.
inline constexpr Attribute<bool> kFloat32Steps{"float32_steps", AttributeRole::kOptional};

// Names are short and mostly differ at once. newlib's strcmp takes 732 bytes of a Cortex-M's flash.
constexpr bool SameName(const char* first, const char* second) {
  for (; *first == *second; ++first, ++second) {
    if (*first == 0) return true;
  }
  return false;
}

using OperatorList = Span<const Operator* const>;

// Every operator. Firmware passes the loader a shorter list, and the linker drops the rest.
OperatorList AllOperators();

// Null when the list has no such name.
const Operator* FindOperator(OperatorList operators, const char* name);

// The checks below return messages without the tensor's or node's name, which callers add.

// Extents, size, data length and quantization parameters.
Status CheckTensor(const TensorView& tensor);

// Operand counts and attributes. Once it passes, the family's `infer` may be called.
Status CheckSignature(const NodeView& node);

// Everything about a node whose tensors passed CheckTensor.
Status CheckNode(const NodeView& node);

}  // namespace octavo
