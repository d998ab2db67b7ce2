#include "quantizer/calibration/estimators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octavo {
namespace {

using Bins = std::vector<Histogram::Bin>;

constexpr int kSteps = 255;

Range Scaled(const Range& range, double low, double high) {
  return {static_cast<float>(std::max(range.min * low, -1e38)),
          static_cast<float>(std::min(range.max * high, 1e38))};
}

double SquaredError(const Bins& bins, const Range& range) {
  // What is clipped errs in one direction, so later sums do not average it out as they do rounding.
  constexpr double kClippingWeight = 2;
  const double step = (double{range.max} - range.min) / kSteps;
  double total = 0;
  for (const Histogram::Bin& bin : bins) {
    const double value = bin.center();
    const double excess = value - std::clamp<double>(value, range.min, range.max);
    const double rounding = std::abs(value) < step / 2 ? value * value : step * step / 12;
    total += bin.count * (rounding + kClippingWeight * excess * excess);
  }
  return total;
}

// Searches each end in turn.
Range LeastSquares(const Bins& bins, const Range& whole, bool symmetric) {
  Range best = whole;
  double least = SquaredError(bins, best);
  for (int round = 0; round < (symmetric || whole.min == 0 ? 1 : 4); ++round) {
    const Range start = best;
    for (double share = 1; share > 0x1p-8; share *= 0.96) {
      Range trial = Scaled(whole, share, share);
      if (!symmetric && round % 2 == 0) trial.min = start.min;
      if (!symmetric && round % 2 == 1) trial.max = start.max;
      const double error = SquaredError(bins, trial);
      if (error >= least) continue;
      least = error;
      best = trial;
    }
  }
  return best;
}

Range Percentile(const Bins& bins, double percentile) {
  double total = 0;
  for (const Histogram::Bin& bin : bins) total += bin.count;
  const double tail = total * (1 - percentile / 100);
  Range range;
  double below = 0;
  for (const Histogram::Bin& bin : bins) {
    if (below + bin.count > tail && below < total - tail) {
      range = Union(range, {static_cast<float>(bin.low), static_cast<float>(bin.high)});
    }
    below += bin.count;
  }
  return range;
}

// The Kullback-Leibler divergence between the first `kept` bins, with the rest piled onto the last,
// and those bins averaged within each of `levels` groups.
double Divergence(std::span<const double> counts, size_t kept, size_t levels) {
  const double inside =
      std::accumulate(counts.begin(), counts.begin() + std::ssize(counts.first(kept)), 0.0);
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  double divergence = 0;
  for (size_t level = 0; level < levels; ++level) {
    const size_t begin = level * kept / levels;
    const auto group = counts.subspan(begin, (level + 1) * kept / levels - begin);
    const auto filled = std::ranges::count_if(group, [](double count) { return count > 0; });
    const double mean = std::accumulate(group.begin(), group.end(), 0.0) /
                        static_cast<double>(std::max<int64_t>(filled, 1));
    for (size_t i = 0; i < group.size(); ++i) {
      const double share = (group[i] + (begin + i + 1 == kept ? total - inside : 0)) / total;
      if (share > 0) divergence += share * std::log(share / std::max(mean / inside, 1e-12));
    }
  }
  return divergence;
}

// One value that is very common, such as what a blank background gives, loses nothing by rounding.
// The divergence would still count it as smeared over its step, and clip to make that step finer.
// So no bin may be denser than the median of those around it.
Bins WithoutSpikes(const Bins& bins) {
  constexpr size_t kReach = 4;
  const auto width = [](const Histogram::Bin& bin) { return std::max(bin.high - bin.low, 1e-45); };
  Bins smooth = bins;
  for (size_t i = kReach; i + kReach < bins.size(); ++i) {
    std::vector<double> densities;
    for (const auto& bin : std::span(bins).subspan(i - kReach, 2 * kReach + 1))
      densities.push_back(bin.count / width(bin));
    std::ranges::nth_element(densities, densities.begin() + kReach);
    smooth[i].count = std::min(bins[i].count, densities[kReach] * width(bins[i]));
  }
  return smooth;
}

Range LeastEntropyLoss(const Bins& bins, const Range& whole) {
  constexpr size_t kBins = 2048;
  const double width = std::max<double>(-whole.min, whole.max) / kBins;
  std::vector<double> counts(kBins);
  for (const Histogram::Bin& bin : WithoutSpikes(bins)) {
    if (bin.center() == 0) continue;  // Zero is exact in every range.
    const auto index = [&](double edge) {
      return std::min(static_cast<size_t>(std::abs(edge) / width), kBins - 1);
    };
    const size_t first = std::min(index(bin.low), index(bin.high));
    const size_t last = std::max(index(bin.low), index(bin.high));
    for (size_t i = first; i <= last; ++i)
      counts[i] += bin.count / static_cast<double>(last - first + 1);
  }
  const size_t levels = whole.min < 0 && whole.max > 0 ? 128 : 256;
  const auto cut = [&](size_t kept) {
    const auto limit = static_cast<float>(width * static_cast<double>(kept));
    return Range{std::max(whole.min, -limit), std::min(whole.max, limit)};
  };
  // The divergence counts clipped values, but not how far off they are.
  const double tolerated = 4 * SquaredError(bins, LeastSquares(bins, whole, false));
  size_t best = kBins;
  double least = Divergence(counts, best, levels);
  for (size_t kept = kBins - 16; kept >= levels; kept -= 16) {
    const double divergence = Divergence(counts, kept, levels);
    if (!(divergence < least) || SquaredError(bins, cut(kept)) > tolerated) continue;
    least = divergence;
    best = kept;
  }
  return cut(best);
}

// Data that was once 8-bit, such as an image, lies on a grid that int8 can hold without any error.
std::optional<Range> ExactGrid(const std::vector<float>& levels, const Range& whole) {
  if (levels.size() < 2) return {};
  const double width = double{whole.max} - whole.min;
  for (int steps = kSteps; steps > 0; --steps) {
    const double step = width / steps;
    const auto on_grid = [&](float level) {
      return std::abs(std::remainder(level, step)) < step / 12;
    };
    if (std::ranges::all_of(levels, on_grid)) {
      // Codes that are left over go to whichever sides the data has.
      const int spare = kSteps - steps;
      const int below = whole.min == 0 ? 0 : (whole.max == 0 ? spare : spare / 2);
      return Range{static_cast<float>(whole.min - below * step),
                   static_cast<float>(whole.max + (spare - below) * step)};
    }
  }
  return {};
}

Range Estimate(const Histogram& histogram, const NodeSettings& settings) {
  Range whole = histogram.range;
  if (whole.min == whole.max || settings.estimator == Estimator::kMinMax) return whole;
  const Bins bins = histogram.Bins();
  if (settings.estimator == Estimator::kPercentile) return Percentile(bins, settings.percentile);
  if (settings.activations == Precision::kInt16) return whole;
  if (settings.estimator == Estimator::kEntropy) return LeastEntropyLoss(bins, whole);
  if (settings.symmetric) {
    whole = Union(whole, {-whole.max, -whole.min});
  } else if (histogram.levels &&
             histogram.levels->size() > 16) {  // A few values fit some grid by chance.
    if (const std::optional<Range> grid = ExactGrid(*histogram.levels, whole)) return *grid;
  }
  return LeastSquares(bins, whole, settings.symmetric);
}

}  // namespace

Range EstimateRange(const Histogram& histogram, const NodeSettings& settings) {
  const double headroom = settings.activations == Precision::kInt16 ? settings.headroom : 1;
  return Scaled(Estimate(histogram, settings), headroom, headroom);
}

}  // namespace octavo
