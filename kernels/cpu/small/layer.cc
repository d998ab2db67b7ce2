#include "kernels/cpu/small/layer.h"

#include "kernels/cpu/small/epilogue.h"

namespace octavo::small {

bool Layer::Describe(const NodeView& node, Layer& layer) {
  const TensorView data = node.input(0);
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(ops::kBias);
  const TensorView result = node.output(0);
  const int32_t channels = result.shape.last();
  const int32_t depth = filter.elements() / channels;
  const bool float_sums = ops::HasFloatSums(node);
  if (!IsSupported(data, filter, bias, depth) ||
      !(float_sums || result.type == DataType::kInt8 || result.type == DataType::kInt16)) {
    return false;
  }
  layer.product =
      Product::Of(data, filter, bias, float_sums ? nullptr : node.get(ops::kMultipliers).data(),
                  filter.quantization.per_channel(), channels, depth);
  layer.product.wide_rounding = node.get(ops::kWideRounding);
  layer.input = Source::Of(data);
  layer.output = result.id;
  layer.channels = channels;
  layer.input_type = data.type;
  layer.output_type = result.type;
  layer.input_zero_point = data.zero_point();
  if (float_sums) {
    layer.product.multipliers = Constant<int32_t>::At(filter.quantization.scales.data());
    layer.clamp = ops::ReadClamp(node);
    layer.input_scale = data.quantization.scale();
  } else {
    layer.limits = CodeLimits::Of(ops::ReadOutputCodes(node));
  }
  return true;
}

bool WindowLayer::Describe(const NodeView& node, WindowLayer& call) {
  if (!Layer::Describe(node, call.layer)) return false;
  const ops::Convolution shape = ops::ReadConvolution(node);
  call.window = shape.window;
  call.batch = shape.batch;
  call.input_channels = shape.input_channels;
  return true;
}

#ifdef OCTAVO_CORTEX_DSP
int32_t Layer::StoreUsual(const CallMemory& memory, const int32_t* sums, int32_t first,
                          int32_t count, int8_t* to, int32_t pixels) const {
  const int32_t whole = count & -kEpilogueLanes;
  const bool usual = product.epilogue == EpilogueKind::kUsual;
  if ((!usual && product.epilogue != EpilogueKind::kUnshifted) || whole == 0) return 0;
  Epilogue epilogue{sums,
                    product.Biases(memory, first),
                    product.Pairs(memory, first),
                    to,
                    whole,
                    8 * kEpilogueLanes,
                    limits.zero_point,
                    channels};
  int32_t repeated[2 * kEpilogueLanes];
  if (!product.per_row) {
    for (int32_t i = 0; i < 2 * kEpilogueLanes; ++i) repeated[i] = epilogue.pairs[i % 2];
    epilogue.pairs = repeated;
    epilogue.pairs_step = 0;
  }
  if (usual && pixels == Windows<int8_t>::kPixels) {
    StoreWindows(&epilogue);
  } else {
    const auto store = usual ? StorePixel : StoreUnshifted;
    for (int32_t i = 0; i < pixels; ++i, epilogue.sums += kChunk, epilogue.to += channels)
      store(&epilogue);
  }
  return whole;
}
#endif

void Layer::StoreEach(const CallMemory& memory, const int32_t* sums, int32_t first, int32_t count,
                      int8_t* to, int32_t pixels) const {
  const int32_t zero_point = limits.zero_point;
  const int32_t* biases = product.Biases(memory, first);
  const int32_t step = product.per_row ? 2 : 0;
  for (; pixels > 0; --pixels, sums += kChunk, to += channels) {
    if (product.epilogue == EpilogueKind::kWide) {
      for (int32_t i = 0; i < count; ++i) {
        const int32_t value = product.RescaleExactly(memory, first + i, sums[i]);
        StoreCode<OneLane>(to + i, OneLane::Saturate<int16_t>(value), zero_point);
      }
      continue;
    }
    const int32_t* pair = product.Pairs(memory, first);
    for (int32_t i = 0; i < count; ++i, pair += step) {
      const int32_t value = OneLane::Rescale(sums[i] + biases[i], OneLane::LoadFactors(pair));
      StoreCode<OneLane>(to + i, value, zero_point);
    }
  }
}

void Layer::StoreAny(const CallMemory& memory, int64_t sum, int32_t channel, int32_t index) const {
  if (Is<DataType::kFloat32>(output_type)) {
    const float* scales = memory.Read(Constant<float>{product.multipliers.offset});
    const float scale = input_scale * scales[product.per_row ? channel : 0];
    memory.Write<float>(output)[index] =
        clamp.Apply(static_cast<float>(sum + product.BiasOf(memory, channel)) * scale);
    return;
  }
  const int32_t code =
      limits.zero_point + Clamp<int32_t>(product.RescaleExactly(memory, channel, sum),
                                         limits.low - limits.zero_point,
                                         limits.high - limits.zero_point);
  if (output_type == DataType::kInt8) {
    memory.Write<int8_t>(output)[index] = static_cast<int8_t>(code);
  } else {
    memory.Write<int16_t>(output)[index] = static_cast<int16_t>(code);
  }
}

}  // namespace octavo::small
