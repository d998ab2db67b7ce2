#include "formats/tflite/micro.h"

#include <algorithm>

#include "formats/tflite/vocabulary.h"
#include "support/error.h"

namespace octavo::tflite {
namespace {

using enum BuiltinOperator;
using enum DataType;

using TypeSet = uint32_t;

template <typename... Types>
constexpr TypeSet SetOf(Types... types) {
  return ((1U << static_cast<int>(types)) | ...);
}

constexpr TypeSet kFloat = SetOf(kFloat32);
constexpr TypeSet kTo8 = SetOf(kFloat32, kInt8);
constexpr TypeSet kTo16 = kTo8 | SetOf(kInt16);
constexpr TypeSet kTo32 = kTo16 | SetOf(kInt32);
constexpr TypeSet kTo64 = kTo32 | SetOf(kInt64);
constexpr TypeSet kOrdered = kTo8 | SetOf(kInt32, kInt64);
constexpr TypeSet kFlags = SetOf(kBool);
constexpr TypeSet kAny = kTo64 | SetOf(kUInt8, kBool);

struct Kernel {
  BuiltinOperator code;
  TypeSet types;  // Of its data.
  int max_rank = kMaxRank;
};

// Each entry was run beside TensorFlow Lite's kernel, in the release that requirements/onnx.txt
// names. Operators that no export holds are left out.
constexpr Kernel kKernels[] = {
    {ABS, kTo16},
    {ADD, kTo32},
    {ARG_MAX, kTo8},
    {ARG_MIN, kTo8},
    {ASSIGN_VARIABLE, kAny},
    {AVERAGE_POOL_2D, kTo16},
    {BATCH_MATMUL, kTo16, 5},
    {BROADCAST_TO, kAny, 5},
    {CAST, kTo32 | kFlags},
    {CEIL, kFloat},
    {CONCATENATION, kTo64 | kFlags},
    {CONV_2D, kTo16},
    {COS, kFloat},
    {CUMSUM, kFloat},
    {CUSTOM, kFloat},  // The detection.
    {DEPTHWISE_CONV_2D, kTo16},
    {DEQUANTIZE, SetOf(kInt8, kUInt8, kInt16)},
    {DIV, kFloat | SetOf(kInt32)},
    {ELU, kFloat},
    {EQUAL, kOrdered | kFlags},
    {EXP, kFloat},
    {FLOOR, kFloat},
    {FLOOR_DIV, kFloat},
    {FLOOR_MOD, kFloat},
    {FULLY_CONNECTED, kTo16},
    {GATHER, kTo8},
    {GATHER_ND, kTo8},
    {HARD_SWISH, kTo8},
    {L2_NORMALIZATION, kTo8, 4},
    {LEAKY_RELU, kTo16},
    {LESS, kOrdered},
    {LESS_EQUAL, kOrdered},
    {LOG, kFloat},
    {LOGICAL_AND, kFlags},
    {LOGICAL_OR, kFlags},
    {LOGISTIC, kTo16},
    {LOG_SOFTMAX, kTo8},
    {MAXIMUM, kTo64},
    {MAX_POOL_2D, kTo16},
    {MEAN, kTo16},
    {MINIMUM, kTo64},
    {MIRROR_PAD, kTo8},
    {MUL, kTo32},
    {NEG, kFloat},
    {NOT_EQUAL, kOrdered | kFlags},
    {PAD, kTo32, 5},
    {PADV2, kTo32, 5},
    {PRELU, kTo8, 4},
    {QUANTIZE, kTo32 | SetOf(kUInt8)},
    {READ_VARIABLE, kAny},
    {REDUCE_ALL, kFlags},
    {REDUCE_MAX, kTo8},
    {REDUCE_MIN, kTo8},
    {RELU, kTo16},
    {RELU6, kTo16},
    {RESHAPE, kAny},
    {RESIZE_BILINEAR, kTo8},
    {RESIZE_NEAREST_NEIGHBOR, kTo16},
    {ROUND, kFloat},
    {RSQRT, kFloat},
    {SELECT_V2, kTo16},
    {SIN, kFloat},
    {SLICE, kTo32 | kFlags, 5},
    {SOFTMAX, kTo16},
    {SQRT, kFloat},
    {SQUARE, kFloat},
    {SQUARED_DIFFERENCE, kTo8 | SetOf(kInt32)},
    {STRIDED_SLICE, kTo32 | kFlags, 4},
    {SUB, kTo32},
    {SUM, kTo16},
    {TANH, kTo16},
    {TRANSPOSE, kTo16, 5},
    {TRANSPOSE_CONV, kTo16},
    {UNIDIRECTIONAL_SEQUENCE_LSTM, kTo8},
};

const Kernel* FindKernel(BuiltinOperator code) {
  const Kernel* found = std::ranges::find(kKernels, code, &Kernel::code);
  return found == std::end(kKernels) ? nullptr : found;
}

TypeSet ResultTypes(BuiltinOperator code, DataType data) {
  if (code == ARG_MAX || code == ARG_MIN) return SetOf(kInt32);
  if (code == CAST) return kTo32 | kFlags;
  if (code != QUANTIZE || data == kInt8) return kAny;
  if (data == kUInt8) return SetOf(kInt8);
  return SetOf(kInt8, kInt16) | (data == kInt16 ? SetOf(kInt32) : 0);
}

}  // namespace

bool MicroHas(BuiltinOperator code, DataType type) {
  const Kernel* kernel = FindKernel(code);
  return kernel != nullptr && (kernel->types & SetOf(type)) != 0;
}

void CheckForMicro(const Graph& graph, const OperatorRecord& record) {
  const BuiltinOperator code = record.code;
  if (code == VAR_HANDLE) return;
  const auto refuse = [&](const std::string& form) {
    throw Error(ErrorKind::kUnsupported, "it has no {}{}", EnumNameBuiltinOperator(code), form);
  };
  const Kernel* kernel = FindKernel(code);
  if (kernel == nullptr) return refuse("");
  const auto input = [&](int i) { return graph.View(record.inputs[i]); };
  const TensorView data = input(DataOperand(code));
  if (!MicroHas(code, data.type)) refuse(fmt::format(" for {}", Name(data.type)));
  if (record.outputs.empty()) return;
  const TensorView result = graph.View(record.outputs[0]);
  if ((ResultTypes(code, data.type) & SetOf(result.type)) == 0)
    refuse(fmt::format(" to {}{}", Name(result.type),
                       code == QUANTIZE ? fmt::format(" from {}", Name(data.type)) : ""));
  if (std::max(data.shape.rank(), result.shape.rank()) > kernel->max_rank)
    refuse(fmt::format(" for more than {} axes", kernel->max_rank));
  if ((code == GATHER || code == GATHER_ND) && input(1).type != kInt32)
    refuse(fmt::format(" for {} indices", Name(input(1).type)));
  if (code == FULLY_CONNECTED && input(1).type == kInt4 && input(1).quantization.per_channel())
    refuse(" for int4 weights with a scale for each channel");
  if (code == TRANSPOSE_CONV && data.type == kInt16 && input(3).type != kInt64)
    refuse(" for int16 with an int32 bias");
}

}  // namespace octavo::tflite
