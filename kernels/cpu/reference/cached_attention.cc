#include "kernels/cpu/reference/cached_attention.h"

#include "kernels/cpu/reference/reference.h"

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
          "{} tokens after {} exceed the context of {}; reset it, or convert with a larger "
          "--context",
          rows, so_far, context);
    }
    for (int32_t i = 0; i < rows; ++i) frame.Write<int32_t>(positions)[i] = so_far++;
    return {};
  }
};

// Writes the codes, and gives their scale.
float Round(const float* from, int32_t count, int32_t limit, int16_t* codes) {
  int32_t peak = 0;
  for (int32_t i = 0; i < count; ++i)
    peak = std::max<int32_t>(peak, BitCast<int32_t>(from[i]) & INT32_MAX);
  const SymmetricRounder rounder(peak, limit);
  std::transform(from, from + count, codes, rounder);
  return rounder.scale;
}

// Turns scores into weights, and gives their sum.
float Exponentiate(float* scores, int32_t count) {
  float peak = -INFINITY;
  for (int32_t j = 0; j < count; ++j) peak = scores[j] > peak ? scores[j] : peak;
  for (int32_t j = 0; j < count; ++j) scores[j] = ops::attention::FloatWeight(scores[j], peak);
  return float32_steps::Sum(count, [&](float sum, int32_t j) { return sum + scores[j]; });
}

template <typename Stored>
struct CachedAttentionCall : CachedAttentionOperands {
  using CachedAttentionOperands::CachedAttentionOperands;

  struct Scratch {
    float* rotated;
    float* weights;
    int16_t* codes;
  };

  size_t scratch_bytes() const {
    return (sizeof(float) + sizeof(int16_t)) * (shape.depth + shape.context);
  }

  void Rotate(const Frame& frame, int32_t row, const float* from, float* to) const {
    std::copy_n(from, shape.depth, to);
    for (int32_t i = 0; i < shape.pairs; ++i) {
      const float cosine = Turns(frame, ops::kCosines, row)[i];
      const float sine = Turns(frame, ops::kSines, row)[i];
      const int32_t first = interleaved ? 2 * i : i;
      const int32_t second = first + (interleaved ? 1 : shape.pairs);
      to[first] = from[first] * cosine - from[second] * sine;
      to[second] = from[second] * cosine + from[first] * sine;
    }
  }

  void Append(const HeadCache<Stored>& cache, int32_t position, const float* key,
              const float* value, [[maybe_unused]] int16_t* codes) const {
    if constexpr (std::is_floating_point_v<Stored>) {
      cache.PutKey(position, key);
      cache.PutValue(position, value);
    } else {
      cache.key_scales[position] = Round(key, shape.depth, INT8_MAX, codes);
      cache.PutKey(position, codes);
      cache.value_scales[position] = Round(value, shape.depth, INT8_MAX, codes);
      cache.PutValue(position, codes);
    }
  }

  // Each writes the weighted sum of `count` values, and gives the factor that makes it the result.
  float Attend(const HeadCache<float>& cache, int32_t count, const Scratch& scratch,
               float* sums) const {
    const auto [query, weights, codes] = scratch;
    for (int32_t j = 0; j < count; ++j) {
      float product = 0;
      for (int32_t i = 0; i < shape.depth; ++i)
        product = std::fma(query[i], cache.Key(j, i), product);
      weights[j] = product * scale;
    }
    const float total = Exponentiate(weights, count);
    for (int32_t j = 0; j < count; ++j) {
      for (int32_t i = 0; i < shape.depth; ++i)
        sums[i] = std::fma(weights[j], cache.Value(j, i), sums[i]);
    }
    return 1 / total;
  }

  float Attend(const HeadCache<int8_t>& cache, int32_t count, const Scratch& scratch,
               float* sums) const {
    const auto [query, weights, codes] = scratch;
    const float gain = Round(query, shape.depth, query_limit(), codes) * scale;
    for (int32_t j = 0; j < count; ++j) {
      int32_t product = 0;
      for (int32_t i = 0; i < shape.depth; ++i) product += codes[i] * cache.Key(j, i);
      weights[j] = static_cast<float>(product) * (cache.key_scales[j] * gain);
    }
    const float total = Exponentiate(weights, count);
    for (int32_t j = 0; j < count; ++j) weights[j] *= cache.value_scales[j];
    const float unit = Round(weights, count, INT16_MAX, codes);
    for (int32_t first = 0; first < count; first += kKeysPerSum) {
      for (int32_t i = 0; i < shape.depth; ++i) {
        int32_t sum = 0;
        for (int32_t j = first; j < std::min(first + kKeysPerSum, count); ++j)
          sum += codes[j] * cache.Value(j, i);
        sums[i] += static_cast<float>(sum);
      }
    }
    return unit / total;
  }

  void RunRow(const Frame& frame, int32_t sample, int32_t key_head, int32_t row,
              int32_t position) const {
    auto* floats = reinterpret_cast<float*>(frame.scratch);
    const Scratch scratch{floats, floats + shape.depth,
                          reinterpret_cast<int16_t*>(floats + shape.depth + shape.context)};
    const HeadCache<Stored> cache = CacheOf<Stored>(frame, sample, key_head);
    Rotate(frame, row, Head(frame, shape.keys, sample, row, key_head), scratch.rotated);
    Append(cache, position, scratch.rotated, Head(frame, shape.values, sample, row, key_head),
           scratch.codes);
    for (int32_t head = key_head * group(); head < (key_head + 1) * group(); ++head) {
      Rotate(frame, row, Head(frame, shape.queries, sample, row, head), scratch.rotated);
      float* result = Result(frame, sample, row, head);
      std::fill_n(result, shape.depth, 0.0F);
      const float factor = Attend(cache, position + 1, scratch, result);
      // Processors differ in which NaN an operation gives.
      for (int32_t i = 0; i < shape.depth; ++i)
        result[i] = std::isnan(result[i] * factor) ? NAN : result[i] * factor;
    }
  }

  Status Run(const Frame& frame) const {
    int32_t first = 0;
    OCTAVO_TRY(ReadPosition(frame, first));
    for (int32_t sample = 0; sample < shape.batch; ++sample) {
      for (int32_t key_head = 0; key_head < shape.key_heads; ++key_head) {
        for (int32_t row = 0; row < shape.rows; ++row)
          RunRow(frame, sample, key_head, row, first + row);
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
  const auto bind = [&](auto stored_tag) {
    const CachedAttentionCall<decltype(stored_tag)> call(context.node());
    context.RequestScratch(call.scratch_bytes());
    return context.Bind(call);
  };
  if (!IsBuilt(DataType::kFloat32)) return false;
  return context.node().input(ops::kCacheScales).present() ? bind(int8_t{}) : bind(float{});
}

}  // namespace octavo::reference
