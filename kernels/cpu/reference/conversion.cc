#include "runtime/ops/conversion.h"

#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/arithmetic.h"
#include "runtime/half.h"
#include "runtime/ops/common.h"
#include "runtime/ops/row_scales.h"

namespace octavo::reference {
namespace {

template <typename Function>
bool VisitCodesOrSums(DataType type, const Function& function) {
  return Is<DataType::kInt32>(type) ? function(int32_t{}) : VisitCodeType(type, function);
}

template <typename Code>
struct DequantizeCall {
  Operand input;
  Operand output;
  QuantizationView quantization;
  int32_t elements;
  int32_t run_length;  // Elements in a row that share a channel.

  void Run(const Frame& frame) const {
    const Code* codes = frame.Read<Code>(input);
    float* values = frame.Write<float>(output);
    for (int32_t start = 0; start < elements; start += run_length) {
      const size_t channel = start / run_length % quantization.scales.size();
      const float scale = quantization.scale(channel);
      const int32_t zero_point = quantization.zero_point(channel);
      for (int32_t i = start; i < start + run_length; ++i) {
        values[i] = DequantizeValue(LoadElement(codes, i), scale, zero_point);
      }
    }
  }
};

template <typename Code>
struct DequantizeBlocksCall {
  Operand input;
  Operand output;
  QuantizationView quantization;
  Shape shape;

  void Run(const Frame& frame) const {
    for (size_t i = 0, end = shape.elements(); i < end; ++i) {
      const size_t block = quantization.BlockOf(shape, i);
      frame.Write<float>(output)[i] =
          DequantizeValue(LoadElement(frame.Read<Code>(input), i), quantization.scale(block),
                          quantization.zero_point(block));
    }
  }
};

struct QuantizeRowsCall {
  Operand input;
  Operand output;
  ops::RowLayout layout;

  void Run(const Frame& frame) const {
    auto* codes = frame.Write<int8_t>(output);
    for (size_t row = 0; row < static_cast<size_t>(layout.rows); ++row) {
      const Span<const float> values(frame.Read<float>(input) + row * layout.length, layout.length);
      ops::Extremes extremes;
      for (const float value : values) extremes.Add(value);
      const ops::RowQuantizer quantizer(extremes);
      std::transform(values.begin(), values.end(), codes + row * layout.length, quantizer);
      layout.ScalesOf(codes)[row] = quantizer.row;
    }
  }
};

}  // namespace

bool PrepareQuantize(PrepareContext& context) {
  const TensorView output = context.node().output(0);
  if (output.quantization.per_row())
    return context.Bind(QuantizeRowsCall{context.node().input(0), output, ops::RowLayout(output)});
  const auto quantize = [scale = output.quantization.scale(),
                         codes = ops::ReadOutputCodes(context.node()),
                         ties = context.node().get(ops::kTies)](float value) {
    return QuantizeValue(value, scale, codes, ties);
  };
  return VisitCodeType(output.type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    return BindMap<float, Code>(context, quantize);
  });
}

bool PrepareRequantize(PrepareContext& context) {
  const NodeView& node = context.node();
  const auto requantize = [zero_point = node.input(0).zero_point(),
                           multiplier = ops::Multipliers(node)[0],
                           codes = ops::ReadOutputCodes(node)](int64_t code) {
    return codes.ToCode(Rescale(SaturateToInt32(code - zero_point), multiplier));
  };
  return VisitCodesOrSums(node.input(0).type, [&](auto in_tag) {
    using In = decltype(in_tag);
    return VisitCodesOrSums(node.output(0).type, [&](auto out_tag) {
      using Out = decltype(out_tag);
      return BindMap<In, Out>(context, requantize);
    });
  });
}

bool PrepareDequantize(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  if (Is<DataType::kFloat16>(input.type)) return BindMap<uint16_t, float>(context, &HalfToFloat);
  const int first_inner = input.quantization.per_channel() ? input.quantization.axis + 1 : 0;
  const auto run_length =
      static_cast<int32_t>(input.shape.elements(first_inner, input.shape.rank()));
  const auto bind = [&](auto code_tag) {
    using Code = decltype(code_tag);
    if (input.quantization.per_block()) {
      return context.Bind(DequantizeBlocksCall<Code>{input, context.node().output(0),
                                                     input.quantization, input.shape});
    }
    return context.Bind(DequantizeCall<Code>{input, context.node().output(0), input.quantization,
                                             input.elements(), run_length});
  };
  return Is<DataType::kInt4>(input.type) ? bind(PackedInt4{}) : VisitCodesOrSums(input.type, bind);
}

bool PrepareCast(PrepareContext& context) {
  const DataType to = context.node().output(0).type;
  const bool logical = to == DataType::kBool || context.node().input(0).type == DataType::kBool;
  return VisitType(context.node().input(0).type, [&](auto in_tag) {
    using In = decltype(in_tag);
    return VisitType(to, [&](auto out_tag) {
      using Out = decltype(out_tag);
      return BindMap<In, Out>(context,
                              [logical](In value) { return ops::CastValue<Out>(value, logical); });
    });
  });
}

}  // namespace octavo::reference
