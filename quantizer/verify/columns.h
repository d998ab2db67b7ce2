// The columns of an output: the axis along which it has its classes, or its different quantities.

#pragma once

#include <span>
#include <vector>

#include "graph/ir/attributes.h"
#include "quantizer/verify/origins.h"

namespace octavo {

// More columns than this are never judged each alone.
inline constexpr size_t kMaxQuantities = 32;

// Where an element comes once the columns are the last axis.
inline size_t PlaceInRows(const Axis& columns, size_t element) {
  const size_t line = element / columns.stride;
  return (line / columns.extent * columns.stride + element % columns.stride) * columns.extent +
         line % columns.extent;
}

template <typename T>
std::vector<T> ToRows(const Axis& columns, std::span<const T> values) {
  std::vector<T> rows(values.size());
  const Axis axis = columns.Within(values.size());
  for (size_t i = 0; i < values.size(); ++i) rows[PlaceInRows(axis, i)] = values[i];
  return rows;
}

// `usual`, unless another short axis sets the results far more apart, by their means or spreads.
Axis FindQuantities(const Shape& shape, const std::vector<Floats>& results, const Axis& usual);

// `usual` if it is fixed, for an output whose `open_axes` vary. Otherwise another that is, or none.
Axis FindFixedColumns(const TensorView& output, const Axis& usual);

// Takes each column's standard deviation over so many rows, and gives the groups of columns that
// are in different units. Empty if all are one quantity. Columns that never vary are in no group.
std::vector<std::vector<size_t>> GroupByUnit(std::span<const double> deviations, size_t rows);

}  // namespace octavo
