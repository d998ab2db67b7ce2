// Float LSTMs and GRUs of every variant, with seeded weights.

#pragma once

#include "graph/ir/graph.h"

namespace octavo::testing {

// The first sixteen are the LSTMs, by these bits. The last two are the GRUs.
inline constexpr int kCoupled = 1;
inline constexpr int kPeephole = 2;
inline constexpr int kProjected = 4;
inline constexpr int kNormalized = 8;
inline constexpr int kGru = 16;
inline constexpr int kVariants = 18;

enum class State : uint8_t { kNone, kInside, kLinked };

Graph Recurrent(int variant, int32_t steps, int32_t batch, int32_t cells,
                State state = State::kNone);

}  // namespace octavo::testing
