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

// How an operator works on ranges that are found at run time.
enum class DynamicForm : uint8_t {
  kNone,
  kClamp,       // It becomes a rescale.
  kSoftmax,     // It has a twin that takes the range.
  kArithmetic,  // Likewise, and gives 32-bit results.
  kProduct,     // It takes the ranges as operands, and gives 32-bit sums.
  kOnCodes,     // The scale does not matter to it, so long as all its operands have the same.
};

DynamicForm DynamicFormOf(const Node& node);

struct NodePlan {
  NodeSettings settings;
  bool quantized = false;
  bool float_sums = false;     // A layer takes its sums straight to float, and not to `output`.
  bool strict = false;         // It is float, and must give the same bits on every back end.
  std::string why_float = {};  // Empty for a node that has no float data either way.
  // By operand. Empty for one that stays as it is, and for a layer's constant weights and bias.
  std::vector<std::optional<Format>> inputs = {};
  std::optional<Format> output = {};  // Of every float output.

  std::optional<RecurrentPlan> recurrent = {};

  const Format& OutputFormat(size_t index) const {
    return recurrent && index == ops::kLastCell ? recurrent->cell : *output;
  }
  bool dynamic() const;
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
