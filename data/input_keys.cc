#include "data/input_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/compile/owned_model.h"
#include "graph/edit/dropped_inputs.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {

std::vector<std::string> ChooseKeys(const Model& model, std::span<const size_t> wanted,
                                    const std::vector<std::string>& keys) {
  using Naming = std::vector<std::string>;
  const auto aliases = Split(FindMetadata(model, kSignatureKey), '\0');
  Naming names, numbers, signature, positions;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    names.emplace_back(model.tensor(model.inputs()[i]).name);
    numbers.push_back(fmt::format("input_{}", i));
    signature.emplace_back(i + 1 < aliases.size() ? aliases[i + 1] : "");
    positions.push_back(fmt::format("arr_{}", i));
  }
  // Data for a decoder's source counts the inputs that were dropped too.
  size_t index = 0;
  for (const DroppedInput& input : DroppedInputsOf(model)) index += input.index == index ? 1 : 0;
  for (Naming* naming : {&numbers, &positions}) {
    const std::string key = fmt::format("{}_{}", naming == &numbers ? "input" : "arr", index);
    if (naming->size() == 1 && std::ranges::count(keys, key) > 0) *naming = {key};
  }
  // How many arrays a naming accounts for, or 0 if it lacks one that is needed. A file may also
  // hold the inputs that a stream feeds.
  const auto fit = [&](const Naming* naming) -> size_t {
    const auto present = [&](const std::string& key) { return std::ranges::count(keys, key) > 0; };
    const bool whole = std::ranges::all_of(wanted, [&](size_t i) { return present((*naming)[i]); });
    return whole ? std::ranges::count_if(*naming, present) : 0;
  };
  const Naming* best = std::ranges::max({&names, &numbers, &signature, &positions}, {}, fit);
  if (best == &numbers && fit(&signature) == fit(best) && signature != numbers) {
    throw Error(
        "its keys could count the inputs, or be the signature's names, which in order are '{}'; "
        "key the arrays by the inputs' own names, '{}'",
        fmt::join(signature, "', '"), fmt::join(names, "', '"));
  }
  if (fit(best) > 0) return *best;
  if (wanted.size() == 1 && keys.size() == 1) return Naming(names.size(), keys[0]);
  std::string choices;
  for (const Naming* naming : {&names, &signature, &numbers}) {
    Naming needed;
    for (const size_t i : wanted) needed.push_back((*naming)[i]);
    if (!needed[0].empty())
      choices +=
          fmt::format("{}'{}'", choices.empty() ? "" : ", or else ", fmt::join(needed, "' and '"));
  }
  throw Error("it needs arrays named {}; it has '{}'", choices, fmt::join(keys, "', '"));
}

}  // namespace octavo
