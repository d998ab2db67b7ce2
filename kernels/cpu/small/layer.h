// The calls for convolution, depthwise convolution and fully connected.
//
// Those with a window finish their output pixels in order, at most kPixelsAtOnce together, and
// never read the input of a finished one again. A plan relies on that to let an output overlap its
// input.

#pragma once

#include <cstdint>

#include "kernels/cpu/small/product.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo::small {

inline constexpr int32_t kPixelsAtOnce = 4;

// A product, and how its sums become a node's results.
struct Layer {
  static bool Describe(const NodeView& node, Layer& layer);

  bool is_int8() const {
    return input_type == DataType::kInt8 && output_type == DataType::kInt8 && !product.nibbles;
  }

  // Writes `count` channels from `first` on, of the pixels whose results start at element `start`.
  // Their sums are as Windows gives them.
  template <bool kMixed, typename Wide>
  OCTAVO_INLINE void Store(const CallMemory& memory, const Wide* sums, int32_t first, int32_t count,
                           int32_t start, int32_t pixels = 1) const {
    if constexpr (sizeof(Wide) == sizeof(int32_t)) {
      if (!kMixed || output_type == DataType::kInt8) {
        int8_t* to = memory.Write<int8_t>(output) + start + first;
        int32_t done = 0;
#ifdef OCTAVO_CORTEX_DSP
        done = StoreUsual(memory, sums, first, count, to, pixels);
#endif
        if (done < count)
          StoreEach(memory, sums + done, first + done, count - done, to + done, pixels);
        return;
      }
    }
    for (; pixels > 0; --pixels, sums += kChunk, start += channels) {
      for (int32_t i = 0; i < count; ++i) StoreAny(memory, sums[i], first + i, start + first + i);
    }
  }
  // Narrows the range of all the results, once they are stored.
  template <bool kMixed>
  OCTAVO_INLINE void Finish(const CallMemory& memory, int32_t count) const {
    if (!kMixed || output_type == DataType::kInt8)
      limits.Apply(memory.Write<int8_t>(output), count);
  }

  Product product;
  Source input;
  TensorId output;
  int32_t channels;
  CodeLimits limits;
  DataType input_type;
  DataType output_type;
  ops::RealRange clamp;  // These two are for float results.
  float input_scale;
  int32_t input_zero_point;

 private:
  // Gives how many of the channels it could take.
  int32_t StoreUsual(const CallMemory& memory, const int32_t* sums, int32_t first, int32_t count,
                     int8_t* to, int32_t pixels) const;
  void StoreEach(const CallMemory& memory, const int32_t* sums, int32_t first, int32_t count,
                 int8_t* to, int32_t pixels) const;
  void StoreAny(const CallMemory& memory, int64_t sum, int32_t channel, int32_t index) const;
};

// A layer with a window. The _MEMORY_BYTES of released headers allow 136 bytes for each.
struct WindowLayer {
  static bool Describe(const NodeView& node, WindowLayer& call);
  bool is_int8() const { return layer.is_int8(); }

  Layer layer;
  ops::Window window;
  int32_t batch;
  int32_t input_channels;
};

// Also for fully connected with several rows.
struct ConvolutionCall : WindowLayer {
  static bool Describe(const NodeView& node, ConvolutionCall& call);
  // Whether each window is one pixel inside the image.
  bool IsPointwise() const;
  uint64_t scratch_bytes() const {
    return WindowBytes(layer.product.depth) + layer.product.unpacked_bytes();
  }
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;
};

struct DepthwiseCall : WindowLayer {
  static bool Describe(const NodeView& node, DepthwiseCall& call);
  uint64_t scratch_bytes() const;
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;
};

// Fully connected with one row. Each weight is used once, so gathering the data would gain nothing.
struct DenseCall {
  static bool Describe(const NodeView& node, DenseCall& call);
  bool is_int8() const { return layer.is_int8(); }
  uint64_t scratch_bytes() const { return layer.product.unpacked_bytes(); }
  void RunInt8(const CallMemory& memory) const;
  void Run(const CallMemory& memory) const;

  Layer layer;
};

}  // namespace octavo::small
