#include "kernels/cpu/reference/attention.h"

#include <algorithm>

#include "kernels/cpu/reference/reference.h"
#include "runtime/float32_steps.h"

namespace octavo::reference {
namespace {

namespace steps = ops::attention;

template <typename Visit>
void ForEachHead(const ops::Attention& shape, const Visit& visit) {
  for (int32_t sample = 0; sample < shape.batch; ++sample) {
    for (int32_t head = 0; head < shape.heads; ++head) visit(sample, head);
  }
}

// Scratch is an offset and a score for each key.
struct FloatAttentionCall : AttentionOperands {
  void RunRow(const Frame& frame, int32_t sample, int32_t head, int32_t row) const {
    auto* offsets = reinterpret_cast<int32_t*>(frame.scratch);
    auto* scores = reinterpret_cast<float*>(offsets + shape.keys.count);
    const steps::MaskedRow masked = ReadMask(frame, sample, head, row, offsets);
    const float* query = Row<float>(frame, shape.queries, sample, head, row);
    const float* bias = BiasRow<float>(frame, sample, head, row);
    const float* mask = FloatMaskRow(frame, sample, head, row);
    float peak = -INFINITY;
    for (int32_t j = 0; j < masked.end; ++j) {
      const float* key = Row<float>(frame, shape.keys, sample, head, j);
      float score = 0;
      for (int32_t k = 0; k < shape.keys.length; ++k) score = std::fma(query[k], key[k], score);
      score *= scale;
      if (bias != nullptr) score += bias[j];
      if (mask != nullptr) score += mask[j];
      if (masked.is_uniform && mask == nullptr) score = 0;
      scores[j] = offsets[j] == steps::kHidden ? -INFINITY : score;
      peak = scores[j] > peak ? scores[j] : peak;
    }
    for (int32_t j = 0; j < masked.end; ++j) scores[j] = steps::FloatWeight(scores[j], peak);
    const float share =
        1 / float32_steps::Sum(masked.end, [&](float sum, int32_t j) { return sum + scores[j]; });
    const float* values = Row<float>(frame, shape.values, sample, head);
    float* result = frame.Write<float>(output) + shape.OutputStart(sample, head, row);
    for (int32_t c = 0; c < shape.values.length; ++c) {
      float sum = 0;
      for (int32_t j = 0; j < masked.end; ++j)
        sum = std::fma(scores[j], values[size_t{1} * j * shape.values.pitch + c], sum);
      result[c] = masked.end == 0 ? 0 : sum * share;
    }
  }

  void Run(const Frame& frame) const {
    ForEachHead(shape, [&](int32_t sample, int32_t head) {
      for (int32_t row = 0; row < shape.queries.count; ++row) RunRow(frame, sample, head, row);
    });
  }
};

template <typename T>
class IntegerHead {
 public:
  using Rounder = decltype(std::declval<AttentionOperands>().RounderFor<T>(ops::kKey, 0));

  // Scratch is as for floats.
  IntegerHead(const AttentionOperands& node, const Frame& frame, int32_t sample, int32_t head)
      : node_(node),
        shape_(node.shape),
        frame_(frame),
        sample_(sample),
        head_(head),
        offsets_(reinterpret_cast<int32_t*>(frame.scratch)),
        weights_(offsets_ + shape_.keys.count),
        keys_(RounderOfAll(ops::kKey, shape_.keys)),
        values_(RounderOfAll(ops::kValue, shape_.values)) {}

  void RunRow(int32_t row) const {
    const steps::MaskedRow masked = node_.ReadMask(frame_, sample_, head_, row, offsets_);
    const Rounder query = node_.RounderFor<T>(ops::kQuery, Peak(shape_.queries, row));
    const int32_t total = FindWeights(row, masked, query);
    T* result = frame_.Write<T>(node_.output) + shape_.OutputStart(sample_, head_, row);
    for (int32_t c = 0; c < shape_.values.length; ++c) {
      int64_t sum = 0;
      for (int32_t j = 0; j < masked.end; ++j)
        sum += int64_t{weights_[j]} * values_(At(shape_.values, j, c));
      if constexpr (std::is_floating_point_v<T>) {
        result[c] = static_cast<float>(sum) * steps::OutputFactor(total, values_.exponent);
        if (!query.is_finite || !keys_.is_finite || !values_.is_finite) result[c] = NAN;
      } else {
        const Multiplier multiplier = steps::OutputMultiplier(
            total, values_.exponent, node_.multipliers[ops::kOutputMultiplier]);
        result[c] = static_cast<T>(node_.codes.ToCode(Rescale(SaturateToInt32(sum), multiplier)));
      }
    }
  }

 private:
  // Less any zero point.
  auto At(const ops::Attention::Rows& rows, int32_t row, int32_t index) const {
    const T value = node_.Row<T>(frame_, rows, sample_, head_, row)[index];
    if constexpr (std::is_floating_point_v<T>) {
      return value;
    } else {
      return value - node_.zero_points[rows.input];
    }
  }

  int32_t Peak(const ops::Attention::Rows& rows, int32_t row) const {
    int32_t peak = 0;
    for (int32_t i = 0; i < rows.length; ++i)
      peak = std::max(peak, BitCast<int32_t>(std::abs(At(rows, row, i))));
    return peak;
  }

  Rounder RounderOfAll(ops::AttentionInput role, const ops::Attention::Rows& rows) const {
    node_.ReadMaskOfAll(frame_, sample_, head_, offsets_, weights_);
    int32_t peak = 0;
    for (int32_t j = 0; j < rows.count; ++j) {
      if (offsets_[j] != steps::kHidden) peak = std::max(peak, Peak(rows, j));
    }
    return node_.RounderFor<T>(role, peak);
  }

  int32_t Score(int32_t row, int32_t key, const Rounder& query) const {
    int64_t product = 0;
    for (int32_t k = 0; k < shape_.keys.length; ++k)
      product += int64_t{query(At(shape_.queries, row, k))} * keys_(At(shape_.keys, key, k));
    // Only operands that are not finite can saturate.
    const auto score = static_cast<int32_t>(Clamp<int64_t>(product, -(1 << 29), 1 << 29) >>
                                            steps::ScoreShift(query.exponent, keys_.exponent));
    const T* bias = node_.BiasRow<T>(frame_, sample_, head_, row);
    if (bias == nullptr) return score;
    if constexpr (std::is_floating_point_v<T>) {
      return score + steps::ToOffset(bias[key]);
    } else {
      return score + node_.BiasOffset(bias[key]);
    }
  }

  // Gives their sum, or 1 if there are none.
  int32_t FindWeights(int32_t row, steps::MaskedRow masked, const Rounder& query) const {
    if (masked.end == 0) return 1;
    const Span<int32_t> weights(weights_, masked.end);
    for (int32_t j = 0; j < masked.end; ++j) {
      const bool counts = offsets_[j] != steps::kHidden && !masked.is_uniform;
      weights[j] = offsets_[j] + (counts ? Score(row, j, query) : 0);
    }
    const int32_t peak = *std::max_element(weights.begin(), weights.end());
    int64_t sum = 0;
    for (int32_t& weight : weights) sum += weight = steps::Weight(peak - weight);
    int32_t total = 0;
    for (int32_t& weight : weights)
      total += weight = steps::Halved(weight, steps::WeightShift(sum));
    return total;
  }

  const AttentionOperands& node_;
  const ops::Attention& shape_;
  const Frame& frame_;
  int32_t sample_;
  int32_t head_;
  int32_t* offsets_;
  int32_t* weights_;
  Rounder keys_;
  Rounder values_;
};

template <typename T>
struct IntegerAttentionCall : AttentionOperands {
  void Run(const Frame& frame) const {
    ForEachHead(shape, [&](int32_t sample, int32_t head) {
      const IntegerHead<T> own(*this, frame, sample, head);
      for (int32_t row = 0; row < shape.queries.count; ++row) own.RunRow(row);
    });
  }
};

}  // namespace

AttentionOperands::AttentionOperands(const NodeView& node)
    : shape(ops::ReadAttention(node)),
      bits(shape.keys.length),
      output(node.output(0)),
      has_float_mask(node.input(ops::kMask).present() &&
                     Is<DataType::kFloat32>(node.input(ops::kMask).type)),
      empty_rows(node.get(ops::kEmptyRows)),
      scale(node.get(ops::kScoreScale)),
      codes(ops::ReadOutputCodes(node)) {
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    inputs[i] = input;
    zero_points[i] = input.zero_point();
  }
  for (size_t i = 0; node.output(0).is_quantized() && i < multipliers.size(); ++i)
    multipliers[i] = ops::Multipliers(node)[i];
}

steps::MaskedRow AttentionOperands::ReadMask(const Frame& frame, int32_t sample, int32_t head,
                                             int32_t row, int32_t* offsets) const {
  const int32_t count = shape.keys.count;
  if (IsBuilt(DataType::kFloat32) && has_float_mask)
    return steps::ReadMask(FloatMaskRow(frame, sample, head, row), count, offsets);
  if (const auto* flags = frame.Read<uint8_t>(inputs[ops::kMask]))
    return steps::ReadMask(flags + shape.mask.Start(sample, head, row), count, empty_rows, offsets);
  std::fill_n(offsets, count, 0);
  return {count};
}

steps::MaskedRow AttentionOperands::ReadMaskOfAll(const Frame& frame, int32_t sample, int32_t head,
                                                  int32_t* offsets, int32_t* spare) const {
  // Under a causal mask the last row sees all that any does, so it goes first.
  int32_t row = shape.queries.count - 1;
  steps::MaskedRow all = ReadMask(frame, sample, head, row, offsets);
  if (shape.mask.row == 0) return all;
  const Span<const int32_t> own(offsets, shape.keys.count);
  while (--row >= 0 && *std::min_element(own.begin(), own.end()) == steps::kHidden) {
    all.end = std::max(all.end, ReadMask(frame, sample, head, row, spare).end);
    std::transform(own.begin(), own.end(), spare, offsets,
                   [](int32_t a, int32_t b) { return std::max(a, b); });
  }
  return all;
}

bool PrepareAttention(PrepareContext& context) {
  const NodeView& node = context.node();
  const AttentionOperands operands(node);
  context.RequestScratch(uint64_t{8} * operands.shape.keys.count);
  const auto in_integers = [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(IntegerAttentionCall<T>{operands});
  };
  if (!Is<DataType::kFloat32>(node.output(0).type))
    return VisitCodeType(node.output(0).type, in_integers);
  return node.get(ops::kInIntegers) ? in_integers(float{})
                                    : context.Bind(FloatAttentionCall{operands});
}

}  // namespace octavo::reference
