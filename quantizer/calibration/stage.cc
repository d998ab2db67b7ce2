#include "quantizer/calibration/stage.h"

#include "quantizer/calibration/equalize.h"

namespace octavo {

Calibrated CalibrateGraph(Graph graph, const ResolvedRecipe& recipe, const Calibration& calibration,
                          const Statistics* saved, const PassObserver& observer) {
  Calibrated result{.graph = std::move(graph), .calibration = calibration};
  if (calibration.samples != nullptr && recipe.calibrate)
    result.screening = ScreenSamples(result.graph, calibration);
  result.calibration.samples = result.screening.kept.get();
  if (saved != nullptr) {  // Equalization would change the tensors that they describe.
    result.statistics = {std::shared_ptr<void>(), saved};
  } else if (result.calibration.samples != nullptr) {
    Equalize(result.graph, recipe, result.calibration);
    if (observer) observer("equalize", result.graph);
    result.statistics = std::make_shared<Statistics>(Calibrate(result.graph, result.calibration));
  } else if (!recipe.fallback_range) {
    EqualizeByWeights(result.graph, recipe);
    if (observer) observer("equalize", result.graph);
  }
  return result;
}

}  // namespace octavo
