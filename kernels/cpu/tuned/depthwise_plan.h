// A depthwise convolution, planned over bands of interleaved rows.
//
// One product then covers a column of the window, and neighbouring pixels share the interleaving.
// Where a band has room, the next output row shares it too, with its weights moved along:
//
//   band      [r0 r1 r2 r3]
//   weights   [w0 w1 w2  0]  for one row,  [ 0 w0 w1 w2]  for the next
//
// Many channels are staged a block at a time, to stay in cache. Few are staged as flat rows, so
// that vectors stay full: their weights repeat with the least common multiple of channels and
// block.

#pragma once

#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// It is used as a GemmPlan is.
class DepthwisePlan {
 public:
  static constexpr Form kForm = Form::kDepthwise;
  static constexpr Packed kPacked = Packed::kDepthwise;
  static constexpr int kVariants = 2;  // The second has no flat rows, and no pairs of rows.

  static bool Suits(const Microkernels& /*kernels*/, const Layer& layer) {
    return layer.is_depthwise();
  }
  static std::optional<DepthwisePlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                             const Arithmetic& arithmetic, int variant);
  uint64_t layout() const {
    return 4 * (2 * uint64_t{1} * period_ + (turned_ ? 1 : 0)) + group_rows_;
  }
  // Takes its tables from `context`. False if the variant does not suit the extents.
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const { return blocks_ * (ConstantBytes() + group_rows_ * WeightBytes()); }
  size_t scratch_bytes() const { return split_.tasks * task_scratch_; }
  void Pack(const LayerValues& values, std::byte* packed) const;
  void Run(const Frame& frame, const GemmPlan::Operands& operands) const;

 private:
  DepthwisePlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
      : kernels_(&kernels), layer_(layer), arithmetic_(arithmetic) {}

  int32_t block() const { return 4 * kernels_->lanes; }
  int32_t words() const { return column_words_ * layer_.shape.window.columns.taps; }
  size_t ConstantBytes() const { return size_t{4} * block() * ConstantCount(arithmetic_.epilogue); }
  size_t WeightBytes() const { return size_t{4} * block() * words(); }
  int32_t BandsFor(int32_t groups) const {
    return (groups - 1) * group_bands_ + (column_words_ - 1) * word_bands_ + 1;
  }

  bool ChooseColumns(bool may_flow);
  bool ChooseRows(bool may_pair);
  bool ChooseStrips(int threads);
  void RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row,
                std::byte* scratch) const;

  const Microkernels* kernels_;
  Layer layer_;
  Arithmetic arithmetic_;
  Banding banding_;

  bool turned_ = false;      // Rows and columns have changed places.
  bool sliced_ = false;      // A staged pixel is one block of channels, and not all of them.
  int32_t pixel_words_ = 0;  // In a band.
  int32_t period_ = 0;       // The output elements after which the weights repeat.
  int32_t blocks_ = 0;       // In a period.

  int32_t group_rows_ = 1;    // The output rows that read the same bands.
  int32_t column_words_ = 0;  // In one column of the window.
  int32_t group_bands_ = 1;   // From one group's first band to the next one's.
  int32_t word_bands_ = 1;    // From one word of a column to the next.

  int32_t strip_rows_ = 0;
  WorkSplit split_;
  size_t task_scratch_ = 0;
  const int32_t* word_offsets_ = nullptr;
  const std::array<int32_t, 4>* vector_offsets_ = nullptr;  // By block.
};

}  // namespace octavo::tuned
