#include "kernels/cpu/tuned/layer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

namespace octavo::tuned {
namespace {

// Rescale in six vector instructions, with its bits.
//
// Its first rounding is t = floor((sum * M + 2^30) / 2^31), where M is the fraction times any left
// shift. Take a D with D * M = 2^30 modulo 2^31, which is any odd multiple of 2^(30 - z) if M ends
// in z zero bits, and large enough that sum + D is never negative. Then the high word of the
// unsigned product (sum + D) * 2M is t + floor(D * M / 2^31), and D is free: the sum starts from
// it. One addition takes that excess off and puts half of the right shift on. Only a negative t
// needs more: one less, so that its halves go away from zero.
struct NarrowConstants {
  static std::optional<NarrowConstants> For(int64_t bias, int64_t reach, Multiplier multiplier,
                                            const OutputCodes& codes) {
    const int64_t low = bias - reach;
    const int64_t high = bias + reach;
    const int32_t lowest = codes.ToCode(RescaleLong(low, multiplier));
    if (multiplier.fraction < 0) return {};
    if (lowest == codes.ToCode(RescaleLong(high, multiplier)))
      return NarrowConstants{.offset = lowest - codes.zero_point};
    const int left = std::max(multiplier.shift, 0);
    const int right = std::max(-multiplier.shift, 0);
    const int64_t half = (int64_t{1} << right) >> 1;
    if (low < INT32_MIN >> left || high > (INT32_MAX - half) >> left) return {};
    const int64_t unit =
        int64_t{1} << std::max(
            30 - left - std::countr_zero(static_cast<uint32_t>(multiplier.fraction)), 0);
    const int64_t lift = (DivideUp(std::max<int64_t>(-low, 0), unit) | 1) * unit;
    if (std::max(lift, high + lift) > UINT32_MAX >> left) return {};
    const auto excess =
        static_cast<int64_t>((static_cast<uint64_t>(lift << left) * multiplier.fraction) >> 31);
    return NarrowConstants{bias + lift,
                           2 * int64_t{multiplier.fraction},
                           right,
                           half - excess,
                           right > 0 ? half : INT32_MIN,
                           left,
                           right <= 22 && std::max(-low, high) < (1 << 30) >> left};
  }

  void AddZeroPoint(int32_t zero_point) {
    offset += zero_point * (int64_t{1} << shift);
    if (shift > 0) threshold += zero_point * (int64_t{1} << shift);
  }

  int64_t start = 0;
  int64_t factor = 0;
  int shift = 0;
  int64_t offset = 0;
  int64_t threshold = INT32_MIN;
  int left_shift = 0;
  bool has_room = true;  // For AddZeroPoint.
};

// RescaleWide as the high word of sum * factor + offset, shifted right.
struct WideConstants {
  static std::optional<WideConstants> For(int64_t bias, int64_t reach, Multiplier multiplier) {
    const int shift = 15 - multiplier.shift;
    const int raise = std::max(32 - shift, 0);
    if (raise > 16 || std::abs(bias) + reach >= int64_t{1} << (47 - raise)) return {};
    const int64_t factor = ShortenFraction(multiplier.fraction) * (int64_t{1} << raise);
    return WideConstants{factor, bias * factor + (int64_t{1} << (shift + raise - 1)),
                         shift + raise - 32};
  }

  int64_t factor;
  int64_t offset;
  int shift;
};

// Whether the vector epilogue can do every channel.
bool TryVectorEpilogue(const Layer& layer, const LayerValues& values, Arithmetic& arithmetic) {
  const bool wide = layer.output_type == DataType::kInt16;
  if (wide != layer.wide_rounding || wide != (layer.input_type == DataType::kInt16)) return false;
  const int64_t reach = layer.Reach();
  const int32_t to_signed = layer.output_type == DataType::kUInt8 ? 128 : 0;
  OutputStage& stage = arithmetic.stage;
  stage = {.general = layer.codes.range.min < layer.codes.zero_point,
           .flip = static_cast<uint8_t>(to_signed),
           .zero_point = static_cast<int16_t>(layer.codes.zero_point - to_signed),
           .min = static_cast<int16_t>(layer.codes.range.min - to_signed),
           .max = static_cast<int16_t>(layer.codes.range.max - to_signed)};
  if (wide && layer.codes.zero_point != 0) return false;
  bool has_room = !wide;
  for (int32_t c = 0; c < layer.shape.output_channels; ++c) {
    const int64_t bias = layer.IntegerBias(values, c);
    const Multiplier multiplier = layer.multipliers[c];
    if (wide) {
      if (!WideConstants::For(bias, reach, multiplier)) return false;
      continue;
    }
    const auto narrow = NarrowConstants::For(bias, reach, multiplier, layer.codes);
    if (!narrow) return false;
    has_room = has_room && narrow->has_room;
    stage.general = stage.general || multiplier.shift > 0;
  }
  if (has_room) arithmetic.early_zero_point = std::exchange(stage.zero_point, 0);
  stage.plain = has_room && stage.flip == 0 && stage.min == INT8_MIN && stage.max == INT8_MAX;
  arithmetic.epilogue = wide ? Epilogue::kWide : Epilogue::kNarrow;
  return true;
}

template <typename From, typename To, typename Convert>
void Gather(const std::byte* data, int32_t first, int32_t step, int32_t count, std::byte* to,
            const Convert& convert) {
  const auto* __restrict from = reinterpret_cast<const From*>(data);
  auto* __restrict values = reinterpret_cast<To*>(to);
  if (step == 1) {
    for (int32_t i = 0; i < count; ++i)
      values[i] = static_cast<To>(convert(LoadElement(from, size_t{1} * first + i)));
  } else {
    for (int32_t i = 0; i < count; ++i)
      values[i] = static_cast<To>(convert(LoadElement(from, first + i * step)));
  }
}

template <typename Visit>
void WithCodeType(DataType filter, const Visit& visit) {
  if (filter == DataType::kInt4) return visit(PackedInt4{});
  if (filter == DataType::kInt8) return visit(int8_t{});
  visit(uint8_t{});
}

}  // namespace

Layer Layer::Of(const NodeView& node) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(ops::kFilter);
  return {.shape = {},
          .filter = {.type = filter.type},
          .open_axes = input.open_axes,
          .input_type = input.type,
          .output_type = ops::HasFloatSums(node) ? DataType::kInt32 : node.output(0).type,
          .bias_type = node.input(ops::kBias).type,
          .input_zero_point = input.zero_point(),
          .filter_scales = filter.quantization,
          .filter_range = node.input(ops::kFilterRangeInput).present(),
          .multipliers = ops::Multipliers(node),
          .wide_rounding = node.get(ops::kWideRounding),
          .codes = ops::ReadOutputCodes(node),
          .clamp = ops::ReadClamp(node)};
}

void Layer::SetConvolution(const ops::Convolution& convolution) {
  shape = convolution;
  filter = {filter.type,    0, shape.output_step, shape.window.columns.taps * shape.tap_step,
            shape.tap_step, 1};
}

std::pair<LayerValues, int32_t> Layer::FilterOf(LayerValues values, int32_t channel) const {
  if (filter.part_outputs > 0) {
    values.filter = values.parts[channel / filter.part_outputs];
    channel %= filter.part_outputs;
  }
  return {values, filter.first + channel * filter.output_step};
}

bool Layer::has_centred_filter() const {
  const int32_t centre = filter.type == DataType::kUInt8 ? 128 : 0;
  return ElementBits(filter.type) <= 8 && !filter_range &&
         std::ranges::count(filter_scales.zero_points, centre) ==
             std::ssize(filter_scales.zero_points);
}

bool Layer::keeps_nibbles() const {
  return filter.type == DataType::kInt4 && !is_float() && has_centred_filter() &&
         size_t{1} * shape.output_channels * shape.depth() > kMaxWidenedBytes;
}

int64_t Layer::Reach() const {
  const int64_t weight = has_centred_filter() ? 128 : 255;
  return weight * shape.depth() * (input_type == DataType::kInt16 ? 32768 : 255);
}

// Data less its zero point spans 255, so a sum is largest where it meets weights of just one sign.
int64_t Layer::Reach(const LayerValues& values) const {
  constexpr int32_t kPiece = 1024;
  int64_t most = 0;
  for (int32_t channel = 0; channel < shape.output_channels; ++channel) {
    int64_t sum = 0;
    int64_t magnitude = 0;
    for (int32_t done = 0; done < shape.depth(); done += kPiece) {
      std::array<int8_t, kPiece> weights = {};
      CopyBytes(values, channel * filter.output_step + done, 1,
                std::min(kPiece, shape.depth() - done),
                reinterpret_cast<std::byte*>(weights.data()));
      sum += std::accumulate(weights.begin(), weights.end(), 0);
      magnitude += std::accumulate(weights.begin(), weights.end(), 0,
                                   [](int total, int weight) { return total + std::abs(weight); });
    }
    most = std::max(most, (magnitude + std::abs(sum)) / 2);
  }
  return 255 * most;
}

void Layer::CopyBytes(const LayerValues& values, int32_t first, int32_t step, int32_t count,
                      std::byte* to) const {
  WithCodeType(filter.type, [&]<typename From>(From) {
    Gather<From, int8_t>(values.filter, first, step, count, to, [](int32_t code) {
      return code - (std::is_same_v<From, uint8_t> ? 128 : 0);
    });
  });
}

int64_t Layer::IntegerBias(const LayerValues& values, int32_t channel) const {
  if (values.bias == nullptr) return 0;
  if (bias_type == DataType::kInt32) return reinterpret_cast<const int32_t*>(values.bias)[channel];
  return Clamp(reinterpret_cast<const int64_t*>(values.bias)[channel], -(int64_t{1} << 61),
               int64_t{1} << 61);
}

std::optional<Arithmetic> Arithmetic::Choose(const Layer& layer, const Microkernels& kernels,
                                             Form form, const LayerValues& values,
                                             bool constant_bias) {
  Arithmetic arithmetic;
  arithmetic.stage = {.float_min = layer.clamp.min, .float_max = layer.clamp.max};
  if (layer.is_float()) return arithmetic;
  const auto zeros = layer.filter_scales.zero_points;
  const bool depthwise = form == Form::kDepthwise;
  const bool uniform = std::ranges::count(zeros, zeros[0]) == std::ssize(zeros);
  const bool symmetric = layer.has_centred_filter();
  arithmetic.word = Word::kPairs;
  if (layer.input_type == DataType::kInt16) {
    if (!symmetric || layer.input_zero_point != 0) return {};
  } else {
    if (layer.filter_range && !(uniform && zeros[0] == 0)) return {};
    if (form == Form::kWinograd) {
      constexpr int64_t kLimit = SumLimit(kLargePatches);
      arithmetic.small_sums =
          layer.Reach() < kLimit || (values.filter != nullptr && layer.Reach(values) < kLimit);
    } else if ((kernels.has_bytes || form == Form::kRow) && uniform && (symmetric || !depthwise)) {
      arithmetic.word = Word::kBytes;
    }
    arithmetic.pixel_terms = arithmetic.word == Word::kBytes && !symmetric;
    const bool to_unsigned = arithmetic.word == Word::kPairs || kernels.unsigned_data;
    if (to_unsigned != (layer.input_type == DataType::kUInt8)) {
      arithmetic.flip = 128;
      arithmetic.zero_shift = to_unsigned ? 128 : -128;
    }
  }
  arithmetic.epilogue = Epilogue::kSums;
  const bool raw = layer.output_type == DataType::kInt32;
  arithmetic.scalar_epilogue =
      !raw && !(constant_bias && TryVectorEpilogue(layer, values, arithmetic));
  if (arithmetic.scalar_epilogue && depthwise) return {};
  const bool spills = arithmetic.epilogue == Epilogue::kWide && !depthwise;
  if (!spills && layer.Reach() > INT32_MAX) return {};
  return arithmetic;
}

void Arithmetic::Apply(int32_t zero_point, Conversion& conversion, OutputStage& run_stage) const {
  conversion.flip = flip;
  conversion.zero = static_cast<uint8_t>(zero_point + zero_shift);
  run_stage = stage;
  run_stage.start_factor = word == Word::kBytes ? -(zero_point + zero_shift) : 0;
}

int32_t Arithmetic::PackedZero(const Layer& layer, const LayerValues& values) const {
  return pixel_terms
             ? layer.FilterZero(values, 0) - (layer.filter.type == DataType::kUInt8 ? 128 : 0)
             : 0;
}

int32_t Arithmetic::CopyWeights(const Layer& layer, const LayerValues& values, int32_t channel,
                                int32_t first, int32_t step, int32_t count, std::byte* to) const {
  if (layer.filter.type == DataType::kFloat32) {
    Gather<float, float>(values.filter, first, step, count, to,
                         [](float weight) { return weight; });
    return 0;
  }
  if (word == Word::kBytes) {
    layer.CopyBytes(values, first, step, count, to);
    int32_t sum = -count * PackedZero(layer, values);
    for (int32_t i = 0; i < count; ++i) sum += static_cast<int8_t>(to[i]);
    return sum;
  }
  const int32_t zero = layer.FilterZero(values, channel);
  WithCodeType(layer.filter.type, [&]<typename From>(From) {
    if (word == Word::kFloat) {
      const float scale = layer.filter_scales.scale(channel);
      Gather<From, float>(values.filter, first, step, count, to,
                          [=](int32_t code) { return static_cast<float>(code - zero) * scale; });
    } else {
      Gather<From, int16_t>(values.filter, first, step, count, to,
                            [=](int32_t code) { return code - zero; });
    }
  });
  return 0;
}

void Arithmetic::SetConstants(const Layer& layer, const LayerValues& values, int32_t channel,
                              int32_t weight_sum, int lanes, int lane, std::byte* constants) const {
  const auto set = [&](int constant, int at, auto value) {
    std::memcpy(constants + 4 * (constant * lanes + at), &value, sizeof(value));
  };
  const auto set_word = [&](int constant, int at, int64_t value) {
    set(constant, at, static_cast<uint32_t>(value));
  };
  const auto set_factor = [&](int64_t factor) {
    set_word(kFactor, lane, factor);
    if (lane % 2 == 1) set_word(kOddFactor, lane - 1, factor);
  };
  if (epilogue == Epilogue::kFloat) {
    set(kStart, lane,
        values.bias == nullptr ? 0.0F : reinterpret_cast<const float*>(values.bias)[channel]);
  } else if (epilogue == Epilogue::kSums) {
    set(kStart, lane, weight_sum);
  } else if (epilogue == Epilogue::kWide) {
    const WideConstants wide = *WideConstants::For(layer.IntegerBias(values, channel),
                                                   layer.Reach(), layer.multipliers[channel]);
    set_factor(wide.factor);
    set_word(kShift, lane, wide.shift);
    set(lane % 2 == 0 ? kOffset : kThreshold, lane & ~1,
        wide.offset - wide.factor * zero_shift * weight_sum);
  } else {
    NarrowConstants narrow = *NarrowConstants::For(
        layer.IntegerBias(values, channel), layer.Reach(), layer.multipliers[channel], layer.codes);
    narrow.AddZeroPoint(early_zero_point);
    set_word(kStart, lane,
             narrow.start - int64_t{layer.input_zero_point + zero_shift} * weight_sum);
    set_factor(narrow.factor);
    set_word(kShift, lane, narrow.shift);
    set_word(kOffset, lane, narrow.offset);
    set_word(kThreshold, lane, narrow.threshold);
    set_word(kLeftShift, lane, narrow.left_shift);
  }
}

int TaskCount(int64_t cycles, int threads) {
  // Low, because a layer left to one thread must fetch the other threads' rows, and they its own.
  // On two Zen 4 cores, 1000 to 3000 did equally well, and 30,000 was 8% slower on MobileNetV2.
  constexpr int64_t kCyclesPerTask = 2000;
  return static_cast<int>(std::clamp<int64_t>(cycles / kCyclesPerTask, 1, threads));
}

}  // namespace octavo::tuned
