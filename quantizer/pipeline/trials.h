// The trials of the search in search.h: one calibration, and a model for each mix of types.

#pragma once

#include <set>

#include "quantizer/pipeline/search.h"
#include "quantizer/search/ranking.h"

namespace octavo {

bool AllowsFloat(const Recipe& recipe, const SearchOptions& search);

struct Trial {
  SearchResult result;
  double headroom;  // As Evaluator gives it.
  double integer_share = 1;
};

// All but the recipe must outlive it.
class Trials {
 public:
  Trials(const Graph& source, Recipe recipe, const QuantizeOptions& options,
         const SearchOptions& search, const Evaluator& evaluator);

  // The calibrated graph, whose nodes a Mix follows.
  const Graph& graph() const { return calibrated_.graph; }

  // Whether the recipe key `column_scales` would change anything.
  bool CanScaleColumns() const;

  // For the trials that follow. Calibration does not depend on it.
  void SetCompensatedRounding(bool compensated);

  Trial Try(const Mix& mix, const PassObserver& observer = {}) const;

  // Every node at `precision`, or as near as it may be. Without `forced`, even one that then
  // cannot be exported.
  Mix Uniform(Precision precision, bool forced = true) const;

  Ranking MakeRanking();

 private:
  Precision Planned(size_t node) const;
  bool IsWidened(const Mix& mix, size_t node) const { return mix[node] != Planned(node); }
  ResolvedRecipe Resolve(const Mix& mix) const;
  std::set<std::string> NotExportable(Precision precision) const;
  void FindOptions();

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

}  // namespace octavo
