#include "formats/tflite/versions.h"

#include <algorithm>

#include "formats/tflite/vocabulary.h"

namespace octavo::tflite {
namespace {

using enum BuiltinOperator;
using enum DataType;

// The version that first took data of each type. Float and uint8 are in version 1.
struct TypeVersions {
  BuiltinOperator code;
  int32_t int8 = 1;
  int32_t int16 = 1;
  int32_t int32 = 1;
  int32_t int64 = 1;
  int32_t boolean = 1;
};

constexpr TypeVersions kTypeVersions[] = {
    {ABS, 2, 3, 5},
    {ADD, 2, 3, 1, 4},
    {ARG_MAX, 2, 1, 1, 1, 3},
    {ARG_MIN, 2, 1, 1, 1, 3},
    {AVERAGE_POOL_2D, 2, 3},
    {BATCH_MATMUL, 2, 3},
    {BROADCAST_TO, 3, 3},
    {CAST, 3},
    {CONCATENATION, 2, 3},
    {CONV_2D, 3, 4},
    {DEPTHWISE_CONV_2D, 3, 5},
    {DEQUANTIZE, 2, 3},
    {EQUAL, 2},
    {EXP, 2, 2},
    {FULLY_CONNECTED, 4, 7},
    {GATHER, 2, 4, 1, 1, 3},
    {GATHER_ND, 1, 3, 1, 1, 5},
    {GELU, 2},
    {L2_NORMALIZATION, 2},
    {LEAKY_RELU, 1, 2},
    {LESS, 2},
    {LESS_EQUAL, 2},
    {LOGISTIC, 2, 3},
    {LOG_SOFTMAX, 2},
    {MAXIMUM, 2, 4},
    {MAX_POOL_2D, 2, 3},
    {MEAN, 2, 3},
    {MINIMUM, 2, 4},
    {MIRROR_PAD, 2, 3},
    {MUL, 2, 4, 1, 5},
    {NOT_EQUAL, 2},
    {PAD, 2, 3},
    {PADV2, 2, 3},
    {REDUCE_MAX, 2, 3},
    {REDUCE_MIN, 2, 3},
    {REDUCE_PROD, 2, 2},
    {RELU, 2, 3},
    {RELU6, 2, 3},
    {RESIZE_BILINEAR, 2, 4},
    {RESIZE_NEAREST_NEIGHBOR, 2, 4},
    {SIGN, 1, 1, 2},
    {SLICE, 2, 4},
    {SOFTMAX, 2, 3},
    {SQUARED_DIFFERENCE, 2},
    {STRIDED_SLICE, 2, 1, 1, 1, 3},
    {SUB, 2, 5, 1, 4},
    {SUM, 2},
    {TANH, 2, 3},
    {TILE, 3},
    {TOPK_V2, 2, 3},
    {TRANSPOSE, 2, 5, 1, 1, 3},
    {TRANSPOSE_CONV, 2},
};

int32_t VersionForType(BuiltinOperator code, DataType type) {
  const auto* row = std::ranges::find(kTypeVersions, code, &TypeVersions::code);
  if (row == std::end(kTypeVersions)) return 1;
  switch (type) {
    case kInt8: return row->int8;
    case kInt16: return row->int16;
    case kInt32: return row->int32;
    case kInt64: return row->int64;
    case kBool: return row->boolean;
    default: return 1;
  }
}

// The newest of the versions that brought a feature in use.
int32_t Newest(std::initializer_list<std::pair<bool, int32_t>> features) {
  int32_t newest = 1;
  for (const auto& [used, version] : features) newest = std::max(newest, used ? version : 1);
  return newest;
}

int32_t VersionForFeatures(const Graph& graph, const OperatorRecord& record, const Operator& op) {
  const auto input = [&](int i) { return graph.View(record.inputs[i]); };
  const TensorView output = graph.View(record.outputs[0]);
  const int rank = output.shape.rank();
  const auto has_short_bias = [&](int i) {
    return output.type == kInt16 && input(i).type == kInt32;
  };
  const auto broadcasts_past_4d = [&] { return rank > 4 && input(0).shape != input(1).shape; };
  switch (record.code) {
    case CONV_2D:
      return Newest({{input(0).shape[3] != input(1).shape[3], 6},
                     {input(1).type == kInt4, 7},
                     {has_short_bias(2), 8}});
    case DEPTHWISE_CONV_2D: {
      const auto& options = *op.builtin_options_as_DepthwiseConv2DOptions();
      return Newest({{options.dilation_w_factor() > 1 || options.dilation_h_factor() > 1, 2},
                     {input(1).type == kInt4, 7}});
    }
    case FULLY_CONNECTED:
      return Newest({{op.builtin_options_as_FullyConnectedOptions()->keep_num_dims(), 5},
                     {input(1).type == kInt4, 10},
                     {has_short_bias(2), 11}});
    case TRANSPOSE_CONV:
      return Newest({{true, 3},  // It has a bias.
                     {op.builtin_options_as_TransposeConvOptions()->fused_activation_function() !=
                          ActivationFunctionType::NONE,
                      4},
                     {has_short_bias(3), 5}});
    case MUL:
      return Newest({{!output.quantization.empty() &&
                          input(0).quantization.scale() * input(1).quantization.scale() >=
                              output.quantization.scale(),
                      3}});
    case SUB:
    case MAXIMUM:
    case MINIMUM: return Newest({{broadcasts_past_4d(), 3}});
    case BROADCAST_TO: return 2;  // It has no version 1.
    case DIV: return Newest({{broadcasts_past_4d(), 2}});
    case FLOOR_DIV: return Newest({{output.type == kFloat32, 2}});
    case GATHER: return Newest({{op.builtin_options_as_GatherOptions()->batch_dims() != 0, 5}});
    case TRANSPOSE: return Newest({{rank > 4, 4}, {rank > 5, 6}});
    case STRIDED_SLICE:
    case PAD:
    case PADV2: return Newest({{rank > 4, 4}});
    case RESIZE_BILINEAR:
      return Newest({{op.builtin_options_as_ResizeBilinearOptions()->half_pixel_centers(), 3}});
    case RESIZE_NEAREST_NEIGHBOR: {
      const auto& options = *op.builtin_options_as_ResizeNearestNeighborOptions();
      return Newest({{options.half_pixel_centers() || options.align_corners(), 3}});
    }
    case QUANTIZE: return Newest({{output.type == kInt16, 2}});
    case DEQUANTIZE: return Newest({{input(0).type == kFloat16, 3}, {input(0).type == kInt4, 6}});
    default: return 1;
  }
}

}  // namespace

int32_t VersionOf(const Graph& graph, const OperatorRecord& record, const Operator& encoded) {
  if (record.inputs.empty() || record.outputs.empty()) return 1;
  const TensorId data = record.inputs[DataOperand(record.code)];
  return std::max(VersionForType(record.code, graph[data].type),
                  VersionForFeatures(graph, record, encoded));
}

bool NeedsGate(const Graph& graph, const OperatorRecord& record) {
  switch (record.code) {
    case FULLY_CONNECTED:  // They take the first channel's scale for all.
      return graph.View(record.inputs[1]).quantization.per_channel();
    case SUM:  // They wrap around where it should saturate.
      return graph.View(record.inputs[0]).is_quantized();
    case UNIDIRECTIONAL_SEQUENCE_LSTM:  // They give the hidden value's zero point the wrong sign.
      return !record.intermediates.empty() &&
             graph.View(record.intermediates.back()).zero_point() != 0;
    default: return false;
  }
}

}  // namespace octavo::tflite
