#include "kernels/cpu/reference/dynamic.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/broadcast.h"

namespace octavo::reference {
namespace {

using ops::DynamicRange;

// One operand's scale and zero point: its own and its range's together.
struct Scaled {
  Scaled(const TensorView& tensor, const TensorView& its_range)
      : values(tensor), range(its_range), quantization(tensor.quantization) {}

  float Scale(const Frame& frame, int32_t channel = 0) const {
    return ReadRange(frame, range).scale * (quantization.empty() ? 1 : quantization.scale(channel));
  }
  int32_t ZeroPoint(const Frame& frame) const {
    return Clamp<int32_t>(quantization.zero_point(), -128, 127) + ZeroCode(frame, range);
  }

  Operand values;
  Operand range;
  QuantizationView quantization;
};

// The real values go to scratch first, so that each loop is simple enough for vectors.
template <typename In, typename Out>
struct RescaleCall {
  Scaled input;
  Operand second_range;
  Operand bias;
  Operand target;
  Operand output;
  Operand measured;
  DynamicRange fixed;
  ops::RealRange clamp;
  int32_t elements;
  int32_t channels;

  void ToReal(const Frame& frame, float* __restrict real, float* __restrict scales) const {
    float* __restrict offsets = scales + channels;
    for (int32_t c = 0; c < channels; ++c) {
      scales[c] = input.Scale(frame, c) * ReadRange(frame, second_range).scale;
      offsets[c] = bias.present() ? frame.Read<float>(bias)[c] : 0;
    }
    const auto zero = static_cast<float>(std::is_same_v<In, int8_t> ? input.ZeroPoint(frame) : 0);
    const In* values = frame.Read<In>(input.values);
    const ops::RealRange bounds = clamp;
    for (int32_t first = 0; first < elements; first += channels) {
      for (int32_t c = 0, end = channels; c < end; ++c) {
        const float value = (static_cast<float>(values[first + c]) - zero) * scales[c] + offsets[c];
        real[first + c] = std::min(std::max(value, bounds.min), bounds.max);
      }
    }
  }

  // Compares bits, as integers have no NaN to stop a vector loop: floats above zero sort as signed
  // words, and those below it as unsigned ones.
  DynamicRange Measure(const float* real) const {
    int32_t highest = 0;
    uint32_t lowest = 0x80000000;
    for (int32_t i = 0, end = elements; i < end; ++i) {
      highest = std::max(highest, BitCast<int32_t>(real[i]));
      lowest = std::max(lowest, BitCast<uint32_t>(real[i]));
    }
    return DynamicRange::Covering(BitCast<float>(lowest), BitCast<float>(highest));
  }

  void Run(const Frame& frame) const {
    auto* scales = reinterpret_cast<float*>(frame.scratch);
    if constexpr (std::is_floating_point_v<Out>) {
      ToReal(frame, frame.Write<float>(output), scales);
    } else {
      float* real = scales + 2 * size_t{1} * channels;
      ToReal(frame, real, scales);
      DynamicRange range = target.present() ? ReadRange(frame, target) : fixed;
      if (measured.present()) range = *frame.Write<DynamicRange>(measured) = Measure(real);
      // Counted from the lowest code, cutting off the fraction rounds halves up.
      constexpr float kLowest = std::numeric_limits<Out>::min();
      constexpr float kSteps = std::numeric_limits<Out>::max() - kLowest;
      const float inverse = 1 / range.scale;
      const float offset = range.zero_point - kLowest + 0.5F;
      Out* __restrict codes = frame.Write<Out>(output);
      for (int32_t i = 0, end = elements; i < end; ++i) {
        const float level = std::min(kSteps, std::max(0.0F, real[i] * inverse + offset));
        codes[i] = static_cast<Out>(static_cast<int32_t>(level) + static_cast<int32_t>(kLowest));
      }
    }
  }
};

struct DynamicBinaryCall {
  Scaled left;
  Scaled right;
  Operand output;
  Operand range;
  ops::Broadcast broadcast;
  const Operator* op;

  template <typename Function>
  void ForEach(const Frame& frame, const Function& function) const {
    const int32_t left_zero = left.ZeroPoint(frame);
    const int32_t right_zero = right.ZeroPoint(frame);
    const ops::Broadcast walk = broadcast;
    int32_t* __restrict result = frame.Write<int32_t>(output);
    for (int32_t row = 0; row < walk.rows(); ++row, result += walk.row_length()) {
      const int8_t* a = frame.Read<int8_t>(left.values) + walk.RowStart(row).left;
      const int8_t* b = frame.Read<int8_t>(right.values) + walk.RowStart(row).right;
      for (int32_t i = 0; i < walk.row_length(); ++i) {
        result[i] =
            function(a[i * walk.left_step()] - left_zero, b[i * walk.right_step()] - right_zero);
      }
    }
  }

  void Run(const Frame& frame) const {
    const float left_scale = left.Scale(frame);
    const float right_scale = right.Scale(frame);
    if (op == &ops::kDynamicMul) {
      *frame.Write<DynamicRange>(range) = {left_scale * right_scale, 0};
      return ForEach(frame, [](int32_t a, int32_t b) { return a * b; });
    }
    constexpr int32_t kOne = 1 << 20;
    const float step = std::max(left_scale, right_scale) / kOne;
    *frame.Write<DynamicRange>(range) = {step, 0};
    const int32_t left_weight = QuantizeValue(left_scale, step, {0, {0, kOne}});
    const int32_t right_weight =
        QuantizeValue(right_scale, step, {0, {0, kOne}}) * (op == &ops::kDynamicSub ? -1 : 1);
    ForEach(frame, [=](int32_t a, int32_t b) { return a * left_weight + b * right_weight; });
  }
};

struct JoinRangesCall {
  const Operand* ranges;
  int32_t count;
  Operand output;

  void Run(const Frame& frame) const {
    float low = 0;
    float high = 0;
    for (const Operand& operand : Span<const Operand>(ranges, count)) {
      const DynamicRange range = ReadRange(frame, operand);
      low = std::min(low, DequantizeValue(INT8_MIN, range.scale, range.zero_code()));
      high = std::max(high, DequantizeValue(INT8_MAX, range.scale, range.zero_code()));
    }
    *frame.Write<DynamicRange>(output) = DynamicRange::Covering(low, high);
  }
};

}  // namespace

bool PrepareRescale(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(ops::kRescaleValues);
  const TensorView output = node.output(0);
  const bool per_channel =
      input.quantization.per_channel() || node.input(ops::kRescaleBias).present();
  // Without a difference between channels, any divisor that makes long rows will do.
  const int32_t channels =
      per_channel ? input.shape.last() : std::gcd(input.elements(), 64 * 3 * 5);
  context.RequestScratch(sizeof(float) *
                         (uint64_t{2} * channels + (output.is_quantized() ? input.elements() : 0)));
  const DynamicRange fixed{output.is_quantized() ? output.quantization.scale() : 1,
                           static_cast<float>(output.zero_point())};
  const auto from = [&](auto in_tag) {
    using In = decltype(in_tag);
    const auto to = [&](auto out_tag) {
      using Out = decltype(out_tag);
      return context.Bind(RescaleCall<In, Out>{
          {input, node.input(ops::kRescaleRange)},
          node.input(ops::kRescaleSecondRange),
          node.input(ops::kRescaleBias),
          node.input(ops::kRescaleTarget),
          output,
          node.output_count() == 2 ? node.output(ops::kResultRange) : TensorView(),
          fixed,
          ops::ReadClamp(node),
          input.elements(),
          channels});
    };
    return output.is_quantized() ? VisitCodeType(output.type, to) : to(float{});
  };
  if (Is<DataType::kFloat32>(input.type)) return from(float{});
  return Is<DataType::kInt32>(input.type) ? from(int32_t{}) : from(int8_t{});
}

bool PrepareDynamicBinary(PrepareContext& context) {
  const NodeView& node = context.node();
  return context.Bind(DynamicBinaryCall{{node.input(0), node.input(2)},
                                        {node.input(1), node.input(3)},
                                        node.output(0),
                                        node.output(ops::kResultRange),
                                        {node.input(0).shape, node.input(1).shape},
                                        &node.op()});
}

bool PrepareJoinRanges(PrepareContext& context) {
  const NodeView& node = context.node();
  auto* ranges = context.Allocate<Operand>(node.input_count());
  for (int i = 0; ranges != nullptr && i < node.input_count(); ++i) ranges[i] = node.input(i);
  return context.Bind(JoinRangesCall{ranges, node.input_count(), node.output(0)});
}

}  // namespace octavo::reference
