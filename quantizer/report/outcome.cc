#include "quantizer/report/outcome.h"

#include <fmt/format.h>

#include "support/display.h"

namespace octavo {
namespace {

const char* RemedyForClipping(const Recipe& recipe, const LayerResult& layer) {
  const NodeSettings settings = SettingsFor(recipe, layer.op, layer.name);
  if (settings.range) return "widen its range in the recipe";
  if (recipe.fallback_range) return "widen fallback_range, or calibrate";
  const bool keeps_all =
      settings.estimator == Estimator::kMinMax ||
      (layer.type == DataType::kInt16 && settings.estimator != Estimator::kPercentile);
  return keeps_all ? "calibrate on more varied samples"
                   : "calibrate on more varied samples, or try --set estimator=minmax";
}

}  // namespace

std::vector<std::string> Outcome::Warnings() const {
  std::vector<std::string> all = making ? making->warnings : std::vector<std::string>();
  all.insert(all.end(), verification.warnings.begin(), verification.warnings.end());
  return all;
}

std::string Decibels(const Deviation& deviation) {
  return deviation.max_abs_error() == 0 ? "exact" : Fixed(deviation.sqnr_db(), 1);
}

std::string Percent(double share) {
  return share > 0 && share < 1e-4 ? "<0.01%" : Fixed(100 * share, 2) + "%";
}

std::vector<std::string> Advise(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  std::vector<std::string> advice;
  if (verification.at_chance)
    advice.emplace_back(
        "Mend the labels or the samples, until the float model is accurate on them.");
  if (outcome.random_inputs())
    advice.emplace_back("Random inputs are unlike real ones: verify on real data with --data.");
  if (!verification.warnings.empty())
    advice.emplace_back("Calibrate on samples that are scaled as the real data is.");
  const auto worst = verification.WorstLayers(1);
  if (!worst.empty() && worst[0]->clipped > 0.01 && !worst[0]->is_input) {
    advice.push_back(fmt::format("Layer '{}' is clipped: {}.", worst[0]->name,
                                 RemedyForClipping(outcome.recipe, *worst[0])));
  }
  const NodeSettings& settings = outcome.recipe.defaults;
  const char* wider = settings.weight_bits < 8                   ? "--recipe int8, or "
                      : settings.activations == Precision::kInt8 ? "--recipe int16, or "
                                                                 : "";
  if (verification.passed()) {
    if (settings.weight_bits > 4) advice.emplace_back("For a smaller model, try --recipe int4.");
    advice.push_back(outcome.searched()
                         ? "For less error, raise the limit."
                         : fmt::format("For less error, try {}--recipe auto with a higher "
                                       "--min-sqnr.",
                                       wider));
  } else if (outcome.searched()) {
    advice.emplace_back("No mix of types meets the limits: loosen them, or keep the float model.");
  } else {
    advice.push_back(fmt::format(
        "Try {}--recipe auto with --min-sqnr, which raises only the layers that need it.", wider));
    if (!settings.dynamic) {
      advice.emplace_back(
          "If the model must stay this small, `octavo finetune` trains it under quantization.");
    }
  }
  return advice;
}

}  // namespace octavo
