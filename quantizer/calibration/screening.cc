#include "quantizer/calibration/screening.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/open_samples.h"

namespace octavo {
namespace {

// Marks as `outlying` the samples whose peak dwarfs that of nineteen in twenty.
void FindOutliers(const Floats& peaks, const std::string& input, const Samples& samples,
                  std::vector<bool>& outlying, std::vector<std::string>& warnings) {
  constexpr float kFactor = 32;
  if (peaks.size() < 3) return;
  Floats sorted = peaks;
  std::ranges::sort(sorted);
  const float usual = sorted[(sorted.size() - 1) * 19 / 20];
  const auto is_outlier = [&](float peak) { return usual > 0 && peak > kFactor * usual; };
  for (size_t i = 0; i < peaks.size(); ++i) outlying[i] = outlying[i] || is_outlier(peaks[i]);
  const auto first = std::ranges::find_if(peaks, is_outlier);
  if (first == peaks.end()) return;
  const auto others = std::ranges::count_if(peaks, is_outlier) - 1;
  warnings.push_back(fmt::format(
      "sample {}{} left out of calibration as an outlier: input '{}' reaches {:g} there, and about "
      "{:.3g} elsewhere",
      samples.Number(first - peaks.begin()),
      others == 0 ? " is" : fmt::format(" and {} more are", others), input, *first, usual));
}

}  // namespace

Screening ScreenSamples(const Graph& graph, const Calibration& calibration) {
  std::vector<std::string> warnings;
  const Samples& samples = *calibration.samples;
  std::vector<bool> outlying(samples.size());
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    TensorView tensor = graph.View(graph.inputs[input]);
    if (tensor.type != DataType::kFloat32 || calibration.streaming.Feeds(input)) continue;
    Floats first;
    Floats peaks;
    bool varies = false;
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      const Bytes stored = ReadSample(samples, sample, input, tensor);
      const Floats values = ToReal(tensor, stored);
      if (sample == 0) first = values;
      varies = varies || values != first;
      const auto [low, high] = std::ranges::minmax(values);
      peaks.push_back(std::max(-low, high));
    }
    const auto [low, high] = std::ranges::minmax(first);
    if (!varies && (low == high || samples.size() > 1)) {
      warnings.push_back(fmt::format(
          "the calibration data for input '{}' is {}, so its ranges will not suit real data",
          tensor.name,
          low != high ? "the same in every sample" : (low == 0 ? "all zero" : "constant")));
    }
    // A stream cannot skip a step, and loud ones among quiet ones are its nature.
    if (!calibration.streaming.enabled)
      FindOutliers(peaks, tensor.name, samples, outlying, warnings);
  }
  std::vector<size_t> kept;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!outlying[i]) kept.push_back(i);
  }
  if (kept.empty()) kept = SpreadIndices(samples.size(), samples.size());
  return {std::make_unique<SampleSubset>(samples, kept), warnings};
}

}  // namespace octavo
