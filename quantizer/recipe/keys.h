// The keys of a recipe: how each is read into it and written back.

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "quantizer/recipe/recipe.h"

namespace octavo::recipe {

// These throw an Error for a bad value, or for an unknown key with the nearest of those that
// would do, `others` among them.
void Apply(const Setting& setting, NodeSettings& settings,
           std::vector<std::string_view> others = {});
void Apply(const Setting& setting, Recipe& recipe, std::vector<std::string_view> others = {});

// Every key that has a value.
std::vector<Setting> ListSettings(const Recipe& recipe);

// A string or a list of them.
std::vector<std::string> ToStrings(const Setting::Value& value);

}  // namespace octavo::recipe
