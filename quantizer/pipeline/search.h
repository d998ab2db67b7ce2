// Recipe "auto": finds the cheapest mix of int8, int16 and float that passes verification.

#pragma once

#include "quantizer/pipeline/quantize.h"
#include "quantizer/verify/verify.h"

namespace octavo {

struct SearchResult {
  Recipe recipe;  // `base`, with rules for the nodes that were raised.
  QuantizeResult quantized;
  std::string account;  // A sentence on what it took, or why nothing passes.
};

// Ranks nodes by the error that each causes alone, and raises as few as it can to int16, and then
// to float. Trials are verified against `original` on `held_out`.
SearchResult SearchRecipe(const Graph& graph, const OwnedModel& original, const Recipe& base,
                          const QuantizeOptions& options, const Samples& held_out,
                          VerifyOptions verify);

}  // namespace octavo
