// The operands of an attention node, and the scalar work on them that all its kernels share.

#pragma once

#include "runtime/backend.h"
#include "runtime/ops/attention_arithmetic.h"

namespace octavo::reference {

struct AttentionOperands {
  explicit AttentionOperands(const NodeView& node);

  template <typename T>
  const T* Row(const Frame& frame, const ops::Attention::Rows& rows, int32_t sample, int32_t head,
               int32_t row = 0) const {
    return frame.Read<T>(inputs[rows.input]) + rows.Start(sample, head, row);
  }
  // These two are null if the node lacks the operand.
  template <typename T>
  const T* BiasRow(const Frame& frame, int32_t sample, int32_t head, int32_t row) const {
    const T* bias = frame.Read<T>(inputs[ops::kScoreBias]);
    return bias == nullptr ? nullptr : bias + shape.bias.Start(sample, head, row);
  }
  const float* FloatMaskRow(const Frame& frame, int32_t sample, int32_t head, int32_t row) const {
    if (!has_float_mask) return nullptr;
    return frame.Read<float>(inputs[ops::kMask]) + shape.mask.Start(sample, head, row);
  }

  // Writes the offset of each key, which without a mask is 0.
  ops::attention::MaskedRow ReadMask(const Frame& frame, int32_t sample, int32_t head, int32_t row,
                                     int32_t* offsets) const;

  // The same for all rows together: a key is hidden if none sees it. Where they have one mask, this
  // is that. `spare` has room for the offsets too.
  ops::attention::MaskedRow ReadMaskOfAll(const Frame& frame, int32_t sample, int32_t head,
                                          int32_t* offsets, int32_t* spare) const;

  // For queries, keys or values of type T, whose largest magnitude is `peak`: a float's bits, or a
  // code less its zero point.
  template <typename T>
  auto RounderFor(ops::AttentionInput role, int32_t peak) const {
    return ops::attention::RounderFor<T>(role, peak, bits, scale,
                                         multipliers[ops::kScoreMultiplier]);
  }

  int32_t BiasOffset(int32_t code) const {
    return ops::attention::ToOffset(code - zero_points[ops::kScoreBias],
                                    multipliers[ops::kBiasMultiplier]);
  }

  ops::Attention shape;
  ops::attention::ProductBits bits;
  std::array<Operand, 5> inputs;
  std::array<int32_t, 5> zero_points = {};
  Operand output;
  bool has_float_mask;
  ops::EmptyRows empty_rows;
  float scale;
  std::array<Multiplier, ops::kAttentionMultipliers> multipliers = {};
  OutputCodes codes;
};

}  // namespace octavo::reference
