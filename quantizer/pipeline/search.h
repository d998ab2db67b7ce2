// Recipe "auto": starts from int8, and widens what costs the outputs most until they are fit.

#pragma once

#include "formats/tflite/runtime.h"
#include "quantizer/pipeline/quantize.h"
#include "quantizer/search/evaluator.h"

namespace octavo {

// What the model will be saved as.
enum class Target : uint8_t { kOctavo, kHeader, kTflite, kOnnx };

struct SearchOptions {
  Target target = Target::kOctavo;
  bool allow_float = false;                      // With integer inputs and outputs too.
  TfliteRuntime runtime = TfliteRuntime::kLite;  // For Target::kTflite.
};

struct WidenedNode {
  std::string name;
  Precision precision;
  double error_share = 0;  // Of the error at the outputs, while nothing was widened.
};

// What keeps the search from some of its steps.
enum class SearchLimit : uint8_t { kNone, kPinned, kNoFloat, kIntegerIo, kTflite };

struct SearchSummary {
  std::vector<WidenedNode> widened = {};
  bool scaled_columns = false;
  double relative_cost = 1;  // An estimate of the time, over that with nothing widened.
  bool unfused = false;      // Recurrent nodes were expanded into their parts.
  SearchLimit limit = SearchLimit::kNone;
};

struct SearchResult {
  Recipe recipe;  // The base, with the keys and rules that make this very model.
  QuantizeResult quantized;
  SearchSummary summary = {};
  bool clears_limits = false;  // It is known to, on the evaluator's samples.
};

// The recipe that the search starts from: `base`, with the keys that `auto` changes.
Recipe FirstRecipe(const Graph& graph, Recipe base, const SearchOptions& search);

// If no mix satisfies the evaluator, it gives the cheapest of those that come nearest.
SearchResult SearchRecipe(const Graph& graph, Recipe recipe, const QuantizeOptions& options,
                          const SearchOptions& search, const Evaluator& evaluator);

// Where the search widened nothing, the samples that checked its trial have done their job. This
// fits a small model again to all of `options`' samples, and keeps that if it clears the limits
// too.
void RefitToAllSamples(const Graph& graph, QuantizeOptions options, const Evaluator& evaluator,
                       SearchResult& found);

}  // namespace octavo
