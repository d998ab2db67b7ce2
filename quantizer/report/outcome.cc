#include "quantizer/report/outcome.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/ir/summary.h"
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

std::string TaskDecibels(const OutputResult& output) {
  const TaskSqnr* worst = output.worst();
  if (worst == nullptr) return "";
  if (worst->decibels >= Deviation::kLimitDb) return "exact";
  return Fixed(worst->decibels, 1) + " ± " + Fixed(worst->decibels - worst->Pessimistic(2), 1);
}

std::string DescribeSearch(const Outcome& outcome) {
  constexpr size_t kNamed = 3;
  const SearchAccount& account = *outcome.making->search;
  std::vector<std::string> steps;
  if (account.scaled_columns) steps.emplace_back("gave input columns their own scales");
  for (const Precision precision : {Precision::kInt16, Precision::kFloat}) {
    std::vector<std::string> names;
    for (const WidenedNode& node : account.widened) {
      if (node.precision == precision) names.push_back("'" + node.name + "'");
    }
    if (names.empty()) continue;
    steps.push_back(
        fmt::format("widened {}{} to {}",
                    fmt::join(std::span(names).first(std::min(names.size(), kNamed)), ", "),
                    names.size() > kNamed ? fmt::format(" and {} more", names.size() - kNamed) : "",
                    precision == Precision::kFloat ? "float" : "int16"));
  }
  if (account.widened.empty()) {
    steps.emplace_back("widened nothing");
  } else {
    steps.back() += fmt::format(", for an estimated {:.2f} times the time", account.relative_cost);
  }
  return fmt::format("Recipe auto {}. {} of the multiply-accumulates are in integers.",
                     fmt::join(steps, ", and "), Percent(IntegerShare(*outcome.second)));
}

std::string DescribeDoubt(const Verification& verification) {
  if (verification.sure || verification.shows_nothing) return "";
  return fmt::format(
      "The verdict is not sure: {} too few for a result this near the limit. Give more with "
      "--data.",
      verification.samples == 1 ? "one sample is"
                                : fmt::format("{} samples are", verification.samples));
}

std::vector<std::string> Advise(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  std::vector<std::string> advice;
  if (verification.shows_nothing)
    advice.emplace_back("Give samples like those that the model will meet.");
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
                         ? "For less error, give a limit with --min-sqnr."
                         : fmt::format("For less error, try {}--recipe auto with a higher "
                                       "--min-sqnr.",
                                       wider));
  } else if (outcome.searched()) {
    advice.emplace_back(
        outcome.making->search->float_forbidden
            ? "No mix of int8 and int16 met the limits. Pass --allow-float, or --io float, to let "
              "nodes be float."
            : "No mix with half of its multiply-accumulates in integers met the limits: give more "
              "samples, loosen the limits, or try --recipe weights.");
  } else {
    advice.push_back(fmt::format(
        "Try {}--recipe auto with calibration samples, which widens only the layers that need it.",
        wider));
    if (!settings.dynamic) {
      advice.emplace_back(
          "If the model must stay this small, `octavo finetune` trains it under quantization.");
    }
  }
  return advice;
}

}  // namespace octavo
