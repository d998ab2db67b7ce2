// Where a tensor's range comes from. In order: the recipe, training, calibration, the fallback.

#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "quantizer/calibration/calibrate.h"
#include "quantizer/calibration/masks.h"
#include "quantizer/recipe/resolved.h"

namespace octavo {

// The values of each tensor that later nodes can tell apart: a ReLU cuts some off, and past a point
// a logistic or a tanh no longer changes by half a step.
class RelevantRanges {
 public:
  explicit RelevantRanges(const Graph& graph);

  // `wide` is for steps of 16 bits, not 8.
  Range Of(TensorId id, bool wide) const { return ranges_[wide ? 1 : 0][Index(id)]; }

 private:
  std::vector<Range> ranges_[2];
};

class TensorRanges {
 public:
  // `statistics` may be null. An Error if the recipe gives a range to an input that is not there.
  TensorRanges(const Graph& graph, const ResolvedRecipe& recipe, const Statistics* statistics,
               std::span<const StateLink> links);

  // For the activation type of `settings`. Empty if nothing gives one.
  std::optional<Range> Find(TensorId id, const NodeSettings& settings);
  // The same for a tensor inside a recurrent node, such as its "cell". An Error if nothing gives
  // one.
  Range FindInner(const Node& node, const std::string& role, const NodeSettings& settings) const;
  // Whether the recipe names a range for it.
  bool IsGiven(TensorId id) const { return given_.contains(id); }

  // Whether an input's range comes from calibration samples of this integer type.
  bool IsCalibratedOn(TensorId input, DataType type) const;

  bool IsMask(TensorId id) const { return masks_.parts.contains(id); }

  // The share of its calibrated values, zeros aside, that would round to zero.
  double UnderflowShare(TensorId id, const NodeSettings& settings);

 private:
  std::optional<Range> Masking(TensorId id, const NodeSettings& settings);
  std::optional<Range> Calibrated(TensorId id, const NodeSettings& settings);

  const Graph& graph_;
  const ResolvedRecipe& recipe_;
  const Statistics* statistics_;
  Masks masks_;
  std::map<TensorId, Range> given_;
  std::vector<const Node*> producers_;
  RelevantRanges relevant_;
  std::map<TensorId, TensorId> linked_;
  std::map<std::tuple<TensorId, Precision, bool, Estimator>, Range> estimates_;
};

// What a user of this recipe can do about a tensor that has no range.
const char* HowToGiveRanges(const ResolvedRecipe& recipe);

}  // namespace octavo
