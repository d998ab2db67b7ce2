#include "quantizer/rewrite/blocks.h"

#include <algorithm>

#include "runtime/ops/row_scales.h"
#include "support/error.h"

namespace octavo {
namespace {

using Eigen::ArrayXf;

constexpr auto kLowest = static_cast<float>(kBlockFactors.min);
constexpr auto kHighest = static_cast<float>(kBlockFactors.max);

ArrayXf ErrorsUnder(const Eigen::Ref<const Eigen::MatrixXf>& block, const ArrayXf& steps,
                    const Eigen::Ref<const ArrayXf>& importance, CodeRange codes) {
  const ArrayXf inverses = steps.inverse();
  ArrayXf errors = ArrayXf::Zero(steps.size());
  ArrayXf wanted;
  for (int64_t k = 0; k < block.cols(); ++k) {
    wanted = block.col(k).array() * inverses;
    const auto inside =
        wanted.max(static_cast<float>(codes.min)).min(static_cast<float>(codes.max));
    errors +=
        importance[k] * (wanted - (inside + ops::kRoundingBias - ops::kRoundingBias)).square();
  }
  return errors * steps.square();
}

}  // namespace

ArrayXf ChooseRowScales(const Eigen::MatrixXf& rows, CodeRange codes) {
  // Whatever its sign, a weight can take the lowest code with a factor as large as the lowest.
  const float reach = kLowest * static_cast<float>(codes.min);
  ArrayXf peaks = ArrayXf::Zero(rows.rows());
  for (const auto& column : rows.colwise()) peaks = peaks.max(column.array().abs());
  return (peaks / reach).max(1e-18F);
}

// 4-bit codes reach from -8 to 7, so a factor's sign decides which side gets the longer half.
BlockFactors ChooseFactors(const Eigen::Ref<const Eigen::MatrixXf>& block, const ArrayXf& scales,
                           const Eigen::Ref<const ArrayXf>& importance, CodeRange codes) {
  ArrayXf lows = ArrayXf::Zero(scales.size());
  ArrayXf highs = lows;
  for (const auto& column : block.colwise()) {
    lows = lows.max(-column.array());
    highs = highs.max(column.array());
  }
  BlockFactors best{ArrayXf::Ones(scales.size()), ArrayXf::Constant(scales.size(), INFINITY)};
  const auto consider = [&](const ArrayXf& factors) {
    const ArrayXf errors = ErrorsUnder(block, factors * scales, importance, codes);
    best.factors = (errors < best.errors).select(factors, best.factors);
    best.errors = best.errors.min(errors);
  };
  // The size of the factor under which nothing is clipped.
  const auto spanning = [&](const ArrayXf& below, const ArrayXf& above) -> ArrayXf {
    return (below / static_cast<float>(-codes.min)).max(above / static_cast<float>(codes.max)) /
           scales;
  };
  if (codes.min == -codes.max) {
    consider(spanning(lows, highs).ceil().max(1).min(kHighest));
    return best;
  }
  const ArrayXf positive = spanning(lows, highs).rint();
  const ArrayXf negative = spanning(highs, lows).rint();
  for (const float offset : {0.0F, -1.0F, 1.0F, -2.0F}) {
    consider((positive + offset).max(1).min(kHighest));
    consider((-negative - offset).min(-1).max(kLowest));
  }
  return best;
}

Quantization ChooseBlockScales(std::span<const float> matrix, int32_t depth, int32_t block,
                               CodeRange codes) {
  const auto all = RowMajorMatrix::Map(matrix.data(), std::ssize(matrix) / depth, depth);
  if (!all.allFinite()) throw Error("a weight is not finite");
  const int64_t blocks = depth / block;
  Quantization result{{}, {0}, 0, Granularity::kTwoLevel, static_cast<uint16_t>(block)};
  result.factors.resize(all.rows() * blocks);
  const ArrayXf alike = ArrayXf::Ones(block);
  for (int64_t first = 0; first < all.rows(); first += kRowsAtOnce) {
    const Eigen::MatrixXf rows = all.middleRows(first, std::min(kRowsAtOnce, all.rows() - first));
    const ArrayXf scales = ChooseRowScales(rows, codes);
    result.scales.insert(result.scales.end(), scales.begin(), scales.end());
    for (int64_t b = 0; b < blocks; ++b) {
      const ArrayXf factors =
          ChooseFactors(rows.middleCols(b * block, block), scales, alike, codes).factors;
      for (int64_t row = 0; row < rows.rows(); ++row)
        result.factors[(first + row) * blocks + b] = static_cast<int8_t>(factors[row]);
    }
  }
  return result;
}

}  // namespace octavo
