// The rounding is that of GPTQ (Frantar and others, 2022), in the equivalent form that needs one
// Cholesky factorization and no inverse (Chee and others, 2023).

#include "quantizer/fit/least_squares.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "runtime/arithmetic.h"

namespace octavo {
namespace {

// Column-major, so that each of our rows is a column here.
using Matrix = Eigen::MatrixXf;
using View = Eigen::Map<Matrix>;
using ConstView = Eigen::Map<const Matrix>;
using Factors = Eigen::LLT<Eigen::Ref<Matrix>>;

// A least-squares problem: the move of the weights that best predicts the inherited error.
struct Problem {
  // Of the rows that any of `parts` has summed.
  Problem(std::span<const LinearFit::Sums> parts, const ConstView& weights)
      : covariance(Matrix::Zero(weights.rows(), weights.rows())),
        cross(Matrix::Zero(weights.rows(), weights.cols())) {
    using Doubles = Eigen::Map<const Eigen::VectorXd>;
    const int64_t depth = weights.rows();
    Eigen::VectorXd found = Eigen::VectorXd::Zero(depth);
    Eigen::VectorXd errors = found;
    for (const LinearFit::Sums& part : parts) {
      rows += part.rows;
      found += Doubles(part.found.data(), depth);
      errors += Doubles(part.errors.data(), depth);
      covariance += ConstView(part.gram.data(), depth, depth);
      cross += ConstView(part.cross.data(), depth, weights.cols());
    }
    const Eigen::VectorXf mean = (found / rows).cast<float>();
    const Eigen::VectorXf mean_error = weights.transpose() * (errors / rows).cast<float>();
    covariance /= static_cast<float>(rows);
    covariance.noalias() -= mean * mean.transpose();
    cross /= static_cast<float>(rows);
    cross.noalias() -= mean * mean_error.transpose();
  }

  // Overwrites the covariance. The damping grows as rows get scarce, where the correlations are
  // mostly chance.
  Matrix& Damped() {
    constexpr double kDamping = 0.003;
    constexpr double kScarcityDamping = 0.3;
    const double damping =
        kDamping + kScarcityDamping * static_cast<double>(covariance.rows()) / rows;
    covariance.diagonal().array() += static_cast<float>(damping * covariance.diagonal().mean());
    return covariance;
  }

  double rows = 0;
  Matrix covariance;  // Only the lower triangle is valid.
  Matrix cross;
};

// How much of the fitted move to make, from 0 to 1. A wide layer can fit noise, which on other
// samples adds as much error as it seemed to remove, layer after layer. So each half of the samples
// fits a move, and the other half says which multiple of it is best.
float TrustedShare(std::span<const LinearFit::Sums, 2> halves, const ConstView& weights) {
  if (halves[1].rows == 0) return 0;
  float slope = 0;
  float curvature = 0;
  for (size_t half = 0; half < 2; ++half) {
    Problem problem(halves.subspan(half, 1), weights);
    const Matrix move = Factors(problem.Damped()).solve(problem.cross);
    if (!move.allFinite()) continue;
    problem = Problem(halves.subspan(1 - half, 1), weights);
    slope += move.cwiseProduct(problem.cross).sum();
    curvature += move.cwiseProduct(problem.covariance.selfadjointView<Eigen::Lower>() * move).sum();
  }
  if (slope <= 0) return 0;
  // All the samples have half the noise of either half: the formula of Spearman and Brown.
  return slope < curvature ? 2 * slope / (slope + curvature) : 1;
}

}  // namespace

LinearFit::LinearFit(std::vector<float> weights, int32_t outputs, bool correlations)
    : weights_(std::move(weights)), outputs_(outputs), depth_(std::ssize(weights_) / outputs) {
  for (Sums& sums : halves_) {
    sums.found.resize(depth_);
    sums.errors.resize(depth_);
    sums.gram.resize(correlations ? depth_ * depth_ : 0);
    sums.cross.resize(correlations ? weights_.size() : 0);
  }
}

void LinearFit::Add(size_t half, std::span<const float> found, std::span<const float> exact) {
  Sums& sums = halves_[half];
  const int64_t count = std::ssize(found) / depth_;
  const ConstView raw(found.data(), depth_, count);
  if (origin_.empty()) {
    origin_.resize(depth_);
    View(origin_.data(), depth_, 1) = raw.rowwise().mean();
  }
  const Matrix rows = raw.colwise() - Eigen::Map<const Eigen::VectorXf>(origin_.data(), depth_);
  const Matrix errors = ConstView(exact.data(), depth_, count) - raw;
  Eigen::Map<Eigen::VectorXd>(sums.found.data(), depth_) += rows.rowwise().sum().cast<double>();
  Eigen::Map<Eigen::VectorXd>(sums.errors.data(), depth_) += errors.rowwise().sum().cast<double>();
  sums.rows += static_cast<double>(count);
  if (sums.gram.empty()) return;
  View(sums.gram.data(), depth_, depth_).selfadjointView<Eigen::Lower>().rankUpdate(rows);
  const Matrix inherited = errors.transpose() * ConstView(weights_.data(), depth_, outputs_);
  View(sums.cross.data(), depth_, outputs_).noalias() += rows * inherited;
}

std::vector<float> LinearFit::RoundWithCompensation(std::span<const float> scales,
                                                    CodeRange codes) const {
  const ConstView weights(weights_.data(), depth_, outputs_);
  const float share = TrustedShare(halves_, weights);
  Problem problem(halves_, weights);
  const Factors factors(problem.Damped());
  const Matrix targets = (weights + share * factors.solve(problem.cross)).transpose();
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
  const auto& [even, odd] = halves_;
  const double rows = even.rows + odd.rows;
  std::vector<float> shifts;
  for (int64_t output = 0; output < outputs_; ++output) {
    double shift = 0;
    for (int64_t k = 0; k < depth_; ++k) {
      const double weight = weights_[output * depth_ + k];
      const double mean = origin_[k] + (even.found[k] + odd.found[k]) / rows;
      shift += weight * (even.errors[k] + odd.errors[k]) / rows +
               (weight - rounded[output * depth_ + k]) * mean;
    }
    shifts.push_back(static_cast<float>(shift));
  }
  return shifts;
}

}  // namespace octavo
