// Stage 3: decides what each node computes in, and the format of each tensor that it reads or
// writes.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/ir/format.h"
#include "quantizer/calibration/stage.h"
#include "quantizer/plan/ranges.h"
#include "quantizer/plan/recurrent.h"
#include "runtime/ops/recurrent.h"

namespace octavo {

struct NodePlan {
  NodeSettings settings;
  bool quantized = false;
  bool float_sums = false;  // A layer takes its sums straight to float, and not to `output`.
  // It needs no range, and writes float: a layer whose input has a scale for each row, attention
  // that rounds its own operands or cache, or a look-up in a table with a scale for each row.
  bool self_scaled = false;
  bool float32_steps = false;  // It is strict, and lies between such nodes.
  bool strict = false;         // It is float, and must give the same bits on every back end.
  std::string why_float = {};  // Empty for a node that has no float data either way.
  // By operand. Empty for one that stays as it is, and for a layer's constant weights and bias. A
  // float node reads the real values of such codes.
  std::vector<std::optional<Format>> inputs = {};
  std::optional<Format> output = {};  // Of every float output.

  // Of a node that writes float for want of other ranges, to a tensor that has a given or trained
  // one.
  std::optional<Format> rounded_output = {};

  std::optional<int> stored_rows =
      {};  // An operand of such a node that is stored as an int8 table.

  std::optional<RecurrentPlan> recurrent = {};

  const Format& OutputFormat(size_t index) const {
    return recurrent && index == ops::kLastCell ? recurrent->cell : *output;
  }
};

// Whether all kernels, and other runtimes, give the operator's float results the same bits.
bool IsExactInFloat(const Operator& op);

bool CanGiveFloatSums(const Graph& graph, const Node& node, const NodePlan& plan);

struct Plan {
  std::vector<NodePlan> nodes;
  std::map<TensorId, Format> states;
  std::map<TensorId, Format> io;  // The inputs and outputs that become quantized.
};

// An Error if a range is needed that nothing gives.
Plan MakePlan(const Calibrated& calibrated, const ResolvedRecipe& recipe);

}  // namespace octavo
