#include "quantizer/pipeline/search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/ir/summary.h"
#include "graph/recurrent/expand.h"
#include "quantizer/pipeline/trials.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/fake_quant.h"
#include "runtime/ops/recurrent.h"

namespace octavo {
namespace {

using enum Precision;

bool MayHaveFloatEnds(const Recipe& recipe, const SearchOptions& search) {
  return search.target != Target::kTflite && AllowsFloat(recipe, search) && recipe.calibrate &&
         !IsPinned(recipe, "activations") && !IsPinned(recipe, "float_ends");
}

// Each trial fits the whole model, so a large one gets few to find the very fewest steps with.
int CountRefinements(const Graph& graph) {
  return static_cast<int>(std::min<int64_t>(1'000'000'000 / (Macs(graph) + 1), 6));
}

// A recurrent node is slow to calibrate, and has no weights that are fitted to the samples.
bool IsWorthRefitting(const Graph& graph) {
  constexpr size_t kMostWeightBytes = 8 << 20;
  size_t bytes = 0;
  for (const Tensor& tensor : graph.tensors) bytes += tensor.data ? tensor.data->size() : 0;
  return bytes <= kMostWeightBytes && CountRefinements(graph) > 0 &&
         std::ranges::none_of(graph.nodes, IsRecurrent);
}

// Takes more steps until a trial passes, and then narrows in on the fewest that do. The
// sensitivities say where to try next, and the bounds keep a poor estimate from taking long.
Trial Widen(const Trials& trials, const Ranking& ranking, Trial best, double first_headroom,
            size_t unseen_samples) {
  // A model that needs widening has outliers, of which other samples will hold larger ones.
  constexpr double kMarginDb = 2;
  constexpr double kNegligibleDb = 0.5;
  constexpr double kNegligibleCost = 1.03;
  const auto cost = [&](size_t steps) { return CostOf(trials.graph(), ranking.MixAfter(steps)); };
  const int refinements = CountRefinements(trials.graph());
  // A large model aims higher and settles for less, to be done in a trial or two.
  const bool large = refinements == 0;
  // But its error can differ by 15 dB between samples, and a few will hardly hold the worst.
  constexpr size_t kFewSamples = 8;
  const double doubt = large && unseen_samples < kFewSamples ? 4 : 0;
  const double enough = large ? doubt : kMarginDb;
  const double aim = kMarginDb + (large ? 3 : 1) + doubt;
  std::optional<Mix> all_int16;
  if (large) all_int16 = trials.Uniform(kInt16);

  std::map<size_t, double> headrooms = {{0, first_headroom}};
  size_t high = 0;  // The steps of `best`.
  size_t last = 0;
  for (int turn = 4; best.headroom < enough && last < ranking.size(); --turn) {
    // A wider margin is not worth more than a quarter of the work in float. Past that, a large
    // model would leap far, so it gives up the decibel that headroom allows beyond chance.
    if (last == ranking.good_steps() && best.headroom >= (large ? -1 : 0)) break;
    const size_t least = last + std::max<size_t>((ranking.size() - last) >> std::max(turn, 0), 1);
    const size_t most = last < ranking.good_steps() ? ranking.good_steps() : ranking.size();
    last = std::min(
        std::max(ranking.StepsToGain(last, aim - std::max(headrooms[last], -30.0)), least), most);
    // A long leap may overshoot, and nothing would refine it.
    if (all_int16 && CostOf(trials.graph(), *all_int16) < cost(last)) {
      if (Trial trial = trials.Try(*all_int16); trial.headroom >= enough) return trial;
      all_int16.reset();
    }
    Trial trial = trials.Try(ranking.MixAfter(last));
    headrooms[last] = trial.headroom;
    const bool first_to_pass = best.headroom < 0 && trial.headroom >= 0;
    if (!first_to_pass && trial.headroom < std::min(best.headroom + kNegligibleDb, enough))
      continue;
    best = std::move(trial);
    high = last;
  }
  if (high == 0) return best;

  double goal = best.headroom >= kMarginDb ? kMarginDb : best.headroom - kNegligibleDb;
  if (best.headroom >= 0) goal = std::max(goal, 0.0);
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

// Notes why each node was widened.
Trial Explain(Trial trial, const Graph& graph, const Ranking& ranking) {
  for (WidenedNode& node : trial.result.summary.widened) {
    const auto place = std::ranges::find(graph.nodes, node.name, &Node::name);
    node.error_share = ranking.ErrorShare(place - graph.nodes.begin());
  }
  return trial;
}

// Compensated rounding serves the typical row. Where the outputs hang on an untypical one, such as
// a class token, it can do harm.
Trial TryPlainRounding(Trials& trials, Trial compensated) {
  constexpr double kClearGainDb = 1;
  trials.SetCompensatedRounding(false);
  Trial plain = trials.Try(trials.Uniform(kInt8));
  if (plain.headroom > compensated.headroom + kClearGainDb) return plain;
  trials.SetCompensatedRounding(true);
  return compensated;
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
  const auto widen = [&](Trial first, double headroom) {
    return Explain(Widen(*trials, *ranking, std::move(first), headroom, evaluator.unseen_samples()),
                   trials->graph(), *ranking);
  };
  if (!adds_ends && !adds_columns && !options.after_pass && !recipe.defaults.row_scales &&
      CountRefinements(trials->graph()) == 0) {
    constexpr double kHopelessDb = -3;
    ranking.emplace(trials->MakeRanking());
    const double guess = evaluator.GuessHeadroom(ranking->removable_error()).value_or(0);
    if (guess < kHopelessDb) return widen({{}, -INFINITY}, guess);
  }
  Trial best = trials->Try(trials->Uniform(kInt8), options.after_pass);
  if (recipe.defaults.row_scales && !IsPinned(recipe, "compensated_rounding") &&
      std::ranges::none_of(trials->graph().nodes, IsRecurrent))
    best = TryPlainRounding(*trials, std::move(best));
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
  return widen(std::move(best), headroom);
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

bool HasTrainedRanges(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op == &ops::kFakeQuant || node.op == &ops::kQuantize;
  });
}

// Higher is better.
std::tuple<bool, double, bool> Merit(const Trial& trial) {
  return {trial.integer_share >= kLeastIntegerShare, std::min(trial.headroom, 0.0),
          trial.integer_share >= kGoodIntegerShare};
}

// The others may become firmware, which is better off without float kernels unless it needs them.
bool RunsOnHost(Target target) { return target == Target::kOctavo || target == Target::kOnnx; }

}  // namespace

Recipe FirstRecipe(const Graph& graph, Recipe base, const SearchOptions& search) {
  constexpr double kValidationSplit = 0.2;
  if (!IsPinned(base, "validation_split")) base.validation_split = kValidationSplit;
  const bool hosted = RunsOnHost(search.target);
  if (hosted && base.io == IoType::kFloat && MayHaveFloatEnds(base, search)) base.float_ends = true;
  // Around attention, scales for each row take no more time than fixed ones, and lose far less.
  if (base.float_ends && base.io == IoType::kFloat && hosted && !IsPinned(base, "row_scales") &&
      !HasTrainedRanges(graph) && HasAttention(graph, base))
    base.defaults.row_scales = true;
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

void RefitToAllSamples(const Graph& graph, QuantizeOptions options, const Evaluator& evaluator,
                       SearchResult& found) {
  if (!found.clears_limits || !found.summary.widened.empty() ||
      IsPinned(found.recipe, "validation_split") || !IsWorthRefitting(graph))
    return;
  Recipe recipe = found.recipe;
  recipe.validation_split = 0;
  options.after_pass = {};
  QuantizeResult refitted = Quantize(graph, recipe, options);
  if (evaluator.Headroom(Compile(refitted.graph)) < 0) return;
  found.recipe = std::move(recipe);
  found.quantized = std::move(refitted);
}

}  // namespace octavo
