// Decides which channels of an integer graph must keep their values, and which must exist.
//
// The two differ because some tensors must have the same channels: those either side of a depthwise
// convolution or a pool, and all that a residual add joins. Such a group keeps a channel if any of
// its tensors needs it.

#pragma once

#include <vector>

#include "graph/passes/channel_ranges.h"

namespace octavo::passes {

// Each list has one entry for each channel of a tensor, counted as ChannelRanges does.
struct Channels {
  bool is_needed(size_t index) const { return needed[index % needed.size()]; }
  bool is_kept(size_t index) const { return kept[index % kept.size()]; }

  ChannelRanges ranges;
  // Its codes must stay as they are. If not, each layer that reads it for a needed channel has zero
  // weights for it, can take it into its bias, or gives one code whatever it reads.
  std::vector<bool> needed;
  std::vector<bool> kept;
  bool shrinks = false;  // If it does not, all channels are needed.
};

struct LiveChannels {
  const Channels& operator[](TensorId id) const { return tensors[Index(id)]; }

  std::vector<Channels> tensors;
  std::vector<bool> editable_layers;  // By node: an integer layer whose weights may be rewritten.
};

// A count of channels that is a multiple of `multiple` stays one.
LiveChannels FindLiveChannels(const Graph& graph, int32_t multiple);

}  // namespace octavo::passes
