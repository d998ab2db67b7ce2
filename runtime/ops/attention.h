// Scaled dot-product attention, for all heads: softmax(scale * Q K' + bias + mask) V.
//
//   inputs   queries [batch, rows, heads * depth], keys [batch, count, heads * depth], and values
//            [batch, count, heads * width]. If the last two are omitted, each row of the first
//            holds its query, key and value, in that order. An optional mask and bias, each [batch
//            or 1, heads or 1, rows or 1, count]. The mask is bool, and true where a key is seen;
//            or float32, and added. It is never quantized.
//   output   [batch, rows, heads * width]
//
// Quantized operands, and float ones under "in_integers", use the steps of attention_arithmetic.h.
// Other float ones use float32_steps.h. So every form gives the same bits on every back end.

#pragma once

#include <array>
#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

extern const Family kAttentionFamily;
inline constexpr Operator kAttention{"attention", &kAttentionFamily, {OutputRange::kMeasured}};

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kScoreBias };

// What a query gets if a bool mask hides every key from it. That depends on the number which the
// source model masked with. A float mask speaks for itself, and any value but the first only says
// that the source had no guard against a row of minus infinity.
enum class EmptyRows : uint8_t {
  kZero,      // Minus infinity.
  kUniform,   // One so large that the scores vanish beside it. All keys count alike.
  kUnmasked,  // A milder one, which only lowers all scores alike.
};

// A float mask that is this far below its row's largest hides a key. The mildest in common use is
// BERT's -10000.
inline constexpr float kHidesScores = -9000;
// Beside a number this large, float32 keeps next to nothing of a score.
inline constexpr float kAbsorbsScores = -1e9F;
// In float, a score this far below its row's largest has no weight, rather than a subnormal one.
inline constexpr float kWeightlessScore = -70;

inline constexpr Attribute<int32_t> kHeads{"heads", AttributeRole::kRequired};
inline constexpr Attribute<float> kScoreScale{"scale", AttributeRole::kRequired};
inline constexpr Attribute<EmptyRows> kEmptyRows{"empty_rows", AttributeRole::kOptional};
// True rounds float operands to 16 bits as it runs, and multiplies those.
inline constexpr Attribute<bool> kInIntegers{"in_integers", AttributeRole::kOptional};

// The "multipliers" of a quantized node.
enum AttentionMultiplier : uint8_t {
  kScoreMultiplier,   // From a product of codes to a fixed-point score.
  kOutputMultiplier,  // From a value's codes to the output's.
  kBiasMultiplier,    // From the bias's codes to the same.
  kAttentionMultipliers,
};

// With more, the integer steps could overflow.
inline constexpr int32_t kMaxAttentionKeys = 1 << 18;
inline constexpr int32_t kMaxAttentionDepth = 1 << 13;

struct Attention {
  // Where the rows of one of the first three operands lie, in elements.
  struct Rows {
    AttentionInput input;
    int32_t first;
    int32_t pitch;
    int32_t count;
    int32_t length;  // Of one head.

    constexpr size_t Start(int32_t sample, int32_t head, int32_t row = 0) const {
      return first + (size_t{1} * sample * count + row) * pitch + size_t{1} * head * length;
    }
  };

  // The same for a mask or a bias. A step is 0 along an axis that is broadcast.
  struct Steps {
    int32_t batch = 0;
    int32_t head = 0;
    int32_t row = 0;

    constexpr size_t Start(int32_t sample, int32_t own_head, int32_t own_row) const {
      return size_t{1} * sample * batch + size_t{1} * own_head * head + size_t{1} * own_row * row;
    }
  };

  int32_t batch;
  int32_t heads;
  Rows queries;
  Rows keys;
  Rows values;
  Steps mask;
  Steps bias;

  constexpr size_t OutputStart(int32_t sample, int32_t head, int32_t row) const {
    return ((size_t{1} * sample * queries.count + row) * heads + head) * values.length;
  }
};

// For a node whose shapes have been inferred.
Attention ReadAttention(const NodeView& node);

}  // namespace octavo::ops
