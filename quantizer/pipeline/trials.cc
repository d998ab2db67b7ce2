#include "quantizer/pipeline/trials.h"

#include <algorithm>

#include "formats/tflite/export.h"
#include "graph/ir/summary.h"
#include "quantizer/calibration/column_scales.h"
#include "quantizer/calibration/sample_inputs.h"
#include "quantizer/fit/fit.h"
#include "quantizer/search/sensitivity.h"
#include "runtime/ops/recurrent.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

using enum Precision;

SearchLimit FindLimit(const Recipe& recipe, const SearchOptions& search) {
  if (IsPinned(recipe, "activations")) return SearchLimit::kPinned;
  if (recipe.io != IoType::kFloat)
    return search.allow_float ? SearchLimit::kIntegerIo : SearchLimit::kNoFloat;
  return search.target == Target::kTflite ? SearchLimit::kTflite : SearchLimit::kNone;
}

}  // namespace

bool AllowsFloat(const Recipe& recipe, const SearchOptions& search) {
  return recipe.io == IoType::kFloat || search.allow_float;
}

Trials::Trials(const Graph& source, Recipe recipe, const QuantizeOptions& options,
               const SearchOptions& search, const Evaluator& evaluator)
    : source_(source),
      recipe_(std::move(recipe)),
      options_(options),
      search_(search),
      evaluator_(evaluator),
      prepared_(Prepare(source, recipe_, options.after_pass)),
      calibrated_(CalibrateGraph(std::move(prepared_.graph), prepared_.recipe, options.calibration,
                                 options.statistics, options.after_pass)),
      plan_(MakePlan(calibrated_, calibrated_.recipe)) {
  FindOptions();
}

bool Trials::CanScaleColumns() const {
  if (options_.statistics != nullptr || calibrated_.calibration.samples == nullptr) return false;
  Graph copy = graph();
  ResolvedRecipe recipe = calibrated_.recipe;
  for (const Node& node : copy.nodes) recipe.Edit(node).column_scales = true;
  const SampleSubset some(
      *calibrated_.calibration.samples,
      SpreadIndices(calibrated_.calibration.samples->size(), SamplesWithin(copy, 1e10, 8)));
  return ScaleColumns(copy, recipe, {&some, calibrated_.calibration.streaming});
}

void Trials::SetCompensatedRounding(bool compensated) {
  recipe_.defaults.compensated_rounding = compensated;
  for (size_t i = 0; i < graph().nodes.size(); ++i) {
    const Node& node = graph().nodes[i];
    plan_.nodes[i].settings.compensated_rounding =
        calibrated_.recipe.Edit(node).compensated_rounding =
            SettingsFor(recipe_, node.op->name, node.name).compensated_rounding;
  }
}

Trial Trials::Try(const Mix& mix, const PassObserver& observer) const {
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
    Rule rule{.settings = {{"activations", Name(precision)}}, .origin = "auto"};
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
                              {source_, recipe_, prepared_.expansions, calibrated_, plan, rewritten,
                               options_.statistics != nullptr});
  if (result.quantized.recipe_applied)
    result.quantized.graph.metadata[kRecipeMetadataKey] = ToToml(result.recipe);
  for (FloatNode& node : result.quantized.float_nodes) {
    if (std::ranges::count(result.summary.widened, node.name, &WidenedNode::name) > 0)
      node.reason = "the outputs need it";
  }
  const OwnedModel model = Compile(result.quantized.graph);
  const double headroom = evaluator_.Headroom(model);
  return {std::move(result), headroom, IntegerShare(*model)};
}

Mix Trials::Uniform(Precision precision, bool forced) const {
  Mix mix;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const bool raises = precision == kInt16 && nodes_[i].may_be_int16;
    mix.push_back(raises ? kInt16 : (forced ? nodes_[i].start : Planned(i)));
  }
  return mix;
}

Ranking Trials::MakeRanking() {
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
  const auto errors = MeasureSensitivities(calibrated_, plans,
                                           std::bind_front(&Evaluator::ErrorWeights, &evaluator_));
  std::vector<NodeOptions> nodes = nodes_;
  for (size_t i = 0; i < nodes.size(); ++i) {
    // What int16 leaves of a layer's error is its weights', and fitting removes most of that.
    constexpr double kLeftByFitting = 0.125;
    const bool fitted = graph().nodes[i].op->family == &ops::kWeightedSumFamily &&
                        plan_.nodes[i].settings.compensated_rounding;
    const double removed = fitted ? (1 - kLeftByFitting) * std::min(errors[0][i], errors[1][i]) : 0;
    nodes[i].int8_error = errors[0][i] - removed;
    nodes[i].int16_error = errors[1][i] - removed;
  }
  return {graph(), std::move(nodes), recipe_.float_ends};
}

Precision Trials::Planned(size_t node) const {
  return plan_.nodes[node].quantized ? plan_.nodes[node].settings.activations : kFloat;
}

ResolvedRecipe Trials::Resolve(const Mix& mix) const {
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

std::set<std::string> Trials::NotExportable(Precision precision) const {
  return FindInexpressibleNodes(
      Rewrite(graph(), MakePlan(calibrated_, Resolve(Uniform(precision))), {}).graph,
      search_.runtime);
}

void Trials::FindOptions() {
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

}  // namespace octavo
