// A recipe's form as text.

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "quantizer/recipe/keys.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

using Value = Setting::Value;

constexpr int kMaxExtends = 16;

Value ToValue(const toml::node& node) {
  if (node.is_boolean()) return *node.value<bool>();
  if (node.is_number())
    return node.is_integer() ? static_cast<double>(*node.value<int64_t>()) : *node.value<double>();
  if (node.is_string()) return *node.value<std::string>();
  if (const toml::array* array = node.as_array()) {
    std::vector<double> numbers;
    std::vector<std::string> words;
    for (const toml::node& element : *array) {
      if (element.is_number()) numbers.push_back(std::get<double>(ToValue(element)));
      if (element.is_string()) words.push_back(*element.value<std::string>());
    }
    if (words.size() == array->size()) return words;
    if (numbers.size() == array->size()) return numbers;
    throw Error("a list must hold only numbers or only strings");
  }
  const toml::table* table = node.as_table();
  if (table == nullptr) throw Error("no key takes a date or a time");
  const auto low = (*table)["min"].value<double>();
  const auto high = (*table)["max"].value<double>();
  if (low && high && table->size() == 2) return std::vector{*low, *high};
  NamedRanges ranges;
  for (const auto& [name, element] : *table) {
    const Value ends = element.is_table() || element.is_array() ? ToValue(element) : Value();
    const auto* numbers = std::get_if<std::vector<double>>(&ends);
    if (numbers == nullptr || numbers->size() != 2)
      return std::vector<double>();  // No key takes it.
    const auto narrow = [](double end) { return static_cast<float>(std::clamp(end, -3e38, 3e38)); };
    ranges[std::string(name.str())] = {narrow((*numbers)[0]), narrow((*numbers)[1])};
  }
  return ranges;
}

std::string Place(std::string_view name, const toml::source_region& source) {
  return fmt::format("{}:{}", name, source.begin.line);
}

Rule ReadRule(const toml::table& table, std::string_view name) {
  Rule rule{.origin = Place(name, table.source())};
  for (const auto& entry : table) {
    WithContext(Place(name, entry.first.source()), [&] {
      const Setting setting{std::string(entry.first.str()), ToValue(entry.second)};
      if (setting.key == "operators") {
        rule.operators = recipe::ToStrings(setting.value);
      } else if (setting.key == "names") {
        rule.names = recipe::ToStrings(setting.value);
      } else {
        NodeSettings trial;
        recipe::Apply(setting, trial, {"operators", "names"});
        rule.settings.push_back(setting);
      }
    });
  }
  return rule;
}

toml::table ParseToml(std::string_view text, std::string_view name) {
  // The parser recurses on dotted keys without a limit of its own.
  for (const std::string_view line : Split(text, '\n')) {
    if (std::ranges::count(line, '.') > 1000) throw Error("{}: a line holds over 1000 dots", name);
  }
  if (const size_t at = text.find("\xEF\xBF\xBD"); at != std::string_view::npos) {
    throw Error("{}:{}: a character is not valid; save the file as UTF-8", name,
                1 + std::ranges::count(text.substr(0, at), '\n'));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const auto lines = Split(text, '\n');
    const std::string_view line =
        lines[std::clamp<size_t>(error.source().begin.line, 1, lines.size()) - 1];
    std::string_view hint;
    if (line.find('\\') != std::string_view::npos) hint = " (write a path with /, not with \\)";
    if (line.find("\xE2\x80") != std::string_view::npos)
      hint = " (use plain quotes and hyphens, not typographic ones)";
    if (line.find("\xC2\xA0") != std::string_view::npos)
      hint = " (the line has a non-breaking space)";
    throw Error("{}: {}{}", Place(name, error.source()), error.description(), hint);
  }
}

Recipe Load(std::string_view name, const std::filesystem::path& folder, int depth);

Recipe Parse(std::string_view text, std::string_view name, int depth) {
  const toml::table table = ParseToml(DecodeText(text), name);
  Recipe recipe;
  if (const toml::node* base = table.get("extends")) {
    const std::string place = Place(name, base->source());
    if (!base->is_string())
      throw Error("{}: key 'extends': expected a recipe's name or path", place);
    if (depth == kMaxExtends) throw Error("{}: recipes extend each other in a circle", place);
    const auto load = [&] {
      return Load(*base->value<std::string>(), std::filesystem::path(name).parent_path(),
                  depth + 1);
    };
    recipe = depth == 0 ? WithContext(place, load) : load();
  }
  recipe.name = name;
  for (const auto& entry : table) {
    const std::string key(entry.first.str());
    const std::string place = Place(name, entry.first.source());
    if (key == "rule") {
      if (!entry.second.is_array_of_tables())
        throw Error("{}: each rule starts with [[rule]], in double brackets", place);
      for (const toml::node& rule : *entry.second.as_array())
        recipe.rules.push_back(ReadRule(*rule.as_table(), name));
    } else if (key != "extends") {
      WithContext(place, [&] {
        recipe::Apply(
            {key, entry.second.is_array_of_tables() ? Value(NamedRanges()) : ToValue(entry.second)},
            recipe, {"extends", "rule"});
      });
    }
  }
  return recipe;
}

Recipe Load(std::string_view name, const std::filesystem::path& folder, int depth) {
  std::vector<std::string_view> names;
  for (const BuiltInRecipe& built_in : BuiltInRecipes()) {
    if (built_in.name == name) return Parse(built_in.text, name, depth);
    names.push_back(built_in.name);
  }
  if (depth == 0) names.emplace_back("auto");  // A search, which no file can extend.
  const std::filesystem::path path = folder / name;
  std::error_code ignored;
  if (!path.has_extension() && !std::filesystem::exists(path, ignored)) {
    throw Error("'{}' is neither a file nor a built-in recipe ({})", name, fmt::join(names, ", "));
  }
  Recipe recipe = Parse(ReadText(path), path.string(), depth);
  recipe.files.push_back(path.string());
  return recipe;
}

// TOML, or else what a shell leaves of it: words and numbers without quotes or brackets.
Value ParseOverride(std::string_view text) {
  const auto as_toml = [](std::string_view value) -> std::optional<Value> {
    try {
      return ToValue(*ParseToml(fmt::format("value = {}", value), "").get("value"));
    } catch (const Error&) {
      return {};
    }
  };
  if (const auto value = as_toml(text)) return *value;
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (bracketed) text = text.substr(1, text.size() - 2);
  if (const auto value = as_toml(fmt::format("[{}]", text))) return *value;
  std::vector<std::string> words;
  for (const std::string_view word : Split(text, ',')) words.emplace_back(Trim(word));
  return words.size() == 1 && !bracketed ? Value(words[0]) : Value(words);
}

Recipe WithOverrides(Recipe recipe, std::span<const std::string> overrides) {
  constexpr std::string_view kNamedRange = "input_range.";
  for (const std::string& text : overrides) {
    WithContext("--set " + text, [&] {
      const size_t equals = text.find('=');
      if (equals == std::string::npos) throw Error("expected KEY=VALUE");
      Setting setting{std::string(Trim(std::string_view(text).substr(0, equals))),
                      ParseOverride(Trim(std::string_view(text).substr(equals + 1)))};
      recipe.overridden.push_back(setting.key);
      if (setting.key.starts_with(kNamedRange)) {
        Recipe one;
        recipe::Apply({"input_range", setting.value}, one);
        recipe.input_range[setting.key.substr(kNamedRange.size())] = one.input_range["*"];
      } else {
        recipe::Apply(setting, recipe);
      }
    });
  }
  return recipe;
}

struct Printer {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  template <std::floating_point T>
  std::string operator()(T value) const {
    return fmt::format("{}", value == 0 ? 0 : value);  // TOML reads "-0" as the integer 0.
  }
  std::string operator()(const std::string& value) const {
    std::string text = "\"";
    for (const char letter : value) {
      const bool plain = letter != '"' && letter != '\\' && letter != 127 && (letter & ~31) != 0;
      text += plain ? std::string(1, letter) : fmt::format("\\u{:04X}", static_cast<int>(letter));
    }
    return text + '"';
  }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    std::vector<std::string> parts;
    for (const T& value : values) parts.push_back((*this)(value));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }
  std::string operator()(const NamedRanges& ranges) const {
    std::vector<std::string> parts;
    for (const auto& [name, range] : ranges)
      parts.push_back((*this)(name) + " = " + (*this)(std::vector{range.min, range.max}));
    return fmt::format("{{ {} }}", fmt::join(parts, ", "));
  }
};

}  // namespace

Recipe LoadRecipe(std::string_view name_or_path, std::span<const std::string> overrides) {
  return WithOverrides(Load(name_or_path, {}, 0), overrides);
}

Recipe ParseRecipe(std::string_view text, std::string_view name,
                   std::span<const std::string> overrides) {
  return WithOverrides(Parse(text, name, 0), overrides);
}

std::string ToToml(const Recipe& recipe) {
  std::string text;
  const auto print = [&](const Setting& setting) {
    text += setting.key + " = " + std::visit(Printer(), setting.value) + "\n";
  };
  std::ranges::for_each(recipe::ListSettings(recipe), print);
  for (const Rule& rule : recipe.rules) {
    text += "\n[[rule]]\n";
    if (!rule.operators.empty()) print({"operators", rule.operators});
    if (!rule.names.empty()) print({"names", rule.names});
    std::ranges::for_each(rule.settings, print);
  }
  return text;
}

}  // namespace octavo
