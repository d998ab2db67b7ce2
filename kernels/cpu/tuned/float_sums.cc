#include "kernels/cpu/tuned/float_sums.h"

#include <algorithm>
#include <bit>

namespace octavo::tuned {

std::optional<FloatSums> FloatSums::For(PrepareContext& context, const Layer& layer,
                                        const LayerValues& values) {
  const NodeView& node = context.node();
  FloatSums sums;
  if (!ops::HasFloatSums(node)) return sums;
  if (node.input(ops::kBias).present() && values.bias == nullptr) return {};
  sums.channels_ = layer.shape.output_channels;
  sums.elements_ = node.output(0).elements();
  sums.clamp_ = layer.clamp;
  static constexpr char kKind = 0;
  const auto is_exact = [&] {
    for (int32_t c = 0; c < sums.channels_; ++c) {
      if (std::abs(layer.IntegerBias(values, c)) > int64_t{1} << 52) return false;
    }
    return true;
  };
  const PackKey biases{&kKind, 1};
  const PackKey scales{&kKind, 2};
  if (!context.Remember({&kKind}, is_exact) || !context.CanPack(biases)) return {};
  sums.biases_ = context.Pack<double>(biases, sums.channels_, [&](double* to) {
    for (int32_t c = 0; c < sums.channels_; ++c)
      to[c] = static_cast<double>(layer.IntegerBias(values, c));
  });
  if (!context.CanPack(scales)) return {};
  sums.scales_ = context.Pack<float>(scales, sums.channels_, [&](float* to) {
    const float input_scale = node.input(0).quantization.scale();
    for (int32_t c = 0; c < sums.channels_; ++c) to[c] = input_scale * layer.filter_scales.scale(c);
  });
  return sums;
}

void FloatSums::Convert(std::byte* output) const {
  const double* __restrict biases = biases_;
  const float* __restrict scales = scales_;
  const ops::RealRange clamp = clamp_;
  for (int32_t first = 0, channels = channels_; first < elements_; first += channels) {
    int32_t* __restrict words = reinterpret_cast<int32_t*>(output) + first;
    for (int32_t c = 0; c < channels; ++c) {
      const float value = static_cast<float>(words[c] + biases[c]) * scales[c];
      words[c] = std::bit_cast<int32_t>(std::min(std::max(value, clamp.min), clamp.max));
    }
  }
}

}  // namespace octavo::tuned
