// Cached attention, by the steps of reference/cached_attention.h.
//
// The queries of a key head are counted by row and then by head, and taken a tile at a time. So a
// tile is neighbouring tokens of a prompt, or the heads of one token that share their keys.

#pragma once

#include "kernels/cpu/simd/cached_attention_tiles.h"

namespace octavo::simd {

// Where one task keeps a tile, in words from the start of its scratch.
template <typename V>
struct CachedAttentionLayout {
  // The extra line keeps long rows of scores from meeting in the same sets of the L1 cache.
  CachedAttentionLayout(int32_t depth, int32_t keys)
      : depth_step(AlignUp(depth, 32)), score_step(AlignUp(keys, 32) + 16) {}

  size_t depth_step;
  size_t score_step;
  size_t queries = 0;
  size_t sums = queries + kQueryTile<V> * depth_step;
  size_t totals = sums + kQueryTile<V> * depth_step;
  size_t scores = totals + kQueryTile<V> * depth_step;
  size_t total = scores + kQueryTile<V> * score_step;
};

// One sample and key head.
template <typename V, typename Stored>
class CachedAttentionHead {
 public:
  CachedAttentionHead(const reference::CachedAttentionOperands& node, const Frame& frame,
                      int32_t position, int task, int32_t index)
      : node_(node),
        frame_(frame),
        layout_(node.shape.depth, position + node.shape.rows),
        scratch_(reinterpret_cast<float*>(frame.scratch) + task * layout_.total),
        position_(position),
        sample_(index / node.shape.key_heads),
        key_head_(index % node.shape.key_heads),
        depth_(node.shape.depth),
        cache_(node.CacheOf<Stored>(frame, sample_, key_head_)) {}

  // By the next token the cache has left the processor's, and its runs are too short for the
  // hardware to fetch them ahead. So this starts each, and the products keep up the lead.
  OCTAVO_INLINE void StartFetching() const {
    const size_t keys = AlignUp(position_ + node_.shape.rows, ops::kKeyTile);
    const size_t bytes = std::min(keys * depth_ * sizeof(Stored), kCacheLead);
    Prefetch(cache_.keys, bytes);
    if constexpr (kInIntegers) {
      Prefetch(cache_.key_scales, std::min(keys * sizeof(float), kCacheLead));
      Prefetch(cache_.value_scales, std::min(keys * sizeof(float), kCacheLead));
    }
    Prefetch(cache_.values, bytes);
  }

  // What the first row reads and writes, which another core may hold.
  OCTAVO_INLINE void FetchRow() const {
    const ops::CachedAttention& shape = node_.shape;
    const size_t bytes = sizeof(float) * depth_;
    Prefetch(node_.Head(frame_, shape.keys, sample_, 0, key_head_), bytes);
    Prefetch(node_.Head(frame_, shape.values, sample_, 0, key_head_), bytes);
    Prefetch(node_.Head(frame_, shape.queries, sample_, 0, key_head_ * node_.group()),
             bytes * node_.group());
    Prefetch<true>(&cache_.Key(position_ - position_ % ops::kKeyTile, 0),
                   ops::kKeyTile * sizeof(Stored) * depth_);
    Prefetch<true>(&cache_.Value(position_, 0), bytes);
  }

  void Append(Range rows) const {
    float* key = scratch_ + layout_.queries;
    for (int32_t row = rows.first; row < rows.end; ++row) {
      const int32_t position = position_ + row;
      const float* value = node_.Head(frame_, node_.shape.values, sample_, row, key_head_);
      PrefetchRow(node_.shape.keys, row, key_head_);
      PrefetchRow(node_.shape.values, row, key_head_);
      Rotate(row, node_.Head(frame_, node_.shape.keys, sample_, row, key_head_), key);
      if constexpr (kInIntegers) {
        int16_t* key_codes = reinterpret_cast<int16_t*>(scratch_ + layout_.sums);
        int16_t* value_codes = reinterpret_cast<int16_t*>(scratch_ + layout_.totals);
        cache_.key_scales[position] = RoundHead(key, INT8_MAX, key_codes);
        cache_.value_scales[position] = RoundHead(value, INT8_MAX, value_codes);
        cache_.PutKey(position, key_codes);
        cache_.PutValue(position, value_codes);
      } else {
        cache_.PutKey(position, key);
        cache_.PutValue(position, value);
      }
    }
  }

  // Each step takes all the queries in turn, so that their reductions and divisions overlap.
  void Attend(int32_t first, int count) const {
    Query queries[kQueryTile<V>];
    const int32_t group = node_.group();
    for (int32_t i = 0, row = first / group, within = first % group; i < count; ++i) {
      const int32_t head = key_head_ * group + within;
      queries[i] = {position_ + row + 1, node_.Result(frame_, sample_, row, head), node_.scale};
      Rotate(row, node_.Head(frame_, node_.shape.queries, sample_, row, head), QueryRow(i));
      PrefetchRow(node_.shape.queries, row, head);
      Prefetch<true>(queries[i].result, sizeof(float) * depth_);
      within = within + 1 < group ? within + 1 : 0;
      row += within == 0 ? 1 : 0;
    }
    const int32_t end = queries[count - 1].keys;
    for (int i = 0; kInIntegers && i < count; ++i)
      queries[i].gain *= RoundHead(QueryRow(i), node_.query_limit(), QueryRow(i));
    MultiplyKeys(count, end);
    for (int i = 0; i < count; ++i) FindScores(queries[i], Scores(i));
    for (int i = 0; i < count; ++i) FindWeights(queries[i], Scores(i));
    if constexpr (kInIntegers) {
      for (int i = 0; i < count; ++i) RoundWeights(queries[i], Scores(i), end);
      MultiplyCodes(count, end);
    } else {
      MultiplyFloats(queries, count);
    }
    for (int i = 0; i < count; ++i) StoreResult(queries[i], Totals(i));
  }

 private:
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using Rounder = reference::SymmetricRounder;
  static constexpr bool kInIntegers = std::is_integral_v<Stored>;
  static constexpr int kLanes = V::kLanes;
  static constexpr int kPerWord = reference::HeadCache<Stored>::kPerWord;

  struct Query {
    int32_t keys;  // How many it sees.
    float* result;
    float gain;
    float peak = 0;   // Of its scores.
    float total = 0;  // Of its weights.
    float unit = 1;   // Of their codes.
  };

  float* QueryRow(int i) const { return scratch_ + layout_.queries + i * layout_.depth_step; }
  float* Scores(int i) const { return scratch_ + layout_.scores + i * layout_.score_step; }
  float* Totals(int i) const { return scratch_ + layout_.totals + i * layout_.depth_step; }
  static int32_t* Words(float* floats) { return reinterpret_cast<int32_t*>(floats); }

  template <bool kToWrite = false>
  static OCTAVO_INLINE void Prefetch(const void* start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(static_cast<const std::byte*>(start) + at, kToWrite ? 1 : 0);
  }

  // Rows lie too far apart for the processor to foresee those after this one.
  OCTAVO_INLINE void PrefetchRow(const ops::CachedAttention::Rows& rows, int32_t row,
                                 int32_t head) const {
    if (const int32_t later = row + kQueryTile<V>; later < node_.shape.rows)
      Prefetch(node_.Head(frame_, rows, sample_, later, head), sizeof(float) * depth_);
  }

  static OCTAVO_INLINE void StoreFloats(float* to, F32 values, int32_t count) {
    StoreUpTo<V>(reinterpret_cast<std::byte*>(to), (I32)values, 4 * count);
  }

  OCTAVO_INLINE void Rotate(int32_t row, const float* from, float* to) const {
    constexpr auto kOrder = std::make_index_sequence<kLanes>();
    const int32_t pairs = node_.shape.pairs;
    const float* cosines = node_.Turns(frame_, ops::kCosines, row);
    const float* sines = node_.Turns(frame_, ops::kSines, row);
    if (node_.interleaved) {
      const I32 signs = (LaneIndices<V>() & 1) == 0 ? I32{} + INT32_MIN : I32{};
      for (int32_t at = 0; at < pairs; at += kLanes / 2) {
        const I32 cosine = LoadUpTo<V>(cosines + at, pairs - at);
        const I32 sine = LoadUpTo<V>(sines + at, pairs - at);
        const F32 x = LoadUpTo<V, F32>(from + 2 * at, 2 * (pairs - at));
        StoreFloats(to + 2 * at,
                    x * (F32)Zip<V, 0>(cosine, cosine, kOrder) +
                        Exchange<V, 1>(x, kOrder) * (F32)(Zip<V, 0>(sine, sine, kOrder) ^ signs),
                    2 * (pairs - at));
      }
    } else {
      for (int32_t at = 0; at < pairs; at += kLanes) {
        const F32 cosine = LoadUpTo<V, F32>(cosines + at, pairs - at);
        const F32 sine = LoadUpTo<V, F32>(sines + at, pairs - at);
        const F32 first = LoadUpTo<V, F32>(from + at, pairs - at);
        const F32 second = LoadUpTo<V, F32>(from + pairs + at, pairs - at);
        StoreFloats(to + at, first * cosine - second * sine, pairs - at);
        StoreFloats(to + pairs + at, second * cosine + first * sine, pairs - at);
      }
    }
    for (int32_t at = 2 * pairs; at < depth_; at += kLanes)
      StoreFloats(to + at, LoadUpTo<V, F32>(from + at, depth_ - at), depth_ - at);
  }

  static OCTAVO_INLINE I32 RaisePeaks(I32 peaks, F32 values) {
    const I32 sizes = (I32)values & INT32_MAX;
    return sizes > peaks ? sizes : peaks;
  }

  // Writes int16 codes, which may take the floats' place, and then zeros up to `end`.
  static OCTAVO_INLINE void Round(const Rounder& rounder, const float* from, int32_t count,
                                  int32_t end, void* codes) {
    const F32 inverse = Broadcast<V>(rounder.is_finite ? rounder.inverse : 0);
    if (!rounder.is_finite) count = 0;
    for (int32_t at = 0; at < end; at += 2 * kLanes) {
      I32 halves[2];
      OCTAVO_UNROLL
      for (int j = 0; j < 2; ++j) {
        const F32 x = LoadUpTo<V, F32>(from + at + j * kLanes, count - at - j * kLanes);
        halves[j] = Unbiased<V>(V::MultiplyAdd(F32{} + ops::kRoundingBias, x, inverse));
      }
      Store<V>(static_cast<int16_t*>(codes) + at,
               V::OrderHalves(V::PackWords(halves[0], halves[1])));
    }
  }

  // Gives the scale.
  OCTAVO_INLINE float RoundHead(const float* from, int32_t limit, void* codes) const {
    const int32_t depth = depth_;
    I32 peaks = {};
    for (int32_t at = 0; at < depth; at += kLanes)
      peaks = RaisePeaks(peaks, LoadUpTo<V, F32>(from + at, depth - at));
    const Rounder rounder(V::Largest(peaks), limit);
    Round(rounder, from, depth, depth, codes);
    return rounder.scale;
  }

  // The last vector may take in keys that no query sees, and which may hold anything.
  void MultiplyKeys(int count, int32_t end) const {
    MultiplyCache<V>(CacheProduct<Stored>{
        Words(QueryRow(0)), layout_.depth_step, count, depth_ / kPerWord, cache_.keys,
        ops::kKeyTile * kPerWord, size_t{ops::kKeyTile} * depth_,
        static_cast<int32_t>(AlignUp(end, kLanes)), Words(Scores(0)), layout_.score_step});
    if constexpr (kInIntegers) {
      for (int i = 0; depth_ % 2 != 0 && i < count; ++i) {
        const auto last = Load<V, int16_t>(QueryRow(i) + depth_ / 2);
        for (int32_t j = 0; j < end; ++j) {
          const int32_t sum = Load<V, int32_t>(Scores(i) + j) + last * cache_.Key(j, depth_ - 1);
          std::memcpy(Scores(i) + j, &sum, sizeof(sum));
        }
      }
    }
  }

  OCTAVO_INLINE void FindScores(Query& query, float* row) const {
    const F32 gain = Broadcast<V>(query.gain);
    const F32 lowest = F32{} - INFINITY;
    const float* scales = cache_.key_scales;
    F32 peaks = lowest;
    for (int32_t at = 0, keys = query.keys; at < keys; at += kLanes) {
      F32 scores = Load<V, F32>(row + at) * gain;
      if constexpr (kInIntegers)
        scores =
            __builtin_convertvector(Load<V>(row + at), F32) * (Load<V, F32>(scales + at) * gain);
      if (at + kLanes > keys) scores = LaneIndices<V>() < keys - at ? scores : lowest;
      peaks = scores > peaks ? scores : peaks;
      Store<V>(row + at, (I32)scores);
    }
    query.peak = LargestOfLanes<V>(peaks);
  }

  static OCTAVO_INLINE void FindWeights(Query& query, float* row) {
    const F32 peak = Broadcast<V>(query.peak);
    int32_t at = 0;
    for (const int32_t keys = query.keys; at < keys; at += kLanes) {
      const F32 distances = Load<V, F32>(row + at) - peak;
      const auto weightless = distances < ops::kWeightlessScore;
      Store<V>(row + at,
               (I32)(weightless ? F32{} : Exponential<V>(weightless ? F32{} : distances)));
    }
    for (; at % float32_steps::kPartialSums != 0; at += kLanes) Store<V>(row + at, I32{});
    query.total = SumInSteps<V>(row, query.keys, [](F32 sum, F32 x) { return sum + x; });
  }

  OCTAVO_INLINE void RoundWeights(Query& query, float* row, int32_t end) const {
    const float* scales = cache_.value_scales;
    const int32_t keys = query.keys;
    I32 peaks = {};
    int32_t at = 0;
    for (; at < keys; at += kLanes) {
      F32 weights = Load<V, F32>(row + at) * Load<V, F32>(scales + at);
      if (at + kLanes > keys) weights = LaneIndices<V>() < keys - at ? weights : F32{};
      peaks = RaisePeaks(peaks, weights);
      Store<V>(row + at, (I32)weights);
    }
    const Rounder rounder(V::Largest(peaks), INT16_MAX);
    Round(rounder, row, at, end, row);
    query.unit = rounder.scale;
  }

  // Of some queries, from that one on, with a range of the values that starts at a word.
  CacheProduct<Stored> ValueProduct(int query, int count, Range keys, float* sums) const {
    return {Words(Scores(query)) + keys.first / kPerWord,
            layout_.score_step,
            count,
            static_cast<int32_t>(DivideUp(keys.end - keys.first, kPerWord)),
            &cache_.Value(keys.first, 0),
            size_t{kPerWord} * depth_,
            ops::kKeyTile * kPerWord,
            depth_,
            Words(sums),
            layout_.depth_step,
            keys.first > 0};
  }

  // A code of zero hides any value, so all the queries take the same keys.
  void MultiplyCodes(int count, int32_t end) const {
    float* sums = scratch_ + layout_.sums;
    const int32_t depth = depth_;
    for (int32_t first = 0; first < end; first += reference::kKeysPerSum) {
      MultiplyCache<V>(
          ValueProduct(0, count, {first, std::min(first + reference::kKeysPerSum, end)}, sums));
      for (int i = 0; i < count; ++i) {
        const float* own = sums + i * layout_.depth_step;
        float* totals = Totals(i);
        for (int32_t at = 0; at < depth; at += kLanes) {
          const F32 sum = __builtin_convertvector(Load<V>(own + at), F32);
          Store<V>(totals + at, (I32)(first == 0 ? sum : Load<V, F32>(totals + at) + sum));
        }
      }
    }
  }

  // A weight of zero would not hide an infinity, so each query drops out after its own last key.
  void MultiplyFloats(const Query* queries, int count) const {
    for (int32_t i = 0, done = 0; i < count; done = queries[i++].keys) {
      if (queries[i].keys > done)
        MultiplyCache<V>(ValueProduct(i, count - i, {done, queries[i].keys}, Totals(i)));
    }
  }

  OCTAVO_INLINE void StoreResult(const Query& query, const float* totals) const {
    const F32 factor = Broadcast<V>(query.unit / query.total);
    float* result = query.result;
    for (int32_t at = 0, depth = depth_; at < depth; at += kLanes) {
      const F32 x = Load<V, F32>(totals + at) * factor;
      const auto is_nan = ((I32)x & INT32_MAX) > std::bit_cast<int32_t>(INFINITY);
      StoreFloats(result + at, is_nan ? Broadcast<V>(NAN) : x, depth - at);
    }
  }

  const reference::CachedAttentionOperands& node_;
  const Frame& frame_;
  const CachedAttentionLayout<V> layout_;
  float* scratch_;
  int32_t position_;
  int32_t sample_;
  int32_t key_head_;
  int32_t depth_;
  const reference::HeadCache<Stored> cache_;
};

template <typename V, typename Stored>
struct CachedAttentionCall {
  using Head = CachedAttentionHead<V, Stored>;

  reference::CachedAttentionOperands node;
  int threads;

  int32_t heads() const { return node.shape.batch * node.shape.key_heads; }
  int32_t queries() const { return node.shape.rows * node.group(); }  // Of a key head.

  // A head's queries are one tile, so a task can append and attend without waiting for the others.
  void RunHeads(const Frame& frame, int32_t position, int task, int tasks) const {
    const Range own = ShareOf(heads(), task, tasks);
    for (int32_t index = own.first; index < own.end; ++index) {
      const Head head(node, frame, position, task, index);
      head.FetchRow();
      head.StartFetching();
      head.Append({0, node.shape.rows});
      head.Attend(0, queries());
    }
  }

  void AppendRows(const Frame& frame, int32_t position, int task, int tasks) const {
    for (int32_t index = 0; index < heads(); ++index)
      Head(node, frame, position, task, index).Append(ShareOf(node.shape.rows, task, tasks));
  }

  // Each task takes a run of rows, as it does in the layers on either side, so that few of them
  // move between cores. Later rows see more keys, so later runs are shorter.
  void AttendTiles(const Frame& frame, int32_t position, int task, int tasks) const {
    constexpr double kOverheadInKeys = 48;  // What a query costs beside its keys, on a Zen 5.
    const double low = position + kOverheadInKeys;
    const double high = low + node.shape.rows;
    const auto tiles = static_cast<int32_t>(DivideUp(queries(), kQueryTile<V>));
    for (int32_t index = 0; index < heads(); ++index) {
      // Heads round it in different ways, which evens out a few tiles.
      const auto first_tile = [&](int of_task) {
        const double row = std::sqrt(low * low + (high * high - low * low) * of_task / tasks) - low;
        const auto tile =
            static_cast<int32_t>(row / node.shape.rows * tiles + (index + 0.5) / heads());
        return of_task == 0 ? 0 : (of_task == tasks ? tiles : std::min(tile, tiles));
      };
      const Head head(node, frame, position, task, index);
      head.StartFetching();
      for (int32_t tile = first_tile(task), end = first_tile(task + 1); tile < end; ++tile) {
        const int32_t first = tile * kQueryTile<V>;
        head.Attend(first, std::min(queries() - first, kQueryTile<V>));
      }
    }
  }

  // The work grows with the text, so the number of tasks is chosen here.
  Status Run(const Frame& frame) const {
    int32_t position = 0;
    OCTAVO_TRY(node.ReadPosition(frame, position));
    const ops::CachedAttention& shape = node.shape;
    const int64_t vectors = int64_t{heads()} * DivideUp(shape.depth, V::kLanes);
    const int tasks = TaskCount(2 * vectors * queries() * (position + shape.rows), threads);
    if (queries() <= kQueryTile<V>) {
      const int busy = std::min<int>(tasks, heads());
      frame.ParallelFor(busy, [&](int task) { RunHeads(frame, position, task, busy); });
      return {};
    }
    const int writers = TaskCount(32 * vectors * (shape.rows - 1), threads);
    frame.ParallelFor(writers, [&](int task) { AppendRows(frame, position, task, writers); });
    frame.ParallelFor(tasks, [&](int task) { AttendTiles(frame, position, task, tasks); });
    return {};
  }
};

template <typename V>
bool PrepareCachedAttention(PrepareContext& context) {
  const reference::CachedAttentionOperands node(context.node());
  const CachedAttentionLayout<V> layout(node.shape.depth, node.shape.context);
  context.RequestScratch(sizeof(float) * layout.total * context.threads());
  return node.inputs[ops::kCacheScales].present()
             ? context.Bind(CachedAttentionCall<V, int8_t>{node, context.threads()})
             : context.Bind(CachedAttentionCall<V, float>{node, context.threads()});
}

}  // namespace octavo::simd
