// Kernels for the groups of runtime/groups/row_group.h. A layer's strategy leaves raw sums, and one
// pass over each row of those does all that follows, while the row is in L1.

#pragma once

#include "kernels/cpu/tuned/in_place.h"
#include "kernels/cpu/tuned/layer.h"
#include "runtime/groups/row_group.h"

namespace octavo::tuned {

// The start of a group that has a layer. The last three have an entry for each channel.
struct RowSums {
  const int32_t* sums = nullptr;
  const ops::RowScale* row_scales = nullptr;
  int32_t rows_per_scale = 1;
  ops::RealRange clamp = {};
  const int32_t* weight_sums = nullptr;  // Null if the sums allow for the zero points already.
  const float* weight_scales = nullptr;
  const float* biases = nullptr;  // May be null.
  int32_t zero_shift = 0;         // What the sums have added to each value of the data.
  int32_t first_row = 0;          // Where `sums` and `between` start.
  // For a group that is run in two halves: the first one's `activated`, and the second's `source`.
  float* between = nullptr;
};

// Some rows of a group, for Microkernels::row_group.
struct RowGroupTask {
  const RowGroup& group;
  const Frame& frame;
  const RowSums& layer;
  Range rows;
  Range columns;  // All of them, unless the group ends with `activated`.
  float* row;     // Has room for a whole number of kRowPadding.
};
inline constexpr int32_t kRowPadding = 64;

// Shares a group's rows among threads. Its scratch is at the start of the frame's.
class RowPass {
 public:
  static int TasksFor(const RowGroup& group, int threads);

  RowPass(const Microkernels& kernels, const RowGroup& group, int tasks)
      : kernels_(&kernels),
        group_(group),
        tasks_(tasks),
        row_floats_(AlignUp(group.length, kRowPadding)) {}

  const RowGroup& group() const { return group_; }
  size_t scratch_bytes() const { return sizeof(float) * row_floats_ * tasks_; }

  void Run(const Frame& frame, const RowSums& layer = {}) const {
    Share(frame, layer, {0, group_.rows});
  }
  void Share(const Frame& frame, const RowSums& layer, Range rows) const;
  void RunTask(const Frame& frame, const RowSums& layer, Range rows, Range columns,
               int task) const {
    kernels_->row_group({group_, frame, layer, rows, columns,
                         reinterpret_cast<float*>(frame.scratch) + task * row_floats_});
  }

 private:
  const Microkernels* kernels_;
  RowGroup group_;
  int tasks_;
  size_t row_floats_;
};

// For a group that starts with any node but a layer.
bool PrepareRowGroup(PrepareContext& context, const Microkernels& kernels);

// For a layer whose input has a scale for each row, with its group.
bool BindRowScaledLayer(PrepareContext& context, const Microkernels& kernels, Layer layer);

}  // namespace octavo::tuned
