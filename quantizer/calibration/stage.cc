#include "quantizer/calibration/stage.h"

#include "graph/edit/cache.h"
#include "quantizer/calibration/column_scales.h"
#include "quantizer/calibration/equalize.h"
#include "quantizer/calibration/masks.h"
#include "quantizer/calibration/smooth.h"
#include "quantizer/calibration/texts.h"

namespace octavo {

Calibrated CalibrateGraph(Graph graph, ResolvedRecipe given, const Calibration& calibration,
                          const Statistics* saved, const PassObserver& observer) {
  Calibrated result{
      .graph = std::move(graph), .recipe = std::move(given), .calibration = calibration};
  ResolvedRecipe& recipe = result.recipe;
  const bool is_decoder = IsDecoder(result.graph);
  if (calibration.samples != nullptr && recipe.calibrate) {
    result.screening =
        is_decoder
            ? Screening{std::make_unique<Texts>(Texts::Windows(result.graph, *calibration.samples)),
                        {}}
            : ScreenSamples(result.graph, calibration);
  }
  result.calibration.samples = result.screening.kept.get();
  if (is_decoder) {  // It needs no ranges.
    if (result.calibration.samples != nullptr)
      SmoothOutliers(result.graph, recipe, result.calibration);
    if (observer) observer("equalize", result.graph);
  } else if (saved != nullptr) {  // Equalization would change the tensors that they describe.
    result.statistics = {std::shared_ptr<void>(), saved};
  } else if (result.calibration.samples != nullptr) {
    ScaleColumns(result.graph, recipe, result.calibration);
    Equalize(result.graph, recipe, result.calibration);
    SmoothOutliers(result.graph, recipe, result.calibration);
    if (observer) observer("equalize", result.graph);
    result.statistics = std::make_shared<Statistics>(Calibrate(result.graph, result.calibration));
  } else if (!recipe.fallback_range) {
    EqualizeByWeights(result.graph, recipe);
    if (observer) observer("equalize", result.graph);
  }
  result.mask_ranges = ClampMasks(result.graph, result.statistics.get(), recipe.fallback_range);
  return result;
}

}  // namespace octavo
