#include "quantizer/fit/covariance.h"

#include <algorithm>
#include <numeric>

#include "quantizer/calibration/row_weights.h"
#include "quantizer/fit/rounding.h"
#include "quantizer/rewrite/blocks.h"

namespace octavo {
namespace {

// Calls work(first, count) for parts of `total` that do not depend on the number of threads.
template <typename Work>
void InParts(ThreadPool& pool, int64_t total, const Work& work) {
  pool.ForEach(static_cast<int>((total + kRowsAtOnce - 1) / kRowsAtOnce), [&](int index) {
    work(index * kRowsAtOnce, std::min(kRowsAtOnce, total - index * kRowsAtOnce));
  });
}

// The inputs that vary most go last, and so are rounded first, while most others are free. Blocks
// move as a whole, so that each can get its factor from the values that it has by then.
std::vector<int64_t> OrderInputs(const Eigen::VectorXf& variances, int32_t block) {
  const int64_t size = std::max(block, 1);
  const Eigen::VectorXf peaks =
      variances.reshaped(size, variances.size() / size).colwise().maxCoeff();
  std::vector<int64_t> order(variances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](int64_t k) { return std::tuple(peaks[k / size], k / size, variances[k], k); });
  return order;
}

}  // namespace

CovarianceFit::CovarianceFit(int64_t depth, int64_t drifts, Products& products, ThreadPool& pool)
    : products_(products),
      pool_(pool),
      mean_row_(Eigen::VectorXf::Zero(depth)),
      mean_drift_(Eigen::VectorXf::Zero(drifts)),
      gram_(Matrix::Zero(depth, depth)),
      cross_(Matrix::Zero(depth, drifts)) {}

void CovarianceFit::Add(Matrix rows, Matrix drift) {
  const Eigen::VectorXf weights = RowWeights(rows.colwise().norm().transpose(), kLargestToken);
  if (count_ == 0) centre_ = rows * weights.cwiseAbs2() / weights.squaredNorm();
  rows.colwise() -= centre_;
  const Matrix inputs = weights.asDiagonal() * rows.transpose();
  const Matrix drifts = weights.asDiagonal() * drift.transpose();
  count_ += rows.cols();
  total_weight_ += weights.squaredNorm();
  mean_row_ += inputs.transpose() * weights;
  mean_drift_ += drifts.transpose() * weights;
  // Only the lower half is needed.
  constexpr int64_t kPanel = 384;
  const int64_t depth = gram_.rows();
  for (int64_t first = 0; first < depth; first += kPanel) {
    const int64_t count = std::min(kPanel, depth - first);
    gram_.block(first, 0, count, first + count) +=
        products_(inputs.middleCols(first, count), inputs.leftCols(first + count));
  }
  cross_ += products_(drifts, inputs).transpose();
}

void CovarianceFit::AddChecks(Matrix rows, Matrix drift) {
  check_rows_ = std::move(rows);
  check_drift_ = std::move(drift);
}

void CovarianceFit::Finish() {
  const auto total = static_cast<float>(total_weight_);
  mean_row_ /= total;
  mean_drift_ /= total;
  gram_ = Matrix(gram_.selfadjointView<Eigen::Lower>()) / total - mean_row_ * mean_row_.transpose();
  cross_ = cross_ / total - mean_row_ * mean_drift_.transpose();
  mean_row_ += centre_;
  if (!gram_.allFinite() || !cross_.allFinite() || !mean_drift_.allFinite()) {
    gram_.setIdentity();
    cross_.setZero();
    mean_row_.setZero();
    mean_drift_.setZero();
  }
}

// The damping grows as rows get scarce, where the correlations are mostly chance. Half of it
// follows the median variance, since an input that is quiet in the samples need not be in other
// texts.
const CovarianceFit::Factorization& CovarianceFit::Factorize(int32_t block) {
  constexpr float kDamping = 0.005F;
  constexpr float kScarcityDamping = 0.4F;
  const auto [entry, added] = factorizations_.try_emplace(block);
  Factorization& own = entry->second;
  if (!added) return own;
  own.order = OrderInputs(gram_.diagonal(), block);
  own.lower = gram_(own.order, own.order);
  const float damping =
      kDamping + kScarcityDamping * static_cast<float>(gram_.rows()) / static_cast<float>(count_);
  const Eigen::ArrayXf variances = own.lower.diagonal();
  own.lower.diagonal().array() += damping * (variances + Median(variances)) / 2;
  if (Eigen::LLT<Eigen::Ref<Matrix>>(own.lower).info() != Eigen::Success) {
    own.lower.setIdentity();  // The inputs hardly vary.
    cross_.setZero();
  }
  own.lower.triangularView<Eigen::StrictlyUpper>().setZero();
  return own;
}

Matrix CovarianceFit::PredictDrift(int32_t block) {
  Matrix map = Matrix::Zero(cross_.rows(), cross_.cols());
  if (check_rows_.size() == 0) return map;
  const Factorization& own = Factorize(block);
  InParts(pool_, map.cols(), [&](int64_t first, int64_t count) {
    Matrix part = cross_(own.order, Eigen::seqN(first, count));
    own.lower.triangularView<Eigen::Lower>().solveInPlace(part);
    own.lower.transpose().triangularView<Eigen::Upper>().solveInPlace(part);
    map(own.order, Eigen::seqN(first, count)) = part;
  });
  // A fit to noise would add as much error on other rows as it seemed to remove, layer after layer.
  const Eigen::VectorXf weights =
      RowWeights(check_rows_.colwise().norm().transpose(), kLargestToken);
  const Matrix predicted =
      products_(map, (check_rows_.colwise() - mean_row_) * weights.asDiagonal());
  const Matrix actual = (check_drift_.colwise() - mean_drift_) * weights.asDiagonal();
  const float share = predicted.cwiseProduct(actual).sum() / predicted.squaredNorm();
  if (!(share > 0) || !map.allFinite()) return map.setZero();
  return map * std::min(share, 1.0F);
}

void CovarianceFit::Round(Eigen::Ref<Matrix> weights, Quantization& quantization, CodeRange codes) {
  const int32_t block = quantization.block;
  const Factorization& own = Factorize(block);
  InParts(pool_, weights.cols(), [&](int64_t first, int64_t count) {
    auto part = weights(own.order, Eigen::seqN(first, count));
    const Matrix targets = part.transpose();
    Floats& stored = quantization.scales;
    if (block == 0) {
      Eigen::ArrayXf scales = Eigen::ArrayXf::Constant(count, stored[0]);
      if (stored.size() > 1) scales = Eigen::ArrayXf::Map(&stored[first], count);
      part = RoundGreedily(targets, own.lower, scales, codes).transpose();
      return;
    }
    const Eigen::ArrayXf scales = ChooseRowScales(targets, codes);
    Matrix factors(count, targets.cols() / block);
    part = RoundInBlocks(targets, own.lower, scales, codes, factors).transpose();
    std::ranges::copy(scales, &stored[first]);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t b = 0; b < factors.cols(); ++b) {
        quantization.factors[(first + row) * factors.cols() + own.order[b * block] / block] =
            static_cast<int8_t>(factors(row, b));
      }
    }
  });
}

}  // namespace octavo
