// Recognizes the body of a loop as one step of an LSTM or a GRU, by what it computes. The order of
// operands, and how the gates' products are joined and split, do not matter.

#pragma once

#include <map>
#include <optional>

#include "graph/recurrent/build.h"

namespace octavo {

// What one of the loop's values is after a turn.
enum class LoopResult : uint8_t {
  kCounter,  // One more than before.
  kUnchanged,
  kSequence,  // What it was, with the turn's own row replaced by the hidden value.
  kHidden,
  kCell,  // Also a GRU's state.
};

struct LoopStep {
  bool gru = false;
  bool reset_after = false;
  // Which of the loop's values these are. The sequence is time-major.
  size_t sequence = 0;
  size_t hidden = 0;
  size_t cell = 0;
  std::map<int, std::pair<Shape, Floats>> parameters;  // By ops::RecurrentInput.
  std::vector<LoopResult> results;

  bool operator==(const LoopStep&) const = default;
};

// The graph's inputs and outputs are the loop's values before and after turn `turn`. Counters are
// constants.
std::optional<LoopStep> MatchLoopStep(Graph& graph, int32_t turn);

}  // namespace octavo
