// Gives a causal language model a cache, so that it takes a text in pieces.
//
// No exporter's spelling is matched. Masks, position tables and what happens to the heads are run
// and compared with what `cached_attention` does, and every other node must keep tokens apart.

#pragma once

#include "graph/ir/graph.h"

namespace octavo {

// The length to import at. A model whose positions or causal mask end sooner is no decoder.
inline constexpr int32_t kShortestDecoder = 16;

struct DecoderOptions {
  int32_t context;          // It is lowered to what the positions and masks allow.
  bool any_output = false;  // Otherwise that must have a score for each row of the tokens' table.
};

// The graph has one input [batch, length] and one output, and the length is its only open axis. It
// is also simplified. An Error says why it is no decoder, and leaves the graph of no use.
void MakeDecoder(Graph& graph, const DecoderOptions& options);

}  // namespace octavo
