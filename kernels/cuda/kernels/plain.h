// Kernels on floats, plain integers and bools, with one thread for each result.

#pragma once

#include "kernels/cuda/commands/plain.h"
#include "kernels/cuda/kernels/common.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/open.h"
#include "runtime/strict_series.h"

namespace octavo::cuda {

OCTAVO_DEVICE float FloatFor(const BroadcastOperand& operand, int32_t result) {
  return static_cast<const float*>(operand.elements.data)[OffsetAt(operand.offsets, result)];
}

OCTAVO_DEVICE int64_t IntegerFor(const BroadcastOperand& operand, int32_t result) {
  return LoadWide(operand.elements, OffsetAt(operand.offsets, result));
}

// Calls `function` with a float, an int32_t or an int64_t.
template <typename Function>
OCTAVO_DEVICE void VisitNumber(DataType type, const Function& function) {
  if (type == DataType::kFloat32) return function(float{});
  if (type == DataType::kInt32) return function(int32_t{});
  function(int64_t{});
}

OCTAVO_DEVICE void Compute(const PlainBinary& kernel, int32_t i) {
  if (kernel.output.type == DataType::kFloat32) {
    const float result =
        ops::ApplyExactly(kernel.kind, FloatFor(kernel.left, i), FloatFor(kernel.right, i));
    static_cast<float*>(kernel.output.data)[i] = kernel.clamp.Apply(result);
    return;
  }
  auto result = static_cast<int64_t>(
      ops::ApplyWrapping(kernel.kind, IntegerFor(kernel.left, i), IntegerFor(kernel.right, i)));
  if (kernel.output.type == DataType::kInt32) result = static_cast<int32_t>(result);
  Store(kernel.output, i, Clamp(result, kernel.low, kernel.high));
}

OCTAVO_DEVICE void Compute(const Comparison& kernel, int32_t i) {
  const DataType type = kernel.left.elements.type;
  const auto holds = [&](auto left, auto right) {
    return (kernel.outcomes & ops::CompareOperator::OutcomeOf(left, right)) != 0;
  };
  const int64_t left = IntegerFor(kernel.left, i);
  const int64_t right = IntegerFor(kernel.right, i);
  const auto narrow_left = static_cast<int32_t>(left);
  const auto narrow_right = static_cast<int32_t>(right);
  if (type == DataType::kFloat32) {
    kernel.output[i] = holds(BitCast<float>(narrow_left), BitCast<float>(narrow_right));
  } else if (kernel.quantized) {
    kernel.output[i] = holds(kernel.scalings[0](narrow_left), kernel.scalings[1](narrow_right));
  } else {
    kernel.output[i] = type == DataType::kBool ? holds(left != 0, right != 0) : holds(left, right);
  }
}

OCTAVO_DEVICE void Compute(const Selection& kernel, int32_t i) {
  Store(kernel.output, i,
        IntegerFor(
            kernel.inputs[IntegerFor(kernel.inputs[0], i) != 0 ? ops::kIfTrue : ops::kIfFalse], i));
}

OCTAVO_DEVICE void Compute(const Cast& kernel, int32_t i) {
  const bool logical =
      kernel.input.type == DataType::kBool || kernel.output.type == DataType::kBool;
  const int64_t word = LoadWide(kernel.input, i);
  const auto store = [&](auto tag) {
    using Out = decltype(tag);
    static_cast<Out*>(kernel.output.data)[i] =
        kernel.input.type == DataType::kFloat32
            ? ops::CastValue<Out>(BitCast<float>(static_cast<int32_t>(word)), logical)
            : ops::CastValue<Out>(word, logical);
  };
  switch (kernel.output.type) {
    case DataType::kBool:
    case DataType::kUInt8: return store(uint8_t{});
    case DataType::kInt8: return store(int8_t{});
    case DataType::kInt16: return store(int16_t{});
    default: return VisitNumber(kernel.output.type, store);
  }
}

OCTAVO_DEVICE float ApplyStrictly(FloatUnary::Function function, float x, float alpha) {
  using Math = strict_series::Math;
  switch (function) {
#define OCTAVO_UNARY(name, constant, value, ...) \
  case FloatUnary::Function::constant: return value;
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY
  }
  return x;
}

OCTAVO_DEVICE void Compute(const FloatUnary& kernel, int32_t i) {
  const float x = kernel.input[i];
  kernel.output[i] = kernel.clamp.Apply(kernel.steps != float32_steps::Function::kNone
                                            ? float32_steps::Apply(kernel.steps, x)
                                            : ApplyStrictly(kernel.function, x, kernel.alpha));
}

OCTAVO_DEVICE float RealValue(int32_t code, const ChannelScales& scales, int32_t channel) {
  return DequantizeValue(
      code, scales.scales[channel * scales.scale_step],
      scales.zero_points == nullptr ? 0 : scales.zero_points[channel * scales.zero_point_step]);
}

OCTAVO_DEVICE void Compute(const Embedding& kernel, int32_t i) {
  const auto [pick, column] = kernel.width.Divide(i);
  const int32_t row = CheckedIndex(LoadWide(kernel.indices, pick), kernel.rows, kernel.fault);
  kernel.output[i] =
      RealValue(kernel.table[row * kernel.width.value() + column], kernel.scales, row);
}

OCTAVO_DEVICE void Compute(const Arange& kernel, int32_t i) {
  VisitNumber(kernel.output.type, [&](auto tag) {
    using T = decltype(tag);
    static_cast<T*>(kernel.output.data)[i] = ops::ArangeValue(
        *static_cast<const T*>(kernel.first), *static_cast<const T*>(kernel.step), i);
  });
}

// Integers or bools from `first` on. Reading them all as int64_t saves code for each type.
struct WidenedIntegers {
  Elements elements;
  int32_t first;

  OCTAVO_DEVICE int64_t operator[](int32_t i) const { return LoadWide(elements, first + i); }
};

template <typename T, typename Values>
OCTAVO_DEVICE T ReduceValues(const PlainReduce& kernel, Values x) {
  using Kind = PlainReduce::Kind;
  const ops::Walk& walk = kernel.reduction.reduced;
  if (kernel.kind == Kind::kMax || kernel.kind == Kind::kMin)
    return ops::ExtremeOf<T>(x, walk, kernel.kind == Kind::kMax);
  return ops::TotalOf<T>(x, walk, kernel.kind == Kind::kProduct, kernel.kind == Kind::kMean);
}

OCTAVO_DEVICE void Compute(const PlainReduce& kernel, int32_t i) {
  const int32_t first = kernel.reduction.kept[i];
  if (kernel.input.type == DataType::kFloat32) {
    const float* x = static_cast<const float*>(kernel.input.data) + first;
    static_cast<float*>(kernel.output)[i] = ReduceValues<float>(kernel, x);
  } else {
    Store({kernel.output, kernel.input.type}, i,
          ReduceValues<int64_t>(kernel, WidenedIntegers{kernel.input, first}));
  }
}

OCTAVO_DEVICE void Compute(const CumulativeSum& kernel, int32_t line) {
  VisitNumber(kernel.input.type, [&](auto tag) {
    using T = decltype(tag);
    ops::AccumulateLine(static_cast<const T*>(kernel.input.data), static_cast<T*>(kernel.output),
                        kernel.axis, line, kernel.exclusive, kernel.from_end);
  });
}

// It starts from the bias, and takes one fused multiply-add for each weight in turn.
OCTAVO_DEVICE void Compute(const FloatLayer& kernel, int32_t i) {
  const ops::Convolution& shape = kernel.shape;
  const ops::WindowAxis& rows = shape.window.rows;
  const ops::WindowAxis& columns = shape.window.columns;
  const auto [place, channel] = kernel.channels.Divide(i);
  const Pixel pixel = kernel.pixels[place];
  const float* group = kernel.input + kernel.group_outputs.Quotient(channel) * kernel.group_inputs;
  float sum = kernel.bias == nullptr ? 0 : kernel.bias[channel];
  for (int32_t row = 0; row < rows.taps; ++row) {
    const int32_t y = rows.Position(pixel.y, row);
    for (int32_t column = 0; column < columns.taps; ++column) {
      const int32_t x = columns.Position(pixel.x, column);
      if (!rows.Inside(y) || !columns.Inside(x)) continue;
      const float* data =
          group + ((pixel.image * rows.input + y) * columns.input + x) * shape.input_channels;
      const int32_t first = shape.FilterIndex(channel, row, column, 0);
      if (kernel.filter.type == DataType::kFloat32) {
        const float* weights = static_cast<const float*>(kernel.filter.data) + first;
        for (int32_t k = 0; k < kernel.group_inputs; ++k) sum = std::fma(data[k], weights[k], sum);
      } else {
        for (int32_t k = 0; k < kernel.group_inputs; ++k)
          sum = std::fma(data[k], RealValue(Load(kernel.filter, first + k), kernel.scales, channel),
                         sum);
      }
    }
  }
  kernel.output[i] = kernel.clamp.Apply(sum);
}

}  // namespace octavo::cuda
