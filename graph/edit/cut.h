// Cutting out the part of a model between named tensors. Each format describes its wiring before it
// translates anything, so the rest of the model may hold whatever it likes.

#pragma once

#include <string>
#include <vector>

#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"

namespace octavo {

// Tensors are indices into `tensors`, and any other number stands for an omitted operand.
struct Wiring {
  struct Step {
    std::string name;
    Ints reads;
    Ints writes;  // With any state that it updates.
  };

  std::vector<std::string> tensors;
  std::vector<Step> steps;
  Ints inputs;
  Ints outputs;
};

struct Part {
  std::vector<size_t> steps;  // In the model's order.
  Ints inputs;                // The named ones, and then the model's own that are still read.
  Ints outputs;
  bool same_inputs = true;  // As the whole model has.
  bool same_outputs = true;
};

Part FindPart(const Wiring& wiring, const Cut& cut);

// Removes the notes that are about inputs or outputs which the part does not have.
void DropStaleMetadata(Graph& graph, const Part& part);

// After import. Removes the inputs that were not named, and that only shape arithmetic had read.
void DropIdleInputs(Graph& graph, const Cut& cut);

// Cuts a model that is a graph already.
void CutGraph(Graph& graph, const Cut& cut);

}  // namespace octavo
