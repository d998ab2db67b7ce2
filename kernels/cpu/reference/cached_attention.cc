// Every step is one IEEE operation on float32, in an order that vectors of any width can follow: a
// score's lanes are keys, and a result's are its depth.

#include "runtime/ops/cached_attention.h"

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/attention_arithmetic.h"

namespace octavo::reference {
namespace {

struct AdvanceCall {
  Operand count;
  Operand positions;
  int32_t rows;
  int32_t context;

  Status Run(const Frame& frame) const {
    int32_t& so_far = *frame.Write<int32_t>(count);
    if (so_far < 0 || so_far > context - rows) {
      return InvalidArgument(
          "{} tokens after {} exceed the context of {}; reset it, or convert "
          "with a larger --context",
          rows, so_far, context);
    }
    for (int32_t i = 0; i < rows; ++i) frame.Write<int32_t>(positions)[i] = so_far++;
    return {};
  }
};

template <typename Stored>
struct CachedAttentionCall {
  ops::CachedAttention shape;
  std::array<Operand, ops::kSines + 1> inputs;
  Operand output;
  float scale;
  bool interleaved;

  // The cache of one sample and key head. The scales are null for floats.
  struct Cache {
    Stored* keys;
    Stored* values;
    float* key_scales;
    float* value_scales;
  };

  Cache CacheOf(const Frame& frame, int32_t sample, int32_t key_head) const {
    const size_t first = (size_t{1} * sample * shape.key_heads + key_head) * shape.context;
    Cache cache{frame.Write<Stored>(inputs[ops::kKeyCache]) + first * shape.depth,
                frame.Write<Stored>(inputs[ops::kValueCache]) + first * shape.depth, nullptr,
                nullptr};
    if constexpr (std::is_integral_v<Stored>) {
      cache.key_scales = frame.Write<float>(inputs[ops::kCacheScales]) + 2 * first;
      cache.value_scales = cache.key_scales + shape.context;
    }
    return cache;
  }

  size_t KeyStart(int32_t position) const {
    return size_t{1} * (position - position % ops::kKeyTile) * shape.depth +
           position % ops::kKeyTile;
  }

  const float* Head(const Frame& frame, const ops::CachedAttention::Rows& rows, int32_t sample,
                    int32_t row, int32_t head) const {
    return frame.Read<float>(inputs[rows.input]) + shape.Start(rows, sample, row, head);
  }

  void Rotate(const Frame& frame, int32_t row, const float* from, float* to) const {
    std::copy_n(from, shape.depth, to);
    for (int32_t i = 0; i < shape.pairs; ++i) {
      const float cosine = frame.Read<float>(inputs[ops::kCosines])[row * shape.pairs + i];
      const float sine = frame.Read<float>(inputs[ops::kSines])[row * shape.pairs + i];
      const int32_t first = interleaved ? 2 * i : i;
      const int32_t second = first + (interleaved ? 1 : shape.pairs);
      to[first] = from[first] * cosine - from[second] * sine;
      to[second] = from[second] * cosine + from[first] * sine;
    }
  }

  // Codes span the largest magnitude. With an infinity or a NaN, the scale is NaN.
  void Store(const float* from, Stored* to, size_t step, float* scales, int32_t position) const {
    if constexpr (std::is_floating_point_v<Stored>) {
      for (int32_t i = 0; i < shape.depth; ++i) to[i * step] = from[i];
    } else {
      int32_t peak = 0;
      for (int32_t i = 0; i < shape.depth; ++i)
        peak = std::max(peak, BitCast<int32_t>(from[i]) & INT32_MAX);
      const bool is_finite = peak < 0x7F800000;
      const float own = is_finite ? std::max(BitCast<float>(peak) * (1.0F / 127), 1e-30F) : NAN;
      const float inverse = 1 / own;
      scales[position] = own;
      for (int32_t i = 0; i < shape.depth; ++i) {
        to[i * step] = static_cast<int8_t>(
            is_finite ? ops::RowQuantizer::Unbiased(std::fma(from[i], inverse, ops::kRoundingBias))
                      : 0);
      }
    }
  }

  void Attend(const Cache& cache, int32_t count, const float* query, float* weights,
              float* result) const {
    float peak = -INFINITY;
    for (int32_t j = 0; j < count; ++j) {
      const Stored* key = cache.keys + KeyStart(j);
      float sum = 0;
      for (int32_t i = 0; i < shape.depth; ++i)
        sum = std::fma(query[i], static_cast<float>(key[i * ops::kKeyTile]), sum);
      weights[j] = sum * (cache.key_scales != nullptr ? cache.key_scales[j] * scale : scale);
      peak = weights[j] > peak ? weights[j] : peak;
    }
    for (int32_t j = 0; j < count; ++j) weights[j] = ops::attention::FloatWeight(weights[j], peak);
    const float inverse =
        1 / float32_steps::Sum(count, [&](float sum, int32_t j) { return sum + weights[j]; });
    std::fill_n(result, shape.depth, 0.0F);
    for (int32_t j = 0; j < count; ++j) {
      const float weight = weights[j] * (cache.value_scales != nullptr ? cache.value_scales[j] : 1);
      const Stored* value = cache.values + size_t{1} * j * shape.depth;
      for (int32_t i = 0; i < shape.depth; ++i)
        result[i] = std::fma(weight, static_cast<float>(value[i]), result[i]);
    }
    for (int32_t i = 0; i < shape.depth; ++i) result[i] *= inverse;
  }

  Status Run(const Frame& frame) const {
    const int32_t first = *frame.Read<int32_t>(inputs[ops::kTokenPositions]);
    if (first < 0 || first > shape.context - shape.rows)
      return InvalidArgument("position {} is outside a cache of {}", first, shape.context);
    auto* rotated = reinterpret_cast<float*>(frame.scratch);
    float* result = frame.Write<float>(output);
    const int32_t group = shape.heads / shape.key_heads;
    for (int32_t sample = 0; sample < shape.batch; ++sample) {
      for (int32_t row = 0, position = first; row < shape.rows; ++row, ++position) {
        for (int32_t key_head = 0; key_head < shape.key_heads; ++key_head) {
          const Cache cache = CacheOf(frame, sample, key_head);
          Rotate(frame, row, Head(frame, shape.keys, sample, row, key_head), rotated);
          Store(rotated, cache.keys + KeyStart(position), ops::kKeyTile, cache.key_scales,
                position);
          Store(Head(frame, shape.values, sample, row, key_head),
                cache.values + size_t{1} * position * shape.depth, 1, cache.value_scales, position);
          for (int32_t i = 0; i < group; ++i, result += shape.depth) {
            Rotate(frame, row, Head(frame, shape.queries, sample, row, key_head * group + i),
                   rotated);
            Attend(cache, position + 1, rotated, rotated + shape.depth, result);
          }
        }
      }
    }
    return {};
  }
};

}  // namespace

bool PrepareAdvance(PrepareContext& context) {
  const NodeView& node = context.node();
  return context.Bind(AdvanceCall{node.input(ops::kTokenCount), node.output(0),
                                  node.output(0).elements(), node.get(ops::kContext)});
}

bool PrepareCachedAttention(PrepareContext& context) {
  const NodeView& node = context.node();
  const auto bind = [&](auto stored_tag) {
    CachedAttentionCall<decltype(stored_tag)> call{ops::ReadCachedAttention(node),
                                                   {},
                                                   node.output(0),
                                                   node.get(ops::kScoreScale),
                                                   node.get(ops::kInterleavedPairs)};
    for (int i = 0; i < node.input_count(); ++i) call.inputs[i] = node.input(i);
    context.RequestScratch(sizeof(float) * (call.shape.depth + call.shape.context));
    return context.Bind(call);
  };
  return node.input(ops::kCacheScales).present() ? bind(int8_t{}) : bind(float{});
}

}  // namespace octavo::reference
