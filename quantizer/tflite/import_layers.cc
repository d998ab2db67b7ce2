#include "quantizer/tflite/translators.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::tflite {
namespace {

template <typename Options>
Attributes ReadWindow(const Options& options) {
  Attributes attributes{{ops::kStrides, Ints{options.stride_h(), options.stride_w()}}};
  if (options.padding() == Padding::SAME) {
    attributes.Set(ops::kSamePadding, Ints{1});
  } else if (options.padding() != Padding::VALID) {
    throw Error("padding {} is neither SAME nor VALID", static_cast<int>(options.padding()));
  }
  ReadActivation(options.fused_activation_function(), attributes);
  return attributes;
}

// The depth multiplier is not read: TensorFlow Lite too takes it from the shapes.
template <const octavo::Operator& kOperator, typename Options>
void Convolution(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  Attributes attributes = ReadWindow(options);
  attributes.Set(ops::kDilations, Ints{options.dilation_h_factor(), options.dilation_w_factor()});
  reader.Add(kOperator, reader.inputs(), attributes);
}

void FullyConnected(OperatorReader& reader) {
  Attributes attributes;
  if (const auto* options = reader.optional_options<FullyConnectedOptions>()) {
    if (options->weights_format() != 0) throw Error("shuffled weights are not supported");
    if (options->keep_num_dims()) attributes.Set(ops::kKeepDims, Ints{1});
    ReadActivation(options->fused_activation_function(), attributes);
  }
  reader.Add(ops::kFullyConnected, reader.inputs(), attributes);
}

template <const octavo::Operator& kOperator>
void Pool(OperatorReader& reader) {
  const auto& options = reader.options<Pool2DOptions>();
  Attributes attributes = ReadWindow(options);
  attributes.Set(ops::kWindowSize, Ints{options.filter_height(), options.filter_width()});
  reader.Add(kOperator, reader.inputs(), attributes);
}

constexpr Translator kTranslators[] = {
    {BuiltinOperator::AVERAGE_POOL_2D, Pool<ops::kAveragePool>},
    {BuiltinOperator::CONV_2D, Convolution<ops::kConv, Conv2DOptions>},
    {BuiltinOperator::DEPTHWISE_CONV_2D, Convolution<ops::kDepthwiseConv, DepthwiseConv2DOptions>},
    {BuiltinOperator::FULLY_CONNECTED, FullyConnected},
    {BuiltinOperator::MAX_POOL_2D, Pool<ops::kMaxPool>},
};

}  // namespace

std::span<const Translator> LayerTranslators() { return kTranslators; }

}  // namespace octavo::tflite
