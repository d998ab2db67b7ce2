#include "quantizer/recipe/recipe.h"

#include <algorithm>

#include "graph/recurrent/expand.h"
#include "quantizer/recipe/keys.h"
#include "support/text.h"

namespace octavo {
namespace {

// Operators may also be spelt as TensorFlow Lite or ONNX spell the common ones.
bool NamesOperator(std::string_view word, std::string_view op) {
  static const std::map<std::string, std::string_view> kAliases = {
      {"conv2d", "conv"},
      {"depthwiseconv2d", "depthwiseconv"},
      {"averagepool2d", "averagepool"},
      {"maxpool2d", "maxpool"},
      {"gemm", "fullyconnected"},
      {"dense", "fullyconnected"},
      {"batchmatmul", "matmul"},
      {"concatenation", "concat"},
      {"sigmoid", "logistic"},
      {"relu", "clip"},
      {"relu6", "clip"},
      {"convtranspose", "transposeconv"},
      {"layernormalization", "layernorm"}};
  std::string plain = ToLower(word);
  std::string own(op);
  std::erase(plain, '_');
  std::erase(own, '_');
  const auto alias = kAliases.find(plain);
  return own == (alias == kAliases.end() ? plain : alias->second);
}

// A name without a step stands for every step of an expanded recurrent node.
bool NamesNode(std::string_view pattern, std::string_view name) {
  return MatchesPattern(pattern, name) || MatchesPattern(pattern, WithoutStep(name));
}

}  // namespace

std::span<const BuiltInRecipe> BuiltInRecipes() {
  static constexpr BuiltInRecipe kRecipes[] = {
#include "recipes.inc"
  };
  return kRecipes;
}

int32_t BlockOf(const NodeSettings& settings, int32_t depth) {
  int32_t block = settings.per_channel ? settings.block_size.value_or(0) : 0;
  while (block > 0 && depth % block != 0) block -= kLeastBlock;
  return block;
}

bool IsPinned(const Recipe& recipe, const char* key) {
  return std::ranges::count(recipe.overridden, key) > 0;
}

bool MatchesPattern(std::string_view pattern, std::string_view name) {
  size_t at = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t i = 0; i < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      resume = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[i])) {
      ++at;
      ++i;
    } else if (star != std::string_view::npos) {
      at = star + 1;
      i = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

bool Matches(const Rule& rule, std::string_view op, std::string_view node_name) {
  const auto fits_op = [&](const std::string& word) { return NamesOperator(word, op); };
  const auto fits_name = [&](const std::string& pattern) { return NamesNode(pattern, node_name); };
  return (rule.operators.empty() || std::ranges::any_of(rule.operators, fits_op)) &&
         (rule.names.empty() || std::ranges::any_of(rule.names, fits_name));
}

bool IsIgnored(const Recipe& recipe, std::string_view op, std::string_view node_name) {
  return std::ranges::any_of(recipe.ignore, [&](const std::string& entry) {
    return NamesOperator(entry, op) || NamesNode(entry, node_name);
  });
}

NodeSettings SettingsFor(const Recipe& recipe, std::string_view op, std::string_view node_name) {
  NodeSettings settings = recipe.defaults;
  for (const Rule& rule : recipe.rules) {
    if (!Matches(rule, op, node_name)) continue;
    for (const Setting& setting : rule.settings) recipe::Apply(setting, settings);
  }
  if (IsIgnored(recipe, op, node_name)) {
    settings.activations = Precision::kFloat;
    settings.weight_bits = kFloatWeightBits;
  }
  return settings;
}

}  // namespace octavo
