#include "tools/octavo/present.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "graph/ir/summary.h"
#include "quantizer/report/html.h"
#include "quantizer/report/json.h"
#include "support/display.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

constexpr size_t kWorstShown = 3;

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
  const auto decides = [](const OutputResult& output) { return !output.decisions.empty(); };
  TextTable table(
      {"output", "kind", ">task dB", ">SQNR dB", ">max error", ">cosine",
       std::ranges::any_of(verification.outputs, decides) ? "changed, near ties aside" : "",
       verification.outputs[0].over_time.empty() ? "" : "dB over time"});
  for (const OutputResult& output : verification.outputs) {
    const Deviation& deviation = output.deviation;
    std::string changed;
    if (decides(output)) {
      const Decisions& worst =
          *std::ranges::max_element(output.decisions, {}, &Decisions::severity);
      changed = fmt::format("{} of {} {}", worst.changed, worst.total, worst.name);
    }
    std::string periods;
    for (const Deviation& period : output.over_time) periods += Fixed(period.sqnr_db(), 0) + " ";
    table.Add({output.name, Name(output.kind), TaskDecibels(output), Decibels(deviation),
               fmt::format("{:.3g}", deviation.max_abs_error()), Fixed(deviation.cosine(), 5),
               changed, periods});
  }
  return table.ToString() + "\n";
}

// Nodes that share a reason are one row, if they are many.
std::string FloatNodeTable(const std::vector<FloatNode>& nodes) {
  constexpr ptrdiff_t kMostAlike = 12;
  TextTable table({"left in float", "operator", "because"});
  std::map<std::string_view, ptrdiff_t> counts;
  for (const FloatNode& node : nodes) ++counts[node.reason];
  std::set<std::string_view> summarized;
  for (const auto& [name, op, reason] : nodes) {
    const ptrdiff_t alike = counts[reason];
    if (alike <= kMostAlike) {
      table.Add({name, op, reason});
    } else if (summarized.insert(reason).second) {
      table.Add({fmt::format("{} nodes; --json has all", alike), "", reason});
    }
  }
  return table.ToString() + "\n";
}

std::string MakingSummary(const Outcome& outcome, const std::string& written) {
  const Making& making = *outcome.making;
  std::string text;
  if (outcome.recipe.defaults.activations != Precision::kFloat && !making.float_nodes.empty())
    text += FloatNodeTable(making.float_nodes);
  if (outcome.searched()) text += Printable(DescribeSearch(outcome)) + "\n";
  if (const std::string weights = DescribeWeights(*outcome.second); !weights.empty())
    text += weights + "\n";
  return text + fmt::format("Wrote {}: weights {} (were {}), arena {} (was {}).\n",
                            Printable(written), HumanBytes(WeightBytes(*outcome.second)),
                            HumanBytes(WeightBytes(*outcome.first)),
                            HumanBytes(static_cast<int64_t>(outcome.second->arena_bytes())),
                            HumanBytes(static_cast<int64_t>(outcome.first->arena_bytes())));
}

std::string ToText(const Outcome& outcome, const std::string& written) {
  const Verification& verification = outcome.verification;
  std::string text = LayerTable(verification) + OutputTable(verification);
  if (outcome.making) text += MakingSummary(outcome, written);
  if (verification.first_accuracy) {
    text +=
        fmt::format("Top-1 accuracy {} in float and {} quantized. ",
                    Percent(*verification.first_accuracy), Percent(*verification.second_accuracy));
  }
  if (verification.agreement && verification.classifies)
    text += fmt::format("Top-1 agreement {}.\n", Percent(*verification.agreement));
  if (const TokenResult* tokens = verification.tokens()) {
    text += fmt::format("KL divergence {} and top-1 agreement {}, over {}.\n", Divergence(*tokens),
                        Percent(tokens->top1_agreement), Count(tokens->tokens, "token"));
    if (const auto& perplexities = tokens->perplexities)
      text += fmt::format("Perplexity {:.5g} in float and {} quantized.\n", perplexities->first,
                          Perplexity(*perplexities));
  }
  if (const std::string doubt = DescribeDoubt(verification); !doubt.empty()) text += doubt + "\n";
  return text + fmt::format("{} on {}.\n", verification.passed() ? "Passed" : "FAILED",
                            outcome.verified_on);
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

int Present(const Arguments& arguments, const Outcome& outcome, const std::string& written) {
  if (!arguments.report.empty())
    WriteReport(outcome, std::filesystem::path(arguments.model).filename().string(),
                arguments.report);
  if (arguments.json && outcome.random_inputs()) Warn("verified on " + outcome.verified_on);
  fmt::print("{}", arguments.json ? ToJson(outcome, written) + "\n" : ToText(outcome, written));
  if (outcome.verification.passed()) return kSuccess;
  std::fflush(stdout);
  ExplainFailure(outcome);
  if (written != arguments.output) {
    fmt::print(stderr, "octavo: {} was left as it was, and the model that failed is in {}\n",
               Printable(arguments.output), Printable(written));
  }
  return kVerificationFailed;
}

}  // namespace octavo::cli
