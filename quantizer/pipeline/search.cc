#include "quantizer/pipeline/search.h"

#include <algorithm>
#include <set>

#include "formats/tflite/export.h"
#include "graph/ir/summary.h"
#include "quantizer/calibration/column_scales.h"
#include "quantizer/calibration/sample_inputs.h"
#include "quantizer/fit/fit.h"
#include "quantizer/search/ranking.h"
#include "quantizer/search/sensitivity.h"
#include "runtime/ops/recurrent.h"
#include "runtime/ops/weighted_sum.h"
#include "support/error.h"

namespace octavo {
namespace {

using enum Precision;

bool IsPinned(const Recipe& recipe, const char* key) {
  return std::ranges::count(recipe.overridden, key) > 0;
}

bool AllowsFloat(const Recipe& recipe, const SearchOptions& search) {
  return recipe.io == IoType::kFloat || search.allow_float;
}

bool MayHaveFloatEnds(const Recipe& recipe, const SearchOptions& search) {
  return search.target != Target::kTflite && AllowsFloat(recipe, search) && recipe.calibrate &&
         !IsPinned(recipe, "activations") && !IsPinned(recipe, "float_ends");
}

SearchLimit FindLimit(const Recipe& recipe, const SearchOptions& search) {
  if (IsPinned(recipe, "activations")) return SearchLimit::kPinned;
  if (recipe.io != IoType::kFloat)
    return search.allow_float ? SearchLimit::kIntegerIo : SearchLimit::kNoFloat;
  return search.target == Target::kTflite ? SearchLimit::kTflite : SearchLimit::kNone;
}

struct Trial {
  SearchResult result;
  double headroom;
  double integer_share = 1;
};

// A calibrated graph, which all mixes of types share.
class Trials {
 public:
  Trials(const Graph& source, Recipe recipe, const QuantizeOptions& options,
         const SearchOptions& search, const Evaluator& evaluator)
      : source_(source),
        recipe_(std::move(recipe)),
        options_(options),
        search_(search),
        evaluator_(evaluator),
        prepared_(Prepare(source, recipe_, options.after_pass)),
        calibrated_(CalibrateGraph(std::move(prepared_.graph), prepared_.recipe,
                                   options.calibration, options.statistics, options.after_pass)),
        plan_(MakePlan(calibrated_, calibrated_.recipe)) {
    FindOptions();
  }

  const Graph& graph() const { return calibrated_.graph; }

  bool CanScaleColumns() const {
    if (options_.statistics != nullptr || calibrated_.calibration.samples == nullptr) return false;
    Graph copy = graph();
    ResolvedRecipe recipe = calibrated_.recipe;
    for (const Node& node : copy.nodes) recipe.Edit(node).column_scales = true;
    const SampleSubset some(
        *calibrated_.calibration.samples,
        SpreadIndices(calibrated_.calibration.samples->size(), SamplesWithin(copy, 1e10, 8)));
    return ScaleColumns(copy, recipe, {&some, calibrated_.calibration.streaming});
  }

  Trial Try(const Mix& mix, const PassObserver& observer = {}) const {
    const Plan plan = MakePlan(calibrated_, Resolve(mix));
    const Rewritten rewritten = Rewrite(graph(), plan, observer);
    SearchResult result{
        recipe_,
        {},
        {.scaled_columns = recipe_.defaults.column_scales,
         .relative_cost = CostOf(graph(), mix) / CostOf(graph(), Uniform(kInt8, /*forced=*/false)),
         .unfused = !recipe_.defaults.fuse_recurrent && !IsPinned(recipe_, "fuse_recurrent"),
         .limit = FindLimit(recipe_, search_)}};
    for (const Precision precision : {kInt16, kFloat}) {
      Rule rule{.settings = {{"activations", precision == kInt16 ? "int16" : "float"}},
                .origin = "auto"};
      if (precision == kFloat && !IsPinned(recipe_, "weight_bits"))
        rule.settings.push_back({"weight_bits", 1.0 * kFloatWeightBits});
      for (size_t i = 0; i < mix.size(); ++i) {
        if (!IsWidened(mix, i) || mix[i] != precision) continue;
        rule.names.push_back(graph().nodes[i].name);
        result.summary.widened.push_back({graph().nodes[i].name, precision});
      }
      if (!rule.names.empty()) result.recipe.rules.push_back(std::move(rule));
    }
    // The rules that were added need no review.
    result.quantized = Conclude(FitLayers(calibrated_, plan, rewritten, observer),
                                {source_, recipe_, prepared_.expansions, calibrated_, plan,
                                 rewritten, options_.statistics != nullptr});
    if (result.quantized.recipe_applied)
      result.quantized.graph.metadata[kRecipeMetadataKey] = ToToml(result.recipe);
    for (FloatNode& node : result.quantized.float_nodes) {
      if (std::ranges::count(result.summary.widened, node.name, &WidenedNode::name) > 0)
        node.reason = "the outputs need it";
    }
    const OwnedModel model = Compile(result.quantized.graph);
    const double headroom = evaluator_.Headroom(model);
    if (getenv("DBG"))
      fmt::print(stderr, "trial {} widened, cost {:.2f}, share {:.2f}: {:.1f}\n",
                 result.summary.widened.size(), result.summary.relative_cost, IntegerShare(*model),
                 headroom);
    return {std::move(result), headroom, IntegerShare(*model)};
  }

  // Every node at `precision`, or as near as it may be. Without `forced`, even one that then
  // cannot be exported.
  Mix Uniform(Precision precision, bool forced = true) const {
    Mix mix;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const bool raises = precision == kInt16 && nodes_[i].may_be_int16;
      mix.push_back(raises ? kInt16 : (forced ? nodes_[i].start : Planned(i)));
    }
    return mix;
  }

  Ranking MakeRanking() const {
    if (std::ranges::none_of(
            nodes_, [](const NodeOptions& node) { return node.may_be_int16 || node.may_be_float; }))
      return {graph(), nodes_, recipe_.float_ends};
    std::vector<Plan> plans;
    for (const Precision precision : {kInt8, kInt16}) {
      Plan& plan = plans.emplace_back(MakePlan(calibrated_, Resolve(Uniform(precision))));
      // Rounding a layer's results is then the doing of the node that reads them.
      for (size_t i = 0; recipe_.float_ends && i < nodes_.size(); ++i)
        plan.nodes[i].float_sums = CanGiveFloatSums(graph(), graph().nodes[i], plan.nodes[i]);
    }
    const auto errors = MeasureSensitivities(
        calibrated_, plans, std::bind_front(&Evaluator::ErrorWeights, &evaluator_));
    std::vector<NodeOptions> nodes = nodes_;
    for (size_t i = 0; i < nodes.size(); ++i) {
      // What int16 leaves of a layer's error is its weights', and fitting removes most of that.
      constexpr double kLeftByFitting = 0.125;
      const bool fitted = graph().nodes[i].op->family == &ops::kWeightedSumFamily &&
                          plan_.nodes[i].settings.compensated_rounding;
      const double removed =
          fitted ? (1 - kLeftByFitting) * std::min(errors[0][i], errors[1][i]) : 0;
      nodes[i].int8_error = errors[0][i] - removed;
      nodes[i].int16_error = errors[1][i] - removed;
    }
    return {graph(), std::move(nodes), recipe_.float_ends};
  }

 private:
  Precision Planned(size_t node) const {
    return plan_.nodes[node].quantized ? plan_.nodes[node].settings.activations : kFloat;
  }

  bool IsWidened(const Mix& mix, size_t node) const { return mix[node] != Planned(node); }

  ResolvedRecipe Resolve(const Mix& mix) const {
    ResolvedRecipe recipe = calibrated_.recipe;
    for (size_t i = 0; i < mix.size(); ++i) {
      if (!IsWidened(mix, i)) continue;
      ResolvedNode& settings = recipe.Edit(graph().nodes[i]);
      settings.activations = mix[i];
      if (mix[i] == kFloat && !IsPinned(recipe_, "weight_bits"))
        settings.weight_bits = kFloatWeightBits;
    }
    return recipe;
  }

  std::set<std::string> NotExportable(Precision precision) const {
    return FindInexpressibleNodes(
        Rewrite(graph(), MakePlan(calibrated_, Resolve(Uniform(precision))), {}).graph);
  }

  void FindOptions() {
    const bool tflite = search_.target == Target::kTflite;
    const bool fixed = IsPinned(recipe_, "activations") || !recipe_.calibrate;
    // A rule for one of these would keep it from being expanded when the recipe is used again.
    std::set<std::string> expanded;
    for (const Node& node : source_.nodes) {
      if (node.op->family == &ops::kRecurrentFamily && !recipe_.defaults.fuse_recurrent)
        expanded.insert(node.name);
    }
    for (size_t i = 0; i < graph().nodes.size(); ++i) {
      const Node& node = graph().nodes[i];
      // Training has made the rounding of such a result part of the model.
      const bool free = !fixed && Planned(i) != kFloat && !expanded.contains(node.name) &&
                        (node.outputs.empty() || !graph()[node.outputs[0]].trained_range);
      nodes_.push_back({.start = Planned(i),
                        .may_be_int16 = free && Planned(i) == kInt8,
                        .may_be_float = free && AllowsFloat(recipe_, search_) &&
                                        (!tflite || IsExactInFloat(*node.op))});
    }
    if (!tflite || fixed) return;
    const std::set<std::string> refused[] = {NotExportable(kInt8), NotExportable(kInt16)};
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const std::string& name = graph().nodes[i].name;
      if (refused[1].contains(name)) nodes_[i].may_be_int16 = false;
      if (refused[0].contains(name) && AllowsFloat(recipe_, search_)) nodes_[i] = {};
    }
  }

  const Graph& source_;
  Recipe recipe_;
  const QuantizeOptions& options_;
  const SearchOptions& search_;
  const Evaluator& evaluator_;
  Prepared prepared_;
  Calibrated calibrated_;
  Plan plan_;
  std::vector<NodeOptions> nodes_;
};

// Each trial fits the whole model, so a large one gets few to find the very fewest steps with.
int CountRefinements(const Graph& graph) {
  int64_t macs = 1;
  for (const Node& node : graph.nodes) macs += Macs(GraphNode(graph, node));
  return static_cast<int>(std::min<int64_t>(1'000'000'000 / macs, 6));
}

// Takes more steps until a trial passes, and then narrows in on the fewest that do. The
// sensitivities say where to try next, and the bounds keep a poor estimate from taking long.
Trial Widen(const Trials& trials, const Ranking& ranking, Trial best, double first_headroom) {
  // A model that needs widening has outliers, of which other samples will hold larger ones.
  constexpr double kMarginDb = 2;
  constexpr double kNegligibleDb = 0.5;
  constexpr double kNegligibleCost = 1.03;
  const auto cost = [&](size_t steps) { return CostOf(trials.graph(), ranking.MixAfter(steps)); };
  const int refinements = CountRefinements(trials.graph());
  // A large model aims higher and settles for less, to be done in a trial or two.
  const bool large = refinements == 0;
  const double enough = large ? 0 : kMarginDb;
  const double aim = kMarginDb + (large ? 3 : 1);
  std::optional<Mix> all_int16;
  if (large) all_int16 = trials.Uniform(kInt16);

  std::map<size_t, double> headrooms = {{0, first_headroom}};
  size_t high = 0;  // The steps of `best`.
  size_t last = 0;
  for (int turn = 4; best.headroom < enough && last < ranking.size(); --turn) {
    const size_t least = last + std::max<size_t>((ranking.size() - last) >> std::max(turn, 0), 1);
    last = std::clamp(ranking.StepsToGain(last, aim - std::max(headrooms[last], -30.0)), least,
                      ranking.size());
    // A long leap may overshoot, and nothing would refine it.
    if (all_int16 && CostOf(trials.graph(), *all_int16) < cost(last)) {
      if (Trial trial = trials.Try(*all_int16); trial.headroom >= enough) return trial;
      all_int16.reset();
    }
    Trial trial = trials.Try(ranking.MixAfter(last));
    headrooms[last] = trial.headroom;
    if (trial.headroom < std::min(best.headroom + kNegligibleDb, enough)) continue;
    best = std::move(trial);
    high = last;
  }
  if (high == 0) return best;

  const double goal = best.headroom >= kMarginDb ? kMarginDb : best.headroom - kNegligibleDb;
  size_t low = std::prev(headrooms.find(high))->first;
  for (int left = refinements;
       left > 0 && high - low > 1 && cost(high) > kNegligibleCost * cost(low); --left) {
    const size_t inset = std::max<size_t>((high - low) / 4, 1);
    const size_t steps =
        std::clamp(ranking.StepsToGain(high, goal - best.headroom), low + inset, high - inset);
    Trial trial = trials.Try(ranking.MixAfter(steps));
    (trial.headroom >= goal ? high : low) = steps;
    if (high == steps) best = std::move(trial);
  }
  return best;
}

Trial SearchMixes(const Graph& graph, Recipe recipe, const QuantizeOptions& options,
                  const SearchOptions& search, const Evaluator& evaluator) {
  auto trials = std::make_unique<Trials>(graph, recipe, options, search, evaluator);
  // These two cost next to nothing at run time, but need another calibration.
  const bool adds_ends = !recipe.float_ends && MayHaveFloatEnds(recipe, search);
  const bool adds_columns = !IsPinned(recipe, "column_scales") &&
                            !IsPinned(recipe, "activations") && trials->CanScaleColumns();

  // For a large model the ranking is quicker to make than a trial, and may show one to be hopeless.
  std::optional<Ranking> ranking;
  if (!adds_ends && !adds_columns && !options.after_pass &&
      CountRefinements(trials->graph()) == 0) {
    constexpr double kHopelessDb = -3;
    ranking.emplace(trials->MakeRanking());
    const double guess = evaluator.GuessHeadroom(ranking->removable_error()).value_or(0);
    if (guess < kHopelessDb) return Widen(*trials, *ranking, {{}, -INFINITY}, guess);
  }
  Trial best = trials->Try(trials->Uniform(kInt8), options.after_pass);
  if (best.headroom < 0 && (adds_ends || adds_columns)) {
    recipe.float_ends = recipe.float_ends || adds_ends;
    recipe.defaults.column_scales = recipe.defaults.column_scales || adds_columns;
    auto others = std::make_unique<Trials>(graph, recipe, options, search, evaluator);
    Trial trial = others->Try(others->Uniform(kInt8), options.after_pass);
    if (adds_ends || trial.headroom > best.headroom) {
      best = std::move(trial);
      trials = std::move(others);
    }
  }
  if (best.headroom >= 0) return best;
  if (!ranking) ranking.emplace(trials->MakeRanking());
  const double headroom = best.headroom;
  return Widen(*trials, *ranking, std::move(best), headroom);
}

// A fused cell has one type throughout and a bounded state. Where it runs one step at a time, its
// parts are few enough to be widened each alone.
bool MayUnfuse(const Graph& graph, const Recipe& recipe) {
  bool any = false;
  for (const Node& node : graph.nodes) {
    if (node.op->family != &ops::kRecurrentFamily) continue;
    if (ops::ReadRecurrence(GraphNode(graph, node)).steps > 1) return false;
    any = true;
  }
  return any && recipe.calibrate && !IsPinned(recipe, "fuse_recurrent") &&
         !IsPinned(recipe, "activations");
}

// Higher is better.
std::tuple<bool, double, bool> Merit(const Trial& trial) {
  return {trial.integer_share >= kLeastIntegerShare, std::min(trial.headroom, 0.0),
          trial.integer_share >= kGoodIntegerShare};
}

}  // namespace

Recipe FirstRecipe(Recipe base, const SearchOptions& search) {
  constexpr double kValidationSplit = 0.2;
  if (!IsPinned(base, "validation_split")) base.validation_split = kValidationSplit;
  // Firmware is better off without float kernels, unless it needs them.
  if (search.target == Target::kOctavo && base.io == IoType::kFloat &&
      MayHaveFloatEnds(base, search))
    base.float_ends = true;
  return base;
}

SearchResult SearchRecipe(const Graph& graph, Recipe recipe, const QuantizeOptions& options,
                          const SearchOptions& search, const Evaluator& evaluator) {
  Trial best = SearchMixes(graph, recipe, options, search, evaluator);
  if ((best.headroom < 0 || best.integer_share < kGoodIntegerShare) &&
      options.statistics == nullptr && MayUnfuse(graph, recipe)) {
    recipe.defaults.fuse_recurrent = false;
    Trial unfused = SearchMixes(graph, recipe, options, search, evaluator);
    if (Merit(unfused) > Merit(best)) best = std::move(unfused);
  }
  best.result.clears_limits = best.headroom >= 0;
  return std::move(best.result);
}

}  // namespace octavo
