// The calls that combine many elements in each result.

#pragma once

#include <cstdint>

#include "kernels/cpu/small/elementwise.h"
#include "runtime/ops/window.h"

namespace octavo::small {

// Average and max pooling. It goes through its pixels in order, as the calls of layer.h do.
struct PoolCall : Mapping {
  static bool Describe(const NodeView& node, PoolCall& call);
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  ops::Window window;
  int32_t batch;
  int32_t input_channels;
  bool average;
};

// Mean and sum over neighbouring axes, of an input that is [outer, extent, inner].
struct MeanCall : Mapping {
  static bool Describe(const NodeView& node, MeanCall& call);
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  int32_t extent;
  int32_t inner;
  int32_t input_zero_point;
  int32_t headroom;
  Multiplier multiplier;
};

struct SoftmaxCall : Mapping {
  static bool Describe(const NodeView& node, SoftmaxCall& call);
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  Constant<std::byte> table;  // The exponentials, or for int16 the two curves.
  Multiplier step;
  int32_t length;
};

}  // namespace octavo::small
