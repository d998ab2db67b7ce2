// What the user should hear about a quantization. The stages only decide; this looks over their
// results once they are done.

#pragma once

#include "quantizer/prepare/prepare.h"
#include "quantizer/rewrite/rewrite.h"

namespace octavo {

// A node of the result that still computes in float.
struct FloatNode {
  std::string name;
  std::string op;
  std::string reason;  // "it is on the ignore list"
};

struct Findings {
  std::vector<FloatNode> float_nodes;
  std::vector<std::string> warnings;
  bool recipe_applied = true;  // False if all that it could have quantized was integer already.
};

struct StageResults {
  const Graph& source;
  const Recipe& recipe;
  const std::vector<ForcedExpansion>& expansions;
  const Calibrated& calibrated;
  const Plan& plan;
  const Rewritten& rewritten;
  bool saved_statistics;
};

Findings Review(const StageResults& stages);

}  // namespace octavo
