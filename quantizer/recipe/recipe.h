// A recipe: what the user wants from quantization. docs/recipes.md describes its TOML form.
//
// To add a key, add a member here and a line to a table in keys.cc.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ir/range.h"

namespace octavo {

enum class Precision : uint8_t { kFloat, kInt8, kInt16 };
enum class IoType : uint8_t { kFloat, kInt8, kUInt8, kInt16 };

enum class Estimator : uint8_t { kLeastSquares, kMinMax, kPercentile, kEntropy };

constexpr int BitsOf(Precision precision) {
  return precision == Precision::kFloat ? 32 : (precision == Precision::kInt16 ? 16 : 8);
}

// As a recipe spells it.
constexpr const char* Name(Precision precision) {
  return precision == Precision::kFloat ? "float"
                                        : (precision == Precision::kInt16 ? "int16" : "int8");
}

inline constexpr int kFloatWeightBits = 32;
inline constexpr double kDefaultMinTaskSqnr = 20;
// Perplexity grows by about as much, so these allow 2% and 16%.
inline constexpr double kDefaultMaxKlDivergence = 0.02;
inline constexpr double kDefaultMaxKlDivergenceAt4Bits = 0.15;

// The keys that a rule may set for the nodes that it matches.
struct NodeSettings {
  Precision activations = Precision::kInt8;
  int weight_bits = 8;
  bool per_channel = true;
  // Of the weights of a row-scaled layer or a table, or 0 for none. Only a decoder's has a default.
  std::optional<int> block_size = {};
  bool symmetric = false;      // Of int8 activations. Weights and int16 always are.
  bool dynamic = false;        // A range that nothing else gives is found at run time.
  bool row_scales = false;     // An int8 layer finds its input's scales at run time in any case.
  std::optional<Range> range;  // Of the node's results, in place of a calibrated one.
  Estimator estimator = Estimator::kLeastSquares;
  double percentile = 99.99;
  double headroom = 2;  // What an int16 range is multiplied by.
  bool equalize = true;
  bool column_scales = false;  // Each column of a float input gets its own scale and offset.
  bool bias_correction = true;
  bool compensated_rounding = true;
  bool fuse_attention = true;
  bool fuse_recurrent = true;
  bool recurrent_per_channel = false;
  bool wide_hidden = false;  // An LSTM's value before its projection is int16.

  bool operator==(const NodeSettings&) const = default;
};

// The block that rows of `depth` weights get: the largest that divides them, up to the one asked
// for.
int32_t BlockOf(const NodeSettings& settings, int32_t depth);

// By input name. The name "*" stands for every float input that has no entry.
using NamedRanges = std::map<std::string, Range>;

struct Setting {
  using Value = std::variant<bool, double, std::string, std::vector<double>,
                             std::vector<std::string>, NamedRanges>;
  std::string key;
  Value value;
};

// Matches a node whose operator is one of `operators` and whose name fits one of `names`. An empty
// list allows anything.
struct Rule {
  std::vector<std::string> operators = {};
  std::vector<std::string> names = {};  // Patterns, as for MatchesPattern.
  std::vector<Setting> settings = {};
  std::string origin = {};  // "my.toml:12", for messages.
};

struct Recipe {
  std::string name;                     // Of the built-in recipe, or the file's path.
  std::vector<std::string> files;       // Those that it was read from.
  std::vector<std::string> overridden;  // The keys that --set gave.
  NodeSettings defaults;
  std::vector<Rule> rules;          // Later ones override earlier ones.
  std::vector<std::string> ignore;  // Operators and name patterns that stay wholly float.
  bool calibrate = true;            // False leaves any samples to verification.
  IoType io = IoType::kFloat;
  NamedRanges input_range;
  std::optional<Range> fallback_range;
  bool float_ends = false;
  bool signed_weights = false;  // In an .onnx file. The export reads it from the recorded recipe.
  // For each weight of a 4-bit decoder, to spend on blocks and on 8-bit layers.
  std::optional<double> extra_bits;
  double validation_split = 0;  // The share of the samples that nothing is fitted to.
  // The limits for verification, in dB.
  std::optional<double> min_sqnr;
  double min_task_sqnr = kDefaultMinTaskSqnr;
  // For next tokens, in nats. The default follows the bits.
  std::optional<double> max_kl_divergence;
};

// Whether the user set this key, which the search and the defaults for a decoder then leave alone.
bool IsPinned(const Recipe& recipe, const char* key);

struct BuiltInRecipe {
  std::string_view name;
  std::string_view text;  // TOML, whose first line is a comment that sums it up.
};

std::span<const BuiltInRecipe> BuiltInRecipes();

// Loads a built-in recipe by name, or else a file, and then applies each "KEY=VALUE". An Error
// names the file and line, or the override.
Recipe LoadRecipe(std::string_view name_or_path, std::span<const std::string> overrides = {});

// The same for text at hand. `name` is how messages call it, and where `extends` starts from.
Recipe ParseRecipe(std::string_view text, std::string_view name,
                   std::span<const std::string> overrides = {});

// A file that extends nothing and loads as the same recipe.
std::string ToToml(const Recipe& recipe);

// `*` stands for any text and `?` for any one byte. A pattern also matches its own spelling.
bool MatchesPattern(std::string_view pattern, std::string_view name);

bool Matches(const Rule& rule, std::string_view op, std::string_view node_name);
bool IsIgnored(const Recipe& recipe, std::string_view op, std::string_view node_name);

// The defaults, then each matching rule, then the ignore list.
NodeSettings SettingsFor(const Recipe& recipe, std::string_view op, std::string_view node_name);

}  // namespace octavo
