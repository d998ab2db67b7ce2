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
  int32_t first_row = 0;          // Where `sums` starts.
};

// Some rows of a group, for Microkernels::row_group.
struct RowGroupTask {
  const RowGroup& group;
  const Frame& frame;
  const RowSums& layer;
  int32_t first;
  int32_t end;
  float* row;  // Has room for a whole number of kRowPadding.
};
inline constexpr int32_t kRowPadding = 64;

// For a group that starts with any node but a layer.
bool PrepareRowGroup(PrepareContext& context, const Microkernels& kernels);

// For a layer whose input has a scale for each row, with its group.
bool BindRowScaledLayer(PrepareContext& context, const Microkernels& kernels, Layer layer);

}  // namespace octavo::tuned
