#include "quantizer/report/outcome.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/ir/summary.h"
#include "runtime/open/decoder.h"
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

std::string RemedyForSearch(const Recipe& recipe, SearchLimit limit) {
  const char* wider_io = recipe.io == IoType::kInt16 ? "--io float" : "--io int16 or --io float";
  switch (limit) {
    case SearchLimit::kPinned:
      return "With `activations` set, auto may widen nothing: leave it out.";
    case SearchLimit::kNoFloat:
      return fmt::format(
          "No mix of int8 and int16 met the limits. Pass --allow-float to let nodes be float, or "
          "{} if the outputs themselves need more bits.",
          wider_io);
    case SearchLimit::kIntegerIo:
      return fmt::format("No mix met the limits. The outputs may need more bits: try {}.",
                         wider_io);
    case SearchLimit::kTflite:
      return "No mix that TensorFlow Lite can express met the limits. An .octavo or .h file allows "
             "more forms.";
    case SearchLimit::kNone: break;
  }
  return "No mix with half of its multiply-accumulates in integers met the limits: give more "
         "samples, loosen the limits, or try --recipe weights.";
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

std::string Divergence(const TokenResult& tokens) {
  return Fixed(tokens.kl_divergence.value, 4) + " ± " +
         Fixed(2 * tokens.kl_divergence.standard_error, 4);
}

std::string Perplexity(const TokenResult::Perplexities& perplexities) {
  return fmt::format("{:.5g} ({:+.2f}%)", perplexities.second,
                     100 * std::expm1(perplexities.log_ratio.value));
}

std::string DescribeVerdict(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  if (verification.shows_nothing) return "These samples cannot show whether the model is right.";
  std::string text = verification.passed()
                         ? "The quantized model stays close enough to the float one."
                         : "The quantized model misses its limits, so do not deploy it as it is.";
  std::optional<double> lowest;
  for (const OutputResult& output : verification.outputs) {
    if (const TaskSqnr* worst = output.worst())
      lowest = std::min(worst->decibels, lowest.value_or(worst->decibels));
  }
  if (lowest) {
    text += fmt::format(" Its typical error is {} of how much {} varies.",
                        Percent(std::pow(10, -*lowest / 20)),
                        verification.outputs.size() > 1 ? "the worst output" : "the output");
  }
  if (const TokenResult* tokens = verification.tokens()) {
    text += fmt::format(" It picks the same next token {} of the time.",
                        Percent(tokens->top1_agreement));
  } else if (verification.agreement && verification.classifies) {
    text +=
        fmt::format(" It picks the same class {} of the time.", Percent(*verification.agreement));
  }
  return text;
}

std::string DescribeWeights(const Model& model) {
  std::map<std::pair<int, int>, double> counts;  // By bits and block.
  double total = 0;
  bool has_blocks = false;
  for (int i = model.arena_tensor_count(); i < model.tensor_count(); ++i) {
    const TensorView tensor = model.tensor(TensorId{i});
    if (!tensor.is_quantized() || tensor.shape.rank() < 2) continue;
    has_blocks = has_blocks || tensor.quantization.two_level();
    counts[{ElementBits(tensor.type), tensor.quantization.block}] += tensor.elements();
    total += tensor.elements();
  }
  if (!has_blocks) return "";
  std::vector<std::string> parts;
  for (const auto& [format, count] : counts) {
    const auto [bits, block] = format;
    parts.push_back(fmt::format("{:.1f}% have {} bits{}", 100 * count / total, bits,
                                block > 0 ? fmt::format(" in blocks of {}", block) : ""));
  }
  return fmt::format("Of the weights, {}.", fmt::join(parts, ", "));
}

std::string DescribeSearch(const Outcome& outcome) {
  constexpr size_t kNamed = 3;
  const SearchSummary& summary = *outcome.making->search;
  std::vector<std::string> steps;
  if (outcome.recipe.defaults.row_scales)
    steps.emplace_back("gave the layers' inputs a scale for each row");
  if (summary.scaled_columns) steps.emplace_back("gave input columns their own scales");
  if (summary.unfused) steps.emplace_back("expanded the recurrent nodes");
  for (const Precision precision : {Precision::kInt16, Precision::kFloat}) {
    std::vector<std::string> names;
    for (const WidenedNode& node : summary.widened) {
      if (node.precision == precision) names.push_back("'" + node.name + "'");
    }
    if (names.empty()) continue;
    steps.push_back(
        fmt::format("widened {}{} to {}",
                    fmt::join(std::span(names).first(std::min(names.size(), kNamed)), ", "),
                    names.size() > kNamed ? fmt::format(" and {} more", names.size() - kNamed) : "",
                    Name(precision)));
  }
  if (summary.widened.empty()) {
    steps.emplace_back("widened nothing");
  } else {
    steps.back() += fmt::format(", for an estimated {:.2f} times the time", summary.relative_cost);
  }
  return fmt::format("Recipe auto {}. {} of the multiply-accumulates are in integers.",
                     fmt::join(steps, ", and "), Percent(IntegerShare(*outcome.second)));
}

std::string DescribeDoubt(const Verification& verification) {
  if (verification.doubt == Doubt::kNone || verification.shows_nothing) return "";
  const char* near =
      verification.doubt == Doubt::kNearLimit ? " for a result this near the limit" : "";
  const std::string reason =
      verification.doubt == Doubt::kFitted
          ? "the samples are too few to set any aside, so the model was fitted to them"
      : verification.tokens() != nullptr
          ? fmt::format("the tokens, {} in all, are too few{}", verification.tokens()->tokens, near)
      : verification.samples == 1
          ? "one sample is too few"
          : fmt::format("{} samples are too few{}", verification.samples, near);
  return fmt::format("The verdict is not sure: {}. Give more with --data.", reason);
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
  if (ContextOf(*outcome.second) > 0) {
    if (!outcome.recipe.calibrate)
      advice.emplace_back("For less error, try --recipe auto, which fits the weights to text.");
    if (verification.passed() && settings.weight_bits > 4)
      advice.emplace_back("For a smaller and faster model, try --recipe int4.");
    advice.emplace_back(settings.weight_bits == 4
                            ? "For less error, try --set extra_bits=2, or --recipe auto."
                            : "For less error, try --set block_size=32, or --recipe weights.");
    return advice;
  }
  const char* wider = settings.weight_bits < 8                   ? "--recipe int8, or "
                      : settings.activations == Precision::kInt8 ? "--recipe int16, or "
                                                                 : "";
  if (verification.passed()) {
    // A given limit may pass a model that has no accuracy to spare.
    const bool close = std::ranges::all_of(verification.outputs, [](const OutputResult& output) {
      return output.worst() == nullptr || output.worst()->decibels >= kDefaultMinTaskSqnr;
    });
    if (close && settings.weight_bits > 4)
      advice.emplace_back("For a smaller model, try --recipe int4.");
    advice.push_back(outcome.searched()
                         ? "For less error, give a limit with --min-sqnr."
                         : fmt::format("For less error, try {}--recipe auto with a higher "
                                       "--min-sqnr.",
                                       wider));
  } else if (outcome.searched()) {
    advice.push_back(RemedyForSearch(outcome.recipe, outcome.making->search->limit));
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
