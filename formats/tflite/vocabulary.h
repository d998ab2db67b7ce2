// TensorFlow Lite's names for our types, activations and plain operators: one table each, which
// import reads one way and export the other.

#pragma once

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/ir/metadata.h"
#include "graph/ir/range.h"
#include "runtime/ops/all.h"
#include "schema/tflite_generated.h"

namespace octavo::tflite {

inline constexpr uint32_t kSchemaVersion = 3;
// A file's description starts so if Octavo wrote it.
inline constexpr char kProducer[] = "Octavo ";
inline constexpr char kDetectionCode[] = "TFLite_Detection_PostProcess";

inline constexpr std::pair<TensorType, DataType> kTypes[] = {
    {TensorType::FLOAT32, DataType::kFloat32}, {TensorType::FLOAT16, DataType::kFloat16},
    {TensorType::INT4, DataType::kInt4},       {TensorType::INT8, DataType::kInt8},
    {TensorType::UINT8, DataType::kUInt8},     {TensorType::INT16, DataType::kInt16},
    {TensorType::INT32, DataType::kInt32},     {TensorType::INT64, DataType::kInt64},
    {TensorType::BOOL, DataType::kBool},
};

constexpr TensorType TypeOf(DataType type) {
  return std::ranges::find(kTypes, type, &std::pair<TensorType, DataType>::second)->first;
}

struct Activation {
  BuiltinOperator code;
  ActivationFunctionType fused;  // NONE for one that cannot be.
  Range clamp;
};

inline constexpr Activation kActivations[] = {
    {BuiltinOperator::RELU,
     ActivationFunctionType::RELU,
     {0, std::numeric_limits<float>::infinity()}},
    {BuiltinOperator::RELU6, ActivationFunctionType::RELU6, {0, 6}},
    {BuiltinOperator::RELU_N1_TO_1, ActivationFunctionType::RELU_N1_TO_1, {-1, 1}},
    {BuiltinOperator::RELU_0_TO_1, ActivationFunctionType::NONE, {0, 1}},
};

// An operator with the same operands on both sides, and no options.
struct PlainOperator {
  BuiltinOperator code;
  const octavo::Operator* op;
};

inline constexpr PlainOperator kPlainOperators[] = {
    {BuiltinOperator::ABS, &ops::kAbs},
    {BuiltinOperator::CAST, &ops::kCast},
    {BuiltinOperator::CEIL, &ops::kCeil},
    {BuiltinOperator::COS, &ops::kCos},
    {BuiltinOperator::EQUAL, &ops::kEqual},
    {BuiltinOperator::EXP, &ops::kExp},
    {BuiltinOperator::FLOOR, &ops::kFloor},
    {BuiltinOperator::FLOOR_DIV, &ops::kFloorDiv},
    {BuiltinOperator::FLOOR_MOD, &ops::kFloorMod},
    {BuiltinOperator::GATHER_ND, &ops::kGatherNd},
    {BuiltinOperator::HARD_SWISH, &ops::kHardSwish},
    {BuiltinOperator::LESS, &ops::kLess},
    {BuiltinOperator::LESS_EQUAL, &ops::kLessEqual},
    {BuiltinOperator::LOG, &ops::kLog},
    {BuiltinOperator::LOGISTIC, &ops::kLogistic},
    {BuiltinOperator::LOG_SOFTMAX, &ops::kLogSoftmax},
    {BuiltinOperator::MAXIMUM, &ops::kMaximum},
    {BuiltinOperator::MINIMUM, &ops::kMinimum},
    {BuiltinOperator::NEG, &ops::kNeg},
    {BuiltinOperator::NOT_EQUAL, &ops::kNotEqual},
    {BuiltinOperator::POW, &ops::kPow},
    {BuiltinOperator::PRELU, &ops::kPrelu},
    {BuiltinOperator::ROUND, &ops::kRound},
    {BuiltinOperator::RSQRT, &ops::kRsqrt},
    {BuiltinOperator::SELECT_V2, &ops::kSelect},
    {BuiltinOperator::SIGN, &ops::kSign},
    {BuiltinOperator::SIN, &ops::kSin},
    {BuiltinOperator::SQRT, &ops::kSqrt},
    {BuiltinOperator::SQUARE, &ops::kSquare},
    {BuiltinOperator::SQUARED_DIFFERENCE, &ops::kSquaredDifference},
    {BuiltinOperator::TANH, &ops::kTanh},
    {BuiltinOperator::LOGICAL_AND, &ops::kMinimum},
    {BuiltinOperator::LOGICAL_OR, &ops::kMaximum},
};

// The operands of their LSTM, as ours.
inline constexpr int kLstmOperands[] = {ops::kSequence,
                                        ops::kInputWeights,
                                        ops::kInputWeights + 1,
                                        ops::kInputWeights + 2,
                                        ops::kInputWeights + 3,
                                        ops::kRecurrentWeights,
                                        ops::kRecurrentWeights + 1,
                                        ops::kRecurrentWeights + 2,
                                        ops::kRecurrentWeights + 3,
                                        ops::kPeepholes,
                                        ops::kPeepholes + 1,
                                        ops::kPeepholes + 3,
                                        ops::kGateBiases,
                                        ops::kGateBiases + 1,
                                        ops::kGateBiases + 2,
                                        ops::kGateBiases + 3,
                                        ops::kProjection,
                                        ops::kProjectionBias,
                                        ops::kFirstHidden,
                                        ops::kFirstCell,
                                        ops::kNormWeights,
                                        ops::kNormWeights + 1,
                                        ops::kNormWeights + 2,
                                        ops::kNormWeights + 3};

// Their second input holds the axes.
inline constexpr PlainOperator kReductions[] = {
    {BuiltinOperator::MEAN, &ops::kMean},
    {BuiltinOperator::REDUCE_MAX, &ops::kReduceMax},
    {BuiltinOperator::REDUCE_MIN, &ops::kReduceMin},
    {BuiltinOperator::REDUCE_PROD, &ops::kProduct},
    {BuiltinOperator::SUM, &ops::kSum},
    {BuiltinOperator::REDUCE_ALL, &ops::kReduceMin},
    {BuiltinOperator::REDUCE_ANY, &ops::kReduceMax},
};

// The operand whose type picks the kernel.
constexpr int DataOperand(BuiltinOperator code) {
  return code == BuiltinOperator::TRANSPOSE_CONV ? 2 : (code == BuiltinOperator::SELECT_V2 ? 1 : 0);
}

}  // namespace octavo::tflite
