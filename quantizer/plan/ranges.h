// Where a tensor's range comes from. In order: the recipe, training, calibration, the fallback.

#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "quantizer/calibration/calibrate.h"
#include "quantizer/calibration/stage.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

// By tensor, the values that later nodes can tell apart: a ReLU cuts some off, and past a point an
// integer logistic or tanh no longer changes by half a step.
std::vector<Range> FindRelevantRanges(const Graph& graph,
                                      const std::function<Precision(const Node&)>& precision_of);

class TensorRanges {
 public:
  // An Error if the recipe gives a range to an input that is not there.
  TensorRanges(const Calibrated& calibrated, const ResolvedRecipe& recipe);

  // For the activation type of `settings`. Empty if nothing gives one.
  std::optional<Range> Find(TensorId id, const NodeSettings& settings);
  // The same for a tensor inside a recurrent node, such as its "cell". An Error if nothing gives
  // one.
  Range FindInner(const Node& node, const std::string& role, const NodeSettings& settings) const;
  // Whether the recipe names a range for it.
  bool IsGiven(TensorId id) const { return given_.contains(id); }

  // Whether an input's range comes from calibration samples of this integer type.
  bool IsCalibratedOn(TensorId input, DataType type) const;

 private:
  std::optional<Range> Estimate(TensorId id, const NodeSettings& settings);

  const Graph& graph_;
  const ResolvedRecipe& recipe_;
  const Statistics* statistics_;
  const std::map<TensorId, Range>& mask_ranges_;
  std::map<TensorId, Range> given_;
  std::vector<const Node*> producers_;
  std::vector<Range> relevant_;
  std::map<TensorId, TensorId> linked_;
  std::map<std::tuple<TensorId, Precision, bool, Estimator>, Range> estimates_;
};

// What a user of this recipe can do about a tensor that has no range.
const char* HowToGiveRanges(const ResolvedRecipe& recipe);

}  // namespace octavo
