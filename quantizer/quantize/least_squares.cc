// The rounding is that of GPTQ (Frantar and others, 2022), in the equivalent form that needs one
// Cholesky factorization and no inverse (Chee and others, 2023).

#include "quantizer/quantize/least_squares.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "runtime/arithmetic.h"

namespace octavo {
namespace {

// Column-major, so that each of our rows is a column here.
using Matrix = Eigen::MatrixXf;
using View = Eigen::Map<Matrix>;
using ConstView = Eigen::Map<const Matrix>;

Eigen::VectorXd Means(const std::vector<double>& sums, double rows) {
  return Eigen::Map<const Eigen::VectorXd>(sums.data(), std::ssize(sums)) / rows;
}

}  // namespace

LinearFit::LinearFit(std::vector<float> weights, int32_t outputs, bool correlations)
    : weights_(std::move(weights)),
      outputs_(outputs),
      depth_(std::ssize(weights_) / outputs),
      found_sums_(depth_),
      error_sums_(depth_),
      gram_(correlations ? depth_ * depth_ : 0),
      cross_(correlations ? weights_.size() : 0) {}

void LinearFit::Add(std::span<const float> found, std::span<const float> exact) {
  const int64_t count = std::ssize(found) / depth_;
  const ConstView raw(found.data(), depth_, count);
  if (origin_.empty()) {
    origin_.resize(depth_);
    View(origin_.data(), depth_, 1) = raw.rowwise().mean();
  }
  const Matrix rows = raw.colwise() - Eigen::Map<const Eigen::VectorXf>(origin_.data(), depth_);
  const Matrix errors = ConstView(exact.data(), depth_, count) - raw;
  Eigen::Map<Eigen::VectorXd>(found_sums_.data(), depth_) += rows.rowwise().sum().cast<double>();
  Eigen::Map<Eigen::VectorXd>(error_sums_.data(), depth_) += errors.rowwise().sum().cast<double>();
  rows_ += static_cast<double>(count);
  if (gram_.empty()) return;
  View(gram_.data(), depth_, depth_).selfadjointView<Eigen::Lower>().rankUpdate(rows);
  const Matrix inherited = errors.transpose() * ConstView(weights_.data(), depth_, outputs_);
  View(cross_.data(), depth_, outputs_).noalias() += rows * inherited;
}

std::vector<float> LinearFit::RoundWithCompensation(std::span<const float> scales,
                                                    CodeRange codes) const {
  // The damping grows as rows get scarce, where the correlations are mostly chance.
  constexpr double kDamping = 0.003;
  constexpr double kScarcityDamping = 0.3;
  const ConstView weights(weights_.data(), depth_, outputs_);
  const Eigen::VectorXf mean = Means(found_sums_, rows_).cast<float>();
  Matrix covariance = ConstView(gram_.data(), depth_, depth_).selfadjointView<Eigen::Lower>();
  covariance /= static_cast<float>(rows_);
  covariance.noalias() -= mean * mean.transpose();
  const double damping = kDamping + kScarcityDamping * static_cast<double>(depth_) / rows_;
  covariance.diagonal().array() += static_cast<float>(damping * covariance.diagonal().mean());
  const Eigen::LLT<Eigen::Ref<Matrix>> factors(covariance);

  Matrix cross = ConstView(cross_.data(), depth_, outputs_) / static_cast<float>(rows_);
  const Eigen::VectorXf mean_error = weights.transpose() * Means(error_sums_, rows_).cast<float>();
  cross.noalias() -= mean * mean_error.transpose();
  Matrix targets = (weights + factors.solve(cross)).transpose();
  if (factors.info() != Eigen::Success || !targets.allFinite())
    return weights_;  // The inputs never vary.

  // With covariance = L L', the loss is the sum over k of (L(k.., k) . error(k..))^2. So go from
  // the last input to the first, and let each cancel what the later ones put into its term.
  constexpr int64_t kBlock = 64;
  const auto& lower = factors.matrixLLT();
  Matrix errors(outputs_, depth_);
  std::vector<float> rounded(weights_.size());
  for (int64_t end = depth_; end > 0; end -= kBlock) {
    const int64_t begin = std::max<int64_t>(end - kBlock, 0);
    const Matrix carried =
        errors.rightCols(depth_ - end) * lower.block(end, begin, depth_ - end, end - begin);
    for (int64_t k = end - 1; k >= begin; --k) {
      const Eigen::VectorXf pull =
          carried.col(k - begin) +
          errors.middleCols(k + 1, end - k - 1) * lower.col(k).segment(k + 1, end - k - 1);
      for (int64_t output = 0; output < outputs_; ++output) {
        const float wanted = targets(output, k) + pull[output] / lower(k, k);
        const float value =
            scales[output] * static_cast<float>(QuantizeValue(wanted, scales[output], {0, codes}));
        rounded[output * depth_ + k] = value;
        errors(output, k) = targets(output, k) - value;
      }
    }
  }
  return rounded;
}

std::vector<float> LinearFit::BiasShifts(std::span<const float> rounded) const {
  std::vector<float> shifts;
  for (int64_t output = 0; output < outputs_; ++output) {
    double shift = 0;
    for (int64_t k = 0; k < depth_; ++k) {
      const double weight = weights_[output * depth_ + k];
      shift += weight * error_sums_[k] / rows_ +
               (weight - rounded[output * depth_ + k]) * (origin_[k] + found_sums_[k] / rows_);
    }
    shifts.push_back(static_cast<float>(shift));
  }
  return shifts;
}

}  // namespace octavo
