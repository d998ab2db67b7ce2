#include "quantizer/verify/columns.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "quantizer/verify/moments.h"

namespace octavo {
namespace {

// The mean of the columns' variances in decibels. Unlike means and unlike spreads both lower it.
double MeanVarianceDb(const std::vector<Floats>& results, const Axis& axis) {
  std::vector<Moments> columns(axis.extent);
  for (const Floats& values : results) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isfinite(values[i])) columns[i / axis.stride % axis.extent].Add(values[i]);
    }
  }
  Moments decibels;
  for (const Moments& column : columns) {
    if (column.variance() > 0) decibels.Add(10 * std::log10(column.variance()));
  }
  return decibels.count > 0 ? decibels.mean : INFINITY;
}

}  // namespace

Axis FindQuantities(const Shape& shape, const std::vector<Floats>& results, const Axis& usual) {
  constexpr double kClearlyDb = 6;
  constexpr size_t kFewestRows = 8;
  Axis best = usual;
  std::optional<double> least;
  for (int i = 0; i < shape.rank(); ++i) {
    const Axis axis{static_cast<size_t>(shape[i]),
                    static_cast<size_t>(shape.elements(i + 1, shape.rank()))};
    if (axis.extent < 2 || axis.extent > kMaxQuantities || axis.stride == usual.stride ||
        results.size() * results[0].size() < kFewestRows * axis.extent)
      continue;
    if (!least) least = MeanVarianceDb(results, usual) - kClearlyDb;
    if (const double own = MeanVarianceDb(results, axis); own < *least) {
      least = own;
      best = axis;
    }
  }
  return best;
}

Axis FindFixedColumns(const TensorView& output, const Axis& usual) {
  const Shape& shape = output.shape;
  Axis best;
  for (int i = 0; i < shape.rank(); ++i) {
    const bool open_before = (output.open_axes & ((1U << i) - 1)) != 0;
    const bool open_after = output.open_axes >> (i + 1) != 0;
    if ((output.open_axes >> i & 1) != 0 || (open_before && open_after)) continue;
    const Axis axis{static_cast<size_t>(shape[i]),
                    static_cast<size_t>(shape.elements(i + 1, shape.rank())),
                    open_after ? static_cast<size_t>(shape.elements(0, i)) : 0};
    if (axis.extent == usual.extent && axis.stride == usual.stride) return axis;
    if (axis.extent > 1) best = axis;
  }
  return best;
}

std::vector<std::vector<size_t>> GroupByUnit(std::span<const double> deviations, size_t rows) {
  // By more than chance would make the spreads of one quantity differ.
  const double unlike = 2.5 * (1 + 4 / std::sqrt(static_cast<double>(rows)));
  std::vector<size_t> order;
  size_t jumps = 0;
  for (size_t column = 0; column < deviations.size(); ++column) {
    if (!(deviations[column] > 0)) continue;
    if (!order.empty()) {
      const auto [low, high] = std::minmax(deviations[order.back()], deviations[column]);
      jumps += high > unlike * low ? 1 : 0;
    }
    order.push_back(column);
  }
  std::ranges::sort(order, {}, [&](size_t column) { return deviations[column]; });
  if (order.empty() || deviations[order.back()] <= unlike * deviations[order.front()]) return {};

  // A spectrum's spreads range widely too, but change little from each column to the next, and
  // leave no gap between them.
  const bool is_table = 3 * jumps > order.size();
  std::vector<std::vector<size_t>> groups;
  for (const size_t column : order) {
    const double own = deviations[column];
    if (groups.empty() || deviations.size() <= kMaxQuantities ||
        own > 3 * unlike * deviations[groups.back().back()] ||
        (is_table && own > unlike * deviations[groups.back().front()]))
      groups.emplace_back();
    groups.back().push_back(column);
  }
  if (groups.size() == 1) return {};
  for (std::vector<size_t>& group : groups) std::ranges::sort(group);
  std::ranges::sort(groups);
  return groups;
}

}  // namespace octavo
