// The inputs of a decoder's source that its cache makes needless. Data and programs that were
// written for the source may still give them, if they say nothing new.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

class Model;

struct DroppedInput {
  // The values are those that the model's metadata has.
  enum class Kind : char { kMask = 'm', kPositions = 'p', kPast = 'k' };

  std::string name;
  Kind kind;
  size_t index = 0;  // Among the source's inputs.
};

void RecordDroppedInputs(Graph& graph, std::span<const DroppedInput> inputs);
std::vector<DroppedInput> DroppedInputsOf(const Model& model);

// An Error unless a mask is all ones, a past is empty, and each row of positions counts up in steps
// of 1 from `first`. `row` is the extent of the last axis. A negative `first` allows any start.
void CheckDroppedInput(const DroppedInput& input, std::span<const double> values, size_t row,
                       int64_t first);

}  // namespace octavo
