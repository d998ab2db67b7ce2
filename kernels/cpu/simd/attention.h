// Attention, a head and a tile of queries at a time. Only that tile's scores exist, so memory grows
// linearly with the length. Keys past the last one that the tile can see are skipped.

#pragma once

#include "kernels/cpu/simd/attention_tiles.h"

namespace octavo::simd {

namespace steps = ops::attention;

// One head, for operands of type T. With Word::kPairs it computes in integers.
template <typename V, typename T, Word kWord>
class AttentionHead {
 public:
  using Layout = AttentionLayout<V, kWord>;

  AttentionHead(const reference::AttentionOperands& node, const Layout& layout, const Frame& frame,
                int32_t* scratch, int32_t sample, int32_t head)
      : node_(node),
        shape_(node.shape),
        layout_(layout),
        frame_(frame),
        scratch_(scratch),
        sample_(sample),
        head_(head),
        shared_(ReadMaskOfAll()),
        keys_(RounderOf(ops::kKey, shape_.keys)),
        values_(RounderOf(ops::kValue, shape_.values)) {
    PackKeys();
    PackValues();
  }

  void RunTile(int32_t first, int count) const {
    Query queries[kQueryTile<V>];
    int32_t end = 1;
    for (int i = 0; i < count; ++i) {
      StartQuery(first + i, i, queries[i]);
      end = std::max(end, queries[i].masked.end);
    }
    layout_.MultiplyKeys(scratch_, end);
    if constexpr (kInIntegers) {
      for (int i = 0; i < count; ++i) FindPeak(queries[i], Scores(i), end);
      for (int i = 0; i < count; ++i) FindWeights(queries[i], Scores(i), end);
    } else {
      for (int i = 0; i < count; ++i) FindFloatWeights(queries[i], first + i, Scores(i), end);
    }
    layout_.MultiplyValues(scratch_, end);
    for (int i = 0; i < count; ++i) {
      StoreResult(queries[i], scratch_ + layout_.results + i * layout_.result_step,
                  frame_.Write<T>(node_.output) + shape_.OutputStart(sample_, head_, first + i));
    }
  }

 private:
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using I16 = typename V::I16;
  using Rows = ops::Attention::Rows;
  using Rounder =
      decltype(std::declval<reference::AttentionOperands>().RounderFor<T>(ops::kKey, 0));
  static constexpr bool kInIntegers = kWord == Word::kPairs;
  static constexpr bool kFromFloats = std::is_floating_point_v<T>;
  static constexpr int kLanes = V::kLanes;

  struct Query {
    steps::MaskedRow masked;
    const int32_t* offsets;
    bool is_finite;
    int shift;
    int32_t peak;
    int32_t weights;  // Their sum.
    float share;      // In float, one over that.
  };

  int32_t* Scores(int i) const { return scratch_ + layout_.scores + i * layout_.score_step; }

  steps::MaskedRow ReadMask(int32_t row, int32_t* offsets) const {
    std::fill(offsets + shape_.keys.count, offsets + layout_.score_step, steps::kHidden);
    return node_.ReadMask(frame_, sample_, head_, row, offsets);
  }

  steps::MaskedRow ReadMaskOfAll() const {
    int32_t* offsets = scratch_ + layout_.mask;
    std::fill(offsets + shape_.keys.count, offsets + layout_.score_step, steps::kHidden);
    return node_.ReadMaskOfAll(frame_, sample_, head_, offsets, scratch_ + layout_.offsets);
  }

  // Null for a key that counts as zeros.
  OCTAVO_INLINE const T* KeyRow(const T* first, const Rows& rows, int32_t key) const {
    if (key >= shared_.end || (kInIntegers && scratch_[layout_.mask + key] == steps::kHidden))
      return nullptr;
    return first + size_t{1} * key * rows.pitch;
  }

  // A vector of floats' bits, or of codes less their zero point. Zeros follow the first `count`.
  static OCTAVO_INLINE I32 Read(const T* from, int32_t count, int32_t zero_point) {
    if constexpr (kFromFloats) {
      return LoadUpTo<V>(from, count);
    } else {
      if (count >= kLanes) return V::Widen(from) - zero_point;
      I32 codes = {};
      for (int i = 0; i < count; ++i) codes[i] = from[i] - zero_point;
      return codes;
    }
  }

  OCTAVO_INLINE I32 RaisePeaks(I32 peaks, const T* row, const Rows& rows) const {
    for (int32_t at = 0; at < rows.length; at += kLanes) {
      const I32 x = Read(row + at, rows.length - at, node_.zero_points[rows.input]);
      const I32 size = kFromFloats ? x & INT32_MAX : (x < 0 ? -x : x);
      peaks = size > peaks ? size : peaks;
    }
    return peaks;
  }

  Rounder RounderOf(ops::AttentionInput role, const Rows& rows) const {
    const T* first = node_.Row<T>(frame_, rows, sample_, head_);
    I32 peaks = {};
    for (int32_t key = 0; kInIntegers && key < shared_.end; ++key) {
      if (const T* row = KeyRow(first, rows, key)) peaks = RaisePeaks(peaks, row, rows);
    }
    return node_.RounderFor<T>(role, V::Largest(peaks));
  }

  // One vector of a row, which may be null, as it is multiplied.
  OCTAVO_INLINE I32 Rounded(const T* row, const Rows& rows, int32_t at,
                            const Rounder& rounder) const {
    if (row == nullptr || at >= rows.length) return I32{};
    const I32 x = Read(row + at, rows.length - at, node_.zero_points[rows.input]);
    if constexpr (!kInIntegers) {
      return x;
    } else if constexpr (kFromFloats) {
      return Unbiased<V>(
          V::MultiplyAdd(F32{} + ops::kRoundingBias, (F32)x, Broadcast<V>(rounder.factor)));
    } else {
      return (x * rounder.factor + (1 << (rounder.shift - 1))) >> rounder.shift;
    }
  }

  // A vector of words along the depth.
  OCTAVO_INLINE I32 Words(const T* row, const Rows& rows, int32_t word,
                          const Rounder& rounder) const {
    if constexpr (!kInIntegers) return Rounded(row, rows, word, rounder);
    return V::OrderHalves(V::PackWords(Rounded(row, rows, 2 * word, rounder),
                                       Rounded(row, rows, 2 * word + kLanes, rounder)));
  }

  void PackKeys() const {
    const Rows rows = shape_.keys;
    const Rounder rounder = keys_;
    const T* first = node_.Row<T>(frame_, rows, sample_, head_);
    int32_t* to = scratch_ + layout_.keys;
    for (int32_t key = 0; key < std::max(shared_.end, 1); key += kLanes) {
      for (int32_t word = 0; word < layout_.depth_words; word += kLanes, to += kLanes * kLanes) {
        I32 square[kLanes];
        for (int i = 0; i < kLanes; ++i)
          square[i] = Words(KeyRow(first, rows, key + i), rows, word, rounder);
        Transpose<V>(square);
        OCTAVO_UNROLL
        for (int i = 0; i < kLanes; ++i) Store<V>(to + i * kLanes, square[i]);
      }
    }
  }

  void PackValues() const {
    const Rows rows = shape_.values;
    const Rounder rounder = values_;
    const T* first = node_.Row<T>(frame_, rows, sample_, head_);
    int32_t* to = scratch_ + layout_.values;
    for (int32_t key = 0; key < std::max(shared_.end, 1); key += ValuesPerWord(kWord)) {
      const T* even = KeyRow(first, rows, key);
      const T* odd = KeyRow(first, rows, key + 1);
      for (int32_t at = 0; at < rows.length; at += kLanes, to += kLanes) {
        I32 words = Rounded(even, rows, at, rounder);
        if constexpr (kInIntegers)
          words = (words & 0xFFFF) | (I32)((U32)Rounded(odd, rows, at, rounder) << 16);
        Store<V>(to, words);
      }
    }
  }

  // Writes the sums of the mask's offsets and the bias's.
  void AddBias(const T* bias, const int32_t* masked, int32_t* offsets) const {
    const int32_t count = shape_.keys.count;
    if constexpr (kFromFloats) {
      const F32 limit = F32{} + static_cast<float>(steps::kMaxOffset);
      for (int32_t at = 0; at < count; at += kLanes) {
        F32 x = LoadUpTo<V, F32>(bias + at, count - at) * steps::kScoreUnit;
        x = x > -limit ? x : -limit;
        Store<V>(offsets + at,
                 Load<V>(masked + at) + __builtin_convertvector(x < limit ? x : limit, I32));
      }
    } else {
      const Multiplier multiplier = node_.multipliers[ops::kBiasMultiplier];
      const bool fits = VectorMultiplier<V>::Fits(multiplier, 17);
      const VectorMultiplier<V> rescale(multiplier);
      const I32 limit = I32{} + steps::kMaxOffset;
      int32_t at = 0;
      for (; fits && at + kLanes <= count; at += kLanes) {
        const I32 x = rescale(Read(bias + at, kLanes, node_.zero_points[ops::kScoreBias]));
        Store<V>(offsets + at, Load<V>(masked + at) + ClampAs<V>(x, -limit, limit));
      }
      for (; at < count; ++at) offsets[at] = masked[at] + node_.BiasOffset(bias[at]);
    }
    std::fill(offsets + count, offsets + layout_.score_step, steps::kHidden);
  }

  OCTAVO_INLINE void StartQuery(int32_t row, int i, Query& query) const {
    int32_t* own = scratch_ + layout_.offsets + i * layout_.score_step;
    query.masked = shape_.mask.row == 0 ? shared_ : ReadMask(row, own);
    query.offsets = shape_.mask.row == 0 ? scratch_ + layout_.mask : own;
    const T* bias = node_.BiasRow<T>(frame_, sample_, head_, row);
    if (kInIntegers && bias != nullptr && !query.masked.is_uniform)
      AddBias(bias, std::exchange(query.offsets, own), own);

    const T* values = node_.Row<T>(frame_, shape_.queries, sample_, head_, row);
    const Rounder rounder = node_.RounderFor<T>(
        ops::kQuery, kInIntegers ? V::Largest(RaisePeaks(I32{}, values, shape_.queries)) : 0);
    query.is_finite = rounder.is_finite && keys_.is_finite && values_.is_finite;
    query.shift = steps::ScoreShift(rounder.exponent, keys_.exponent);
    // Rows lie far apart, so the processor would not foresee the next tile's.
    if (row + kQueryTile<V> < shape_.queries.count) {
      for (int32_t at = 0; at < shape_.queries.length; at += 64 / sizeof(T))
        __builtin_prefetch(values + size_t{kQueryTile<V>} * shape_.queries.pitch + at);
    }
    if (kInIntegers && query.masked.is_uniform) values = nullptr;
    int32_t* to = scratch_ + layout_.queries + i * layout_.query_step;
    for (int32_t word = 0; word < layout_.depth_words; word += kLanes)
      Store<V>(to + word, Words(values, shape_.queries, word, rounder));
  }

  static OCTAVO_INLINE U32 ScoresAt(const int32_t* products, const int32_t* offsets, I32 shift,
                                    int32_t at) {
    return (U32)(Load<V>(products + at) >> shift) + Load<V, U32>(offsets + at);
  }

  static OCTAVO_INLINE void FindPeak(Query& query, const int32_t* products, int32_t end) {
    I32 peaks = I32{} + INT32_MIN;
    for (int32_t at = 0; at < end; at += kLanes) {
      const I32 scores = (I32)ScoresAt(products, query.offsets, I32{} + query.shift, at);
      peaks = scores > peaks ? scores : peaks;
    }
    // Where all keys are hidden, none may have any weight.
    query.peak = query.masked.end == 0 ? 0 : V::Largest(peaks);
  }

  // steps::Weight, in int16.
  static OCTAVO_INLINE I16 Weights(I16 distances) {
    const I16 fractions =
        (I16)((typename V::U16)distances << (15 - steps::kScoreFractionBits)) & int16_t{INT16_MAX};
    I16 series = I16{} + steps::kWeightTerms[0];
    constexpr size_t kTerms = std::size(steps::kWeightTerms);
    OCTAVO_UNROLL
    for (size_t i = 1; i < kTerms; ++i)
      series = V::MultiplyHalves(series, fractions) + steps::kWeightTerms[i];
    return V::MultiplyHalves(series, V::ShiftLowestHalves(distances >> steps::kScoreFractionBits));
  }

  // The weights take the place of the products.
  static OCTAVO_INLINE void FindWeights(Query& query, int32_t* row, int32_t end) {
    const I32 ones = (I32)(I16{} + 1);
    const I32 shift = I32{} + query.shift;
    const U32 peak = (U32)(I32{} + query.peak);
    const int32_t* offsets = query.offsets;
    I32 sums = {};
    for (int32_t at = 0; at < end; at += 2 * kLanes) {
      const I32 second = at + kLanes < end
                             ? (I32)(peak - ScoresAt(row, offsets, shift, at + kLanes))
                             : I32{} + INT16_MAX;
      const I32 weights = (I32)Weights((I16)V::OrderHalves(
          V::PackWords((I32)(peak - ScoresAt(row, offsets, shift, at)), second)));
      Store<V>(row + at / 2, weights);
      sums = V::DotPairs(sums, weights, ones);
    }
    auto total = SumOfLanes<V>((U32)sums);
    if (const int halvings = steps::WeightShift(total)) {
      const auto power = static_cast<int16_t>(1 << (15 - halvings));
      const I16 factor = I16{} + power;
      sums = I32{};
      for (int32_t at = 0; at < end; at += 2 * kLanes) {
        const I32 weights = (I32)V::MultiplyHalves(Load<V, I16>(row + at / 2), factor);
        Store<V>(row + at / 2, weights);
        sums = V::DotPairs(sums, weights, ones);
      }
      total = SumOfLanes<V>((U32)sums);
    }
    query.weights = std::max(static_cast<int32_t>(total), 1);
  }

  OCTAVO_INLINE void FindFloatWeights(Query& query, int32_t index, int32_t* row,
                                      int32_t end) const {
    const float* bias = node_.BiasRow<float>(frame_, sample_, head_, index);
    const float* mask = node_.FloatMaskRow(frame_, sample_, head_, index);
    const int32_t count = shape_.keys.count;
    const F32 lowest = F32{} - INFINITY;
    F32 peaks = lowest;
    for (int32_t at = 0; at < end; at += kLanes) {
      F32 scores = Load<V, F32>(row + at) * node_.scale;
      if (bias != nullptr) scores += LoadUpTo<V, F32>(bias + at, count - at);
      if (mask != nullptr) scores += LoadUpTo<V, F32>(mask + at, count - at);
      if (query.masked.is_uniform && mask == nullptr) scores = F32{};
      scores = Load<V>(query.offsets + at) == steps::kHidden ? lowest : scores;
      peaks = scores > peaks ? scores : peaks;
      Store<V>(row + at, (I32)scores);
    }
    const float peak = query.masked.end == 0 ? 0 : LargestOfLanes<V>(peaks);
    int32_t at = 0;
    for (; at < end; at += kLanes) {
      const F32 distances = Load<V, F32>(row + at) - peak;
      const auto weightless = distances < ops::kWeightlessScore;
      Store<V>(row + at,
               (I32)(weightless ? F32{} : Exponential<V>(weightless ? F32{} : distances)));
    }
    for (; at % float32_steps::kPartialSums != 0; at += kLanes) Store<V>(row + at, I32{});
    query.share = 1 / SumInSteps<V>(reinterpret_cast<const float*>(row), end,
                                    [](F32 sum, F32 x) { return sum + x; });
  }

  OCTAVO_INLINE void StoreResult(const Query& query, const int32_t* sums, T* result) const {
    const int32_t width = shape_.values.length;
    if constexpr (kFromFloats) {
      if (!query.is_finite || query.masked.end == 0)
        return (void)std::fill_n(result, width, query.is_finite ? 0 : NAN);
      const float factor =
          kInIntegers ? steps::OutputFactor(query.weights, values_.exponent) : query.share;
      for (int32_t at = 0; at < width; at += kLanes) {
        const F32 x = kInIntegers ? __builtin_convertvector(Load<V>(sums + at), F32)
                                  : Load<V, F32>(sums + at);
        StoreUpTo<V>(reinterpret_cast<std::byte*>(result + at), (I32)(x * factor),
                     4 * (width - at));
      }
    } else {
      const VectorMultiplier<V> rescale(steps::OutputMultiplier(
          query.weights, values_.exponent, node_.multipliers[ops::kOutputMultiplier]));
      const CodeWriter<V, T> writer(node_.codes);
      for (int32_t at = 0; at < width; at += 4 * kLanes) {
        I32 codes[4] = {};
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j) {
          if (at + j * kLanes < width) codes[j] = rescale(Load<V>(sums + at + j * kLanes));
        }
        writer(codes, result + at, std::min(width - at, 4 * kLanes));
      }
    }
  }

  const reference::AttentionOperands& node_;
  const ops::Attention shape_;
  const Layout layout_;
  const Frame& frame_;
  int32_t* scratch_;
  int32_t sample_;
  int32_t head_;
  steps::MaskedRow shared_;
  Rounder keys_;
  Rounder values_;
};

// Each task takes a run of all the heads' tiles, and packs the keys and values of those heads.
template <typename V, typename T, Word kWord>
struct AttentionCall {
  reference::AttentionOperands node;
  AttentionLayout<V, kWord> layout;
  int tasks;

  void RunTask(const Frame& frame, int task) const {
    const ops::Attention& shape = node.shape;
    const int64_t tiles = DivideUp(shape.queries.count, kQueryTile<V>);
    const int64_t all = tiles * shape.batch * shape.heads;
    int32_t* scratch = reinterpret_cast<int32_t*>(frame.scratch) + task * layout.total;
    // A short tile still multiplies all its rows, which as floats must not be slow subnormals.
    std::fill(scratch + layout.queries, scratch + layout.mask, 0);
    for (int64_t tile = all * task / tasks, end = all * (task + 1) / tasks; tile < end;) {
      const auto index = static_cast<int32_t>(tile / tiles);
      const AttentionHead<V, T, kWord> head(node, layout, frame, scratch, index / shape.heads,
                                            index % shape.heads);
      for (auto row = static_cast<int32_t>(tile % tiles * kQueryTile<V>);
           tile < end && row < shape.queries.count; ++tile, row += kQueryTile<V>)
        head.RunTile(row, std::min(shape.queries.count - row, kQueryTile<V>));
    }
  }

  void Run(const Frame& frame) const {
    frame.ParallelFor(tasks, [&](int task) { RunTask(frame, task); });
  }
};

template <typename V, typename T, Word kWord>
bool BindAttention(PrepareContext& context) {
  constexpr int32_t kMaxKeys = 1 << 16;  // Their weights then add up within 32 bits.
  const reference::AttentionOperands node(context.node());
  const AttentionLayout<V, kWord> layout(node.shape);
  const int tasks =
      TaskCount(ops::kAttentionFamily.macs(context.node()) / V::kLanes, context.threads());
  if (node.shape.keys.count > kMaxKeys || static_cast<int64_t>(4 * layout.total) > kLargestStrip)
    return false;
  context.RequestScratch(4 * layout.total * tasks);
  return context.Bind(AttentionCall<V, T, kWord>{node, layout, tasks});
}

template <typename V>
bool PrepareIntegerAttention(PrepareContext& context) {
  const TensorView output = context.node().output(0);
  if (output.type == DataType::kInt8) return BindAttention<V, int8_t, Word::kPairs>(context);
  if (output.type == DataType::kInt16)
    return output.zero_point() == 0 && BindAttention<V, int16_t, Word::kPairs>(context);
  return output.type == DataType::kFloat32 && context.node().get(ops::kInIntegers) &&
         BindAttention<V, float, Word::kPairs>(context);
}

template <typename V>
bool PrepareFloatAttention(PrepareContext& context) {
  return context.node().output(0).type == DataType::kFloat32 &&
         !context.node().get(ops::kInIntegers) && BindAttention<V, float, Word::kFloat>(context);
}

}  // namespace octavo::simd
