// The microkernel of tuned/row_groups.h. Each block of a row stays in registers through all steps
// up to one that needs the whole row: the layer norm's moments, or the quantize's range.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename V>
class RowGroupKernel {
 public:
  static void Run(const RowGroupTask& task) {
    RowGroupKernel kernel(task);
    for (int32_t row = task.rows.first; row < task.rows.end; ++row)
      kernel.RunRow(row, task.columns);
  }

 private:
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U32 = typename V::U32;

  // Four whole vectors, or else one of `count` lanes.
  template <int kVectors>
  struct Block {
    template <typename T = F32>
    OCTAVO_INLINE T Read(const void* row, int j) const {
      const auto* from = static_cast<const float*>(row) + at + j * V::kLanes;
      return kVectors > 1 ? Load<V, T>(from) : LoadUpTo<V, T>(from, count);
    }
    OCTAVO_INLINE void Write(float* row) const {
      if (row == nullptr) return;
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        StoreUpTo<V>(reinterpret_cast<std::byte*>(row + at + j * V::kLanes), (I32)x[j],
                     kVectors > 1 ? V::kBytes : 4 * count);
      }
    }
    OCTAVO_INLINE void Clamp(ops::RealRange range) {
      OCTAVO_UNROLL
      for (F32& value : x)
        value = V::ClampFloats(value, Broadcast<V>(range.min), Broadcast<V>(range.max));
    }

    int32_t at;
    int32_t count;
    F32 x[kVectors];
  };

  // Where the present row is in each tensor; null in one that the group lacks.
  struct Row {
    const float* source;
    const int32_t* sums;
    const float* addend;
    const float* gate;
    float* activated;
    float* normalized;
    float* scaled;
    F32 scale;
    U32 zero_point;
    I32 highest = {};  // As in ops::Extremes.
    U32 lowest = U32{} + 0x80000000;
  };

  explicit RowGroupKernel(const RowGroupTask& task)
      : group_(task.group),
        frame_(task.frame),
        layer_(task.layer),
        buffer_(task.row),
        norm_gains_(frame_.Read<float>(group_.norm_gains)),
        norm_offsets_(frame_.Read<float>(group_.norm_offsets)),
        gains_(frame_.Read<float>(group_.gains)),
        shifts_(frame_.Read<float>(group_.shifts)),
        codes_(group_.codes.present() ? frame_.Write<std::byte>(group_.codes) : nullptr),
        clamps_sums_(IsBounded(layer_.clamp)),
        clamps_addition_(IsBounded(group_.addend_clamp)) {}

  static bool IsBounded(ops::RealRange range) {
    return range.min != -INFINITY || range.max != INFINITY;
  }

  template <int kVectors>
  OCTAVO_INLINE void Start(Row& row, Block<kVectors> block) const {
    if (row.sums == nullptr) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) block.x[j] = block.Read(row.source, j);
    } else {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        U32 sums = block.template Read<U32>(row.sums, j);
        if (layer_.weight_sums != nullptr)
          sums -= row.zero_point * block.template Read<U32>(layer_.weight_sums, j);
        const F32 bias = layer_.biases != nullptr ? block.Read(layer_.biases, j) : F32{};
        block.x[j] = V::MultiplyAdd(bias, __builtin_convertvector((I32)sums, F32),
                                    row.scale * block.Read(layer_.weight_scales, j));
      }
      if (clamps_sums_) block.Clamp(layer_.clamp);
    }
    if (row.addend != nullptr) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) block.x[j] += block.Read(row.addend, j);
      if (clamps_addition_) block.Clamp(group_.addend_clamp);
    }
    ApplyInSteps<V>(group_.activation, block.x);
    if (row.gate != nullptr) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) block.x[j] *= block.Read(row.gate, j);
    }
    block.Write(row.activated);
    norm_gains_ == nullptr ? Finish(row, block) : block.Write(buffer_);
  }

  template <int kVectors>
  OCTAVO_INLINE void Normalize(Row& row, Block<kVectors> block, float mean, float inverse) const {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      block.x[j] =
          V::MultiplyAdd(block.Read(norm_offsets_, j), (block.Read(buffer_, j) - mean) * inverse,
                         block.Read(norm_gains_, j));
    }
    block.Write(row.normalized);
    Finish(row, block);
  }

  template <int kVectors>
  OCTAVO_INLINE void Finish(Row& row, Block<kVectors>& block) const {
    if (gains_ != nullptr) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) block.x[j] *= block.Read(gains_, j);
    }
    if (shifts_ != nullptr) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) block.x[j] += block.Read(shifts_, j);
    }
    block.Write(row.scaled);
    if (codes_ == nullptr) return;
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const I32 bits =
          kVectors > 1 ? (I32)block.x[j] : (I32)block.x[j] & (LaneIndices<V>() < block.count);
      row.highest = bits > row.highest ? bits : row.highest;
      row.lowest = (U32)bits > row.lowest ? (U32)bits : row.lowest;
      Store<V>(buffer_ + block.at + j * V::kLanes, bits);
    }
  }

  OCTAVO_INLINE void NormalizeRow(Row& row) const {
    const int32_t length = group_.length;
    const std::span padding(buffer_ + length,
                            buffer_ + AlignUp(length, float32_steps::kPartialSums));
    const float share = 1 / static_cast<float>(length);
    std::ranges::fill(padding, 0);
    const float mean =
        group_.rms ? 0
                   : share * SumInSteps<V>(buffer_, length, [](F32 sum, F32 x) { return sum + x; });
    std::ranges::fill(padding, mean);
    const float variance = share * SumInSteps<V>(buffer_, length, [mean](F32 sum, F32 x) {
                             return V::MultiplyAdd(sum, x - mean, x - mean);
                           });
    const float inverse = 1 / std::sqrt(variance + group_.epsilon);
    int32_t at = 0;
    for (; at + kBlock <= length; at += kBlock)
      Normalize(row, Block<4>{at, kBlock, {}}, mean, inverse);
    for (; at < length; at += V::kLanes)
      Normalize(row, Block<1>{at, length - at, {}}, mean, inverse);
  }

  OCTAVO_INLINE void Quantize(const Row& row, size_t index) const {
    const ops::RowQuantizer quantizer(
        {LargestOfLanes<V>(row.highest), LargestOfLanes<V>(row.lowest)});
    group_.layout.ScalesOf(codes_)[index] = quantizer.row;
    const int32_t length = group_.length;
    std::byte* codes = codes_ + index * length;
    if (!quantizer.is_finite) return (void)std::fill_n(codes, length, std::byte{0});
    const F32 inverse = Broadcast<V>(quantizer.inverse);
    const F32 zero = Broadcast<V>(quantizer.biased_zero);
    const float* values = buffer_;
    for (int32_t at = 0; at < length; at += kBlock) {
      I32 words[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j)
        words[j] =
            Unbiased<V>(V::MultiplyAdd(zero, Load<V, F32>(values + at + j * V::kLanes), inverse));
      StoreUpTo<V>(codes + at,
                   V::OrderBytes(V::PackHalves(V::PackWords(words[0], words[1]),
                                               V::PackWords(words[2], words[3]))),
                   length - at);
    }
  }

  OCTAVO_INLINE float* RowOf(const Operand& operand, size_t index) const {
    return operand.present() ? frame_.Write<float>(operand) + index * group_.length : nullptr;
  }

  OCTAVO_INLINE void RunRow(int32_t index, Range columns) const {
    const int32_t length = group_.length;
    const size_t first = size_t{1} * index * length;
    const size_t first_sum = size_t{1} * (index - layer_.first_row) * length;
    float* between = layer_.between != nullptr ? layer_.between + first_sum : nullptr;
    Row row{};
    row.activated = RowOf(group_.activated, index);
    if (layer_.sums == nullptr) {
      row.source = between != nullptr ? between : frame_.Read<float>(group_.source) + first;
    } else {
      const ops::RowScale own = layer_.row_scales[index / layer_.rows_per_scale];
      row.sums = layer_.sums + first_sum;
      if (between != nullptr) row.activated = between;
      row.scale = Broadcast<V>(own.scale);
      row.zero_point = (U32)(I32{} + (own.zero_code() + layer_.zero_shift));
    }
    if (group_.addend.present())
      row.addend =
          frame_.Read<float>(group_.addend) + size_t{1} * (index % group_.addend_rows) * length;
    if (group_.gate.present()) row.gate = frame_.Read<float>(group_.gate) + first;
    row.normalized = RowOf(group_.normalized, index);
    row.scaled = RowOf(group_.scaled, index);
    int32_t at = columns.first;
    for (; at + kBlock <= columns.end; at += kBlock) Start(row, Block<4>{at, kBlock, {}});
    for (; at < columns.end; at += V::kLanes) Start(row, Block<1>{at, columns.end - at, {}});
    if (norm_gains_ != nullptr) NormalizeRow(row);
    if (codes_ != nullptr) Quantize(row, index);
  }

  static constexpr int32_t kBlock = 4 * V::kLanes;

  // Copies, which no store can alias.
  const RowGroup group_;
  const Frame frame_;
  const RowSums layer_;
  float* buffer_;
  const float* norm_gains_;
  const float* norm_offsets_;
  const float* gains_;
  const float* shifts_;
  std::byte* codes_;
  bool clamps_sums_;
  bool clamps_addition_;
};

}  // namespace octavo::simd
