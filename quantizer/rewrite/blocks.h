// Chooses two-level scales: one for each row of a matrix, and a whole factor for each block of it.
//
// Matrices are [rows, depth] and column-major, so that a vector's lanes are rows.

#pragma once

#include <Eigen/Core>

#include "graph/ir/graph.h"

namespace octavo {

// So many rows at a time stay in the L2 cache.
inline constexpr int64_t kRowsAtOnce = 64;

using RowMajorMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Under each, the largest factor spans the row's largest weight.
Eigen::ArrayXf ChooseRowScales(const Eigen::MatrixXf& rows, CodeRange codes);

struct BlockFactors {
  Eigen::ArrayXf factors;
  Eigen::ArrayXf errors;  // That they leave: the sum of squares, weighted by `importance`.
};

// For one block of each row. `importance` is by column.
BlockFactors ChooseFactors(const Eigen::Ref<const Eigen::MatrixXf>& block,
                           const Eigen::ArrayXf& scales,
                           const Eigen::Ref<const Eigen::ArrayXf>& importance, CodeRange codes);

// For a row-major matrix whose values are rounded to the nearest code.
Quantization ChooseBlockScales(std::span<const float> matrix, int32_t depth, int32_t block,
                               CodeRange codes);

}  // namespace octavo
