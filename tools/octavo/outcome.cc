#include "tools/octavo/outcome.h"

#include <algorithm>

#include "graph/ir/summary.h"
#include "support/error.h"
#include "support/file.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

constexpr size_t kWorstShown = 3;

Json::Fields DeviationFields(const std::string& name, const Deviation& deviation) {
  return {{"name", name},
          {"sqnr_db", deviation.sqnr_db()},
          {"max_abs_error", deviation.max_abs_error()},
          {"cosine", deviation.cosine()}};
}

std::string LayerTable(const Verification& verification) {
  constexpr size_t kLongest = 40;
  std::vector<const LayerResult*> layers = verification.WorstLayers(kLongest);
  std::ranges::sort(layers);
  TextTable table(
      {"layer", "operator", "type", ">SQNR dB", ">own dB", ">max error", ">cosine", ">clipped"});
  for (const LayerResult* layer : layers) {
    table.Add({layer->name, layer->op, Name(layer->type), Decibels(layer->total),
               Decibels(layer->own), fmt::format("{:.3g}", layer->total.max_abs_error()),
               Fixed(layer->total.cosine(), 5), Percent(layer->clipped)});
  }
  const size_t hidden = verification.layers.size() - layers.size();
  if (layers.empty()) return "";
  return table.ToString() +
         (hidden > 0
              ? fmt::format(
                    "  ({} layers with less error of their own are left out; --json has all)\n\n",
                    hidden)
              : "\n");
}

std::string OutputTable(const Verification& verification) {
  TextTable table({"output", ">SQNR dB", ">max error", ">cosine",
                   verification.outputs[0].over_time.empty() ? "" : "dB over time"});
  for (const auto& [name, deviation, over_time] : verification.outputs) {
    std::string periods;
    for (const Deviation& period : over_time) periods += Fixed(period.sqnr_db(), 0) + " ";
    table.Add({name, Decibels(deviation), fmt::format("{:.3g}", deviation.max_abs_error()),
               Fixed(deviation.cosine(), 5), periods});
  }
  return table.ToString() + "\n";
}

std::string JobSummary(const Outcome& outcome) {
  const VerifiedModel& job = *outcome.job;
  std::string text;
  const std::vector<FloatNode>& left = job.quantized.float_nodes;
  if (job.recipe.defaults.activations != Precision::kFloat && !left.empty()) {
    TextTable table({"left in float", "operator", "because"});
    for (const auto& [name, op, reason] : left) table.Add({name, op, reason});
    text += table.ToString() + "\n";
  }
  if (!job.search_account.empty()) {
    text += fmt::format(
        "Recipe auto: {}. `octavo recipe MODEL` prints the recipe of an .octavo file.\n",
        Printable(job.search_account));
  }
  return text + fmt::format("Wrote {}: weights {} (were {}), arena {} (was {}).\n",
                            Printable(outcome.written), HumanBytes(WeightBytes(outcome.second)),
                            HumanBytes(WeightBytes(outcome.first)),
                            HumanBytes(static_cast<int64_t>(outcome.second.arena_bytes())),
                            HumanBytes(static_cast<int64_t>(outcome.first.arena_bytes())));
}

std::string ToText(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  std::string text = LayerTable(verification) + OutputTable(verification);
  if (outcome.job != nullptr) text += JobSummary(outcome);
  if (verification.first_accuracy) {
    text +=
        fmt::format("Top-1 accuracy {} in float and {} quantized. ",
                    Percent(*verification.first_accuracy), Percent(*verification.second_accuracy));
  }
  if (verification.agreement && verification.classifies)
    text += fmt::format("Top-1 agreement {}.\n", Percent(*verification.agreement));
  return text + fmt::format("{} on {}.\n", verification.passed() ? "Passed" : "FAILED",
                            outcome.verified_on);
}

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

void ExplainFailure(const Outcome& outcome) {
  const auto say = [](const std::string& line) {
    fmt::print(stderr, "octavo: {}\n", Printable(line));
  };
  for (const std::string& failure : outcome.verification.failures)
    say("verification failed: " + failure);
  for (const LayerResult* layer : outcome.verification.WorstLayers(kWorstShown)) {
    say(fmt::format("among the worst layers: '{}' ({}), at {} dB on its own", layer->name,
                    layer->op, Decibels(layer->own)));
  }
  say(Advise(outcome)[0]);
}

}  // namespace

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

Json ToJson(const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  std::vector<Json> outputs;
  for (const OutputResult& output : verification.outputs) {
    Json::Fields fields = DeviationFields(output.name, output.deviation);
    std::vector<double> periods;
    for (const Deviation& period : output.over_time) periods.push_back(period.sqnr_db());
    if (!periods.empty()) fields.emplace_back("sqnr_db_over_time", Json::List(periods));
    outputs.push_back(Json::Object(fields));
  }
  std::vector<Json> layers;
  for (const LayerResult& layer : verification.layers) {
    Json::Fields fields = DeviationFields(layer.name, layer.total);
    fields.insert(fields.end(), {{"op", layer.op},
                                 {"type", Name(layer.type)},
                                 {"own_sqnr_db", layer.own.sqnr_db()},
                                 {"clipped", layer.clipped}});
    layers.push_back(Json::Object(fields));
  }
  Json::Fields fields = {
      {"passed", verification.passed()},    {"samples", verification.samples},
      {"verified_on", outcome.verified_on}, {"outputs", Json::List(outputs)},
      {"layers", Json::List(layers)},       {"failures", Json::List(verification.failures)}};
  if (verification.agreement) fields.emplace_back("top1_agreement", *verification.agreement);
  if (verification.first_accuracy) {
    fields.insert(fields.end(), {{"float_accuracy", *verification.first_accuracy},
                                 {"quantized_accuracy", *verification.second_accuracy}});
  }
  std::vector<std::string> warnings = verification.warnings;
  if (outcome.job != nullptr) {
    const QuantizeResult& quantized = outcome.job->quantized;
    warnings.insert(warnings.begin(), quantized.warnings.begin(), quantized.warnings.end());
    std::vector<Json> left;
    for (const auto& [name, op, reason] : quantized.float_nodes)
      left.push_back(Json::Object({{"name", name}, {"op", op}, {"reason", reason}}));
    fields.insert(fields.end(), {{"float_nodes", Json::List(left)},
                                 {"recipe", ToToml(outcome.job->recipe)},
                                 {"written", outcome.written}});
  }
  fields.emplace_back("warnings", Json::List(warnings));
  return Json::Object(fields);
}

int Present(const Arguments& arguments, const Outcome& outcome) {
  Warn(outcome.verification.warnings);
  if (!arguments.report.empty()) {
    const std::string page =
        ToHtml(outcome, std::filesystem::path(arguments.model).filename().string());
    WriteFile(arguments.report, std::as_bytes(std::span(page)));
  }
  if (arguments.json && outcome.random_inputs()) Warn({"verified on " + outcome.verified_on});
  if (Listener* listener = CurrentListener()) {
    listener->outcome = ToJson(outcome).text();
    return outcome.verification.passed() ? kSuccess : kVerificationFailed;
  }
  fmt::print("{}", arguments.json ? ToJson(outcome).text() + "\n" : ToText(outcome));
  if (outcome.verification.passed()) return kSuccess;
  std::fflush(stdout);
  ExplainFailure(outcome);
  if (outcome.job != nullptr && outcome.written != arguments.output) {
    fmt::print(stderr, "octavo: {} was left as it was, and the model that failed is in {}\n",
               Printable(arguments.output), Printable(outcome.written));
  }
  return kVerificationFailed;
}

}  // namespace octavo::cli
