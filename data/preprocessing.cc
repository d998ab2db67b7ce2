#include "data/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "data/table.h"
#include "graph/compile/owned_model.h"
#include "graph/ir/metadata.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

// "0.5", "1/255" or "0.485,0.456,0.406"
std::vector<double> ParseNumbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view part : Split(text, ',')) {
    const auto terms = Split(part, '/');
    const std::optional<double> top = ParseNumber(terms[0], false);
    const std::optional<double> bottom = terms.size() == 2 ? ParseNumber(terms[1], false) : 1;
    if (!top || !bottom || terms.size() > 2 || !std::isfinite(*top / *bottom))
      throw Error("'{}' is not a number or a fraction", part);
    numbers.push_back(*top / *bottom);
  }
  return numbers;
}

double ParsePositive(std::string_view text, double limit) {
  const std::vector<double> numbers = ParseNumbers(text);
  if (numbers.size() != 1 || numbers[0] <= 0 || numbers[0] > limit)
    throw Error("expected one number above 0 and up to {}", limit);
  return numbers[0];
}

}  // namespace

void Preprocessing::Set(const std::string& key, std::string_view value) {
  WithContext(fmt::format("--{} {}", key, value), [&] {
    const std::string word = ToLower(value);
    if (key == "resize") {
      if (word != "stretch" && word != "cover" && word != "none")
        throw Error("expected stretch, cover or none");
      resize =
          word == "stretch" ? Resize::kStretch : (word == "cover" ? Resize::kCover : Resize::kNone);
    } else if (key == "channels") {
      if (word != "rgb" && word != "bgr") throw Error("expected rgb or bgr");
      bgr = word == "bgr";
    } else if (key == "crop") {
      crop = ParsePositive(value, 1);
    } else if (key == "scale") {
      scale = ParsePositive(value, 1e6);
    } else if (key == "mean") {
      mean = ParseNumbers(value);
    } else if (key == "std") {
      deviation = ParseNumbers(value);
      if (std::ranges::count(deviation, 0) > 0) throw Error("it cannot be zero");
    } else if (key == kSampleRate) {
      sample_rate = ParsePositive(value, 1e6);
    } else if (key == kFoundRate) {
      found_rate = ParsePositive(value, INT32_MAX);
    } else {
      throw Error("this Octavo does not know that step");
    }
  });
  given[key] = value;
}

void Preprocessing::DefaultTo(const Model& model) {
  for (const TensorId id : model.inputs()) {
    const Preprocessing stated = WithContext("the model's metadata", [&] {
      return FromText(
          FindMetadata(model, std::string(kInputPreprocessingPrefix) + model.tensor(id).name));
    });
    if (sample_rate == 0) sample_rate = stated.sample_rate;
    if (changes_values() || !stated.changes_values()) continue;
    scale = stated.scale;
    mean = stated.mean;
    deviation = stated.deviation;
    normalizes_by_default = true;
  }
}

std::string Preprocessing::ToText() const {
  std::string text;
  for (const auto& [key, value] : given) text += key + "=" + value + "\n";
  return text;
}

Preprocessing Preprocessing::FromText(std::string_view text) {
  Preprocessing steps;
  for (const std::string_view line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals != std::string_view::npos)
      steps.Set(std::string(line.substr(0, equals)), line.substr(equals + 1));
  }
  return steps;
}

}  // namespace octavo
