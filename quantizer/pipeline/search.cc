#include "quantizer/pipeline/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "graph/ir/summary.h"
#include "quantizer/prepare/prepare.h"
#include "support/error.h"

namespace octavo {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kRankingSamples = 48;
constexpr size_t kConfirmingSamples = 1000;

Rule RuleFor(std::span<const std::string> names, const std::string& activations,
             double weight_bits) {
  return {.names = Names(names.begin(), names.end()),
          .settings = {{"activations", activations}, {"weight_bits", weight_bits}},
          .origin = "auto"};
}

// A search that stopped just past the limit would miss it on other samples half of the time.
bool ClearsByTwoStandardErrors(const Verification& verification, double min_sqnr) {
  return std::ranges::all_of(verification.outputs, [&](const OutputResult& output) {
    const double margin = 10 * std::log10(1 + 2 * output.deviation.noise_uncertainty());
    return output.deviation.sqnr_db() >= min_sqnr + margin;
  });
}

enum class Margin { kNone, kWanted };

class Search {
 public:
  Search(const Graph& graph, const OwnedModel& original, const Recipe& base,
         const QuantizeOptions& options, const Samples& held_out, VerifyOptions verify)
      : graph_(graph),
        original_(original),
        base_(base),
        options_(options),
        held_out_(held_out),
        verify_(std::move(verify)) {
    options_.calibration.progress = verify_.progress = {};
    options_.after_pass = {};
    verify_.layer_samples = 0;
    progress_ = options.calibration.progress;
  }

  SearchResult Run() {
    if (std::optional<SearchResult> plain = Try(base_, Margin::kWanted))
      return Explain(*plain, "no node needed raising");
    statistics_ = options_.statistics != nullptr
                      ? *options_.statistics
                      : GatherStatistics(graph_, base_, options_.calibration).statistics;
    Recipe recipe = base_;
    for (const std::string precision : {"int16", "float"}) {
      const Names ranked = Rank(precision == "int16" ? "int8" : "int16");
      if (ranked.empty()) break;
      const auto raised = [&](size_t count) {
        Recipe result = recipe;
        result.rules.push_back(RuleFor(std::span(ranked).first(count), precision,
                                       precision == "float" ? kFloatWeightBits : 8));
        return result;
      };
      std::optional<SearchResult> best = Try(raised(ranked.size()), Margin::kNone);
      if (!best) {
        recipe = raised(ranked.size());
        continue;
      }
      size_t passing = ranked.size();
      for (size_t failing = 0; passing - failing > 1;) {
        const size_t middle = (failing + passing) / 2;
        std::optional<SearchResult> trial = Try(raised(middle), Margin::kWanted);
        (trial ? passing : failing) = middle;
        if (trial) best = std::move(trial);
      }
      return Explain(*best,
                     fmt::format("{} of {} nodes were raised to {}{}", passing, ranked.size(),
                                 precision, precision == "float" ? ", and the rest to int16" : ""));
    }
    SearchResult fallback{base_, Quantize(graph_, base_, options_), {}};
    return Explain(
        fallback,
        "no mix meets the limits, so nothing was raised. Even with every node in float, " +
            last_failure_);
  }

 private:
  static SearchResult Explain(SearchResult& result, std::string account) {
    result.account = std::move(account);
    return std::move(result);
  }

  std::optional<SearchResult> Try(const Recipe& recipe, Margin margin) {
    if (progress_) progress_(fmt::format("trying mix {}", ++trials_), 0, 1);
    SearchResult result{recipe, Quantize(graph_, recipe, options_), {}};
    const OwnedModel model = Compile(result.quantized.graph);
    const Verification verification = Verify(original_, model, held_out_, verify_);
    if (!verification.passed()) {
      last_failure_ = verification.failures[0];
      return {};
    }
    const std::optional<double> limit = verify_.limits.min_sqnr;
    if (margin == Margin::kNone || !limit) return result;
    if (!ClearsByTwoStandardErrors(verification, *limit)) return {};
    // A classifier's noise lies in its few undecided samples, which a small set may well lack.
    const Samples* fitted = options_.calibration.samples;
    if (fitted != nullptr && fitted->size() > held_out_.size() &&
        !ClearsByTwoStandardErrors(Measure(model, *fitted, kConfirmingSamples), *limit))
      return {};
    return result;
  }

  // The outputs' errors on at most `count` of the samples.
  Verification Measure(const OwnedModel& model, const Samples& samples, size_t count) const {
    const size_t among =
        verify_.streaming.enabled ? std::min(samples.size(), count) : samples.size();
    return Verify(original_, model, SampleSubset(samples, SpreadIndices(among, count)),
                  {.run = verify_.run, .streaming = verify_.streaming, .layer_samples = 0});
  }

  // The nodes that compute, by the output error that each causes as the only quantized one.
  Names Rank(const std::string& activations) {
    const Graph prepared = SimplifyFor(graph_, base_);
    Names all;
    for (const Node& node : prepared.nodes) {
      if (!node.frozen && node.op->rule.output != OutputRange::kNotQuantized)
        all.push_back(node.name);
    }
    std::multimap<double, std::string> ranked;  // Equals stay in order.
    for (const std::string& name : all) {
      Recipe alone = base_;
      alone.rules.push_back(RuleFor(all, "float", kFloatWeightBits));
      alone.rules.push_back(RuleFor({&name, 1}, activations, base_.defaults.weight_bits));
      const Graph quantized = Quantize(graph_, alone, {.statistics = &statistics_}).graph;
      ranked.emplace(Measure(Compile(quantized), held_out_, kRankingSamples).worst_sqnr_db(), name);
      if (progress_) progress_("ranking layers", ranked.size(), all.size());
    }
    std::ranges::transform(ranked, all.begin(), [](const auto& entry) { return entry.second; });
    return all;
  }

  const Graph& graph_;
  const OwnedModel& original_;
  const Recipe& base_;
  QuantizeOptions options_;
  const Samples& held_out_;
  VerifyOptions verify_;
  Progress progress_;
  Statistics statistics_;
  std::string last_failure_;
  int trials_ = 0;
};

}  // namespace

SearchResult SearchRecipe(const Graph& graph, const OwnedModel& original, const Recipe& base,
                          const QuantizeOptions& options, const Samples& held_out,
                          VerifyOptions verify) {
  if (!verify.limits.any())
    throw Error(
        "recipe 'auto' needs a limit to meet: --min-sqnr, --max-error or --max-accuracy-drop");
  if (options.calibration.samples == nullptr && options.statistics == nullptr)
    throw Error("recipe 'auto' needs --calibration");
  return Search(graph, original, base, options, held_out, std::move(verify)).Run();
}

}  // namespace octavo
