#include "quantizer/recipe/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "runtime/tensor.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo::recipe {
namespace {

using Value = Setting::Value;

template <typename Owner>
struct Key {
  std::string_view name;
  std::function<void(const Value&, Owner&)> read;
  std::function<std::optional<Value>(const Owner&)> write;
};

template <typename T>
const T& As(const Value& value, const char* expected) {
  if (const T* held = std::get_if<T>(&value)) return *held;
  throw Error("expected {}", expected);
}

Range ToRange(const Value& value) {
  const auto* ends = std::get_if<std::vector<double>>(&value);
  if (ends == nullptr || ends->size() != 2)
    throw Error("expected both a minimum and a maximum, as in [0, 255]");
  const double low = (*ends)[0];
  const double high = (*ends)[1];
  if (!(low < high && low > -1e38 && high < 1e38)) {
    throw Error("{} to {} is not a finite range with its minimum below its maximum", low, high);
  }
  return {static_cast<float>(low), static_cast<float>(high)};
}

template <typename Owner>
Key<Owner> Flag(std::string_view name, bool Owner::* member) {
  return {
      name,
      [=](const Value& value, Owner& owner) { owner.*member = As<bool>(value, "true or false"); },
      [=](const Owner& owner) { return Value(owner.*member); }};
}

template <typename Owner, typename Member>
Key<Owner> Number(std::string_view name, Member Owner::* member, double low, double high) {
  return {name,
          [=](const Value& value, Owner& owner) {
            const double number = As<double>(value, "a number");
            if (!(number >= low && number <= high))
              throw Error("it is {}, expected {} to {}", number, low, high);
            owner.*member = number;
          },
          [=](const Owner& owner) {
            return std::optional<Value>(std::optional<double>(owner.*member));
          }};
}

// The names are in the order of the enumerators.
template <typename Owner, typename Enum>
Key<Owner> Choice(std::string_view name, Enum Owner::* member,
                  const std::vector<std::string>& names) {
  return {name,
          [=](const Value& value, Owner& owner) {
            const auto* text = std::get_if<std::string>(&value);
            std::string word = text == nullptr ? "" : ToLower(Trim(*text));
            if (word == "float32") word = "float";
            const auto found = std::ranges::find(names, word);
            if (found == names.end())
              throw Error("expected one of \"{}\"", fmt::join(names, "\", \""));
            owner.*member = static_cast<Enum>(found - names.begin());
          },
          [=](const Owner& owner) { return Value(names[static_cast<size_t>(owner.*member)]); }};
}

template <typename Owner>
Key<Owner> Interval(std::string_view name, std::optional<Range> Owner::* member) {
  return {name, [=](const Value& value, Owner& owner) { owner.*member = ToRange(value); },
          [=](const Owner& owner) -> std::optional<Value> {
            if (!(owner.*member)) return {};
            return std::vector<double>{(owner.*member)->min, (owner.*member)->max};
          }};
}

void ReadWeightBits(const Value& value, NodeSettings& settings) {
  const double bits = As<double>(value, "4, 8 or 32");
  if (bits != 4 && bits != 8 && bits != kFloatWeightBits)
    throw Error("it is {}, expected 4, 8 or 32", bits);
  settings.weight_bits = static_cast<int>(bits);
}

void ReadBlockSize(const Value& value, NodeSettings& settings) {
  constexpr int kLargest = 4096;
  const double size = As<double>(value, "a number");
  if (!(size >= 0 && size <= kLargest) || std::fmod(size, kLeastBlock) != 0)
    throw Error("it is {}, expected 0 or a multiple of {} up to {}", size, kLeastBlock, kLargest);
  settings.block_size = static_cast<int>(size);
}

void ReadInputRange(const Value& value, Recipe& recipe) {
  if (const auto* named = std::get_if<NamedRanges>(&value)) {
    for (const auto& [name, range] : *named) {
      recipe.input_range[name] = ToRange(std::vector<double>{range.min, range.max});
    }
  } else {
    recipe.input_range["*"] = ToRange(value);
  }
}

const std::vector<Key<NodeSettings>>& NodeKeys() {
  using Own = NodeSettings;
  static const std::vector<Key<Own>> kKeys = {
      Choice("activations", &Own::activations, {"float", "int8", "int16"}),
      {"weight_bits", ReadWeightBits, [](const Own& own) { return Value(1.0 * own.weight_bits); }},
      Flag("per_channel", &Own::per_channel),
      {"block_size", ReadBlockSize,
       [](const Own& own) { return std::optional<Value>(std::optional<double>(own.block_size)); }},
      Flag("symmetric", &Own::symmetric),
      Flag("dynamic", &Own::dynamic),
      Flag("row_scales", &Own::row_scales),
      Interval("range", &Own::range),
      Choice("estimator", &Own::estimator, {"mse", "minmax", "percentile", "entropy"}),
      Number("percentile", &Own::percentile, 50, 100),
      Number("headroom", &Own::headroom, 1, 256),
      Flag("equalize", &Own::equalize),
      Flag("column_scales", &Own::column_scales),
      Flag("bias_correction", &Own::bias_correction),
      Flag("compensated_rounding", &Own::compensated_rounding),
      Flag("fuse_attention", &Own::fuse_attention),
      Flag("fuse_recurrent", &Own::fuse_recurrent),
      Flag("recurrent_per_channel", &Own::recurrent_per_channel),
      Flag("wide_hidden", &Own::wide_hidden),
  };
  return kKeys;
}

const std::vector<Key<Recipe>>& RecipeKeys() {
  static const std::vector<Key<Recipe>> kKeys = {
      Flag("calibrate", &Recipe::calibrate),
      {"ignore", [](const Value& value, Recipe& own) { own.ignore = ToStrings(value); },
       [](const Recipe& own) { return Value(own.ignore); }},
      Choice("io", &Recipe::io, {"float", "int8", "uint8", "int16"}),
      {"input_range", ReadInputRange,
       [](const Recipe& own) {
         return own.input_range.empty() ? std::optional<Value>() : own.input_range;
       }},
      Interval("fallback_range", &Recipe::fallback_range),
      Flag("float_ends", &Recipe::float_ends),
      Flag("signed_weights", &Recipe::signed_weights),
      Number("extra_bits", &Recipe::extra_bits, 0, 4),
      Number("validation_split", &Recipe::validation_split, 0, 0.5),
      Number("min_sqnr", &Recipe::min_sqnr, -200, 200),
      Number("min_task_sqnr", &Recipe::min_task_sqnr, -200, 200),
      Number("max_kl_divergence", &Recipe::max_kl_divergence, 1e-9, 100),
  };
  return kKeys;
}

// False if the key is none of these, whose names then join `others`.
template <typename Owner>
bool TryApply(const std::vector<Key<Owner>>& keys, const Setting& setting, Owner& owner,
              std::vector<std::string_view>& others) {
  for (const Key<Owner>& key : keys) {
    others.push_back(key.name);
    if (key.name != setting.key) continue;
    WithContext(fmt::format("key '{}'", key.name), [&] { key.read(setting.value, owner); });
    return true;
  }
  return false;
}

}  // namespace

void Apply(const Setting& setting, NodeSettings& settings, std::vector<std::string_view> others) {
  if (TryApply(NodeKeys(), setting, settings, others)) return;
  if (std::ranges::count(RecipeKeys(), setting.key, &Key<Recipe>::name) > 0) {
    throw Error("key '{}' is for the whole recipe, so it must come before the first [[rule]]",
                setting.key);
  }
  throw Error("unknown key '{}'; did you mean '{}'?", setting.key, Nearest(setting.key, others));
}

void Apply(const Setting& setting, Recipe& recipe, std::vector<std::string_view> others) {
  if (!TryApply(RecipeKeys(), setting, recipe, others))
    Apply(setting, recipe.defaults, std::move(others));
}

std::vector<Setting> ListSettings(const Recipe& recipe) {
  std::vector<Setting> settings;
  const auto list = [&](const auto& keys, const auto& owner) {
    for (const auto& key : keys) {
      if (const std::optional<Value> value = key.write(owner))
        settings.push_back({std::string(key.name), *value});
    }
  };
  list(NodeKeys(), recipe.defaults);
  list(RecipeKeys(), recipe);
  return settings;
}

std::vector<std::string> ToStrings(const Setting::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return {*text};
  return As<std::vector<std::string>>(value, "a string or a list of strings");
}

}  // namespace octavo::recipe
