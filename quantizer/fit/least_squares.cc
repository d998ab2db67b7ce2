// The rounding is that of GPTQ (Frantar and others, 2022), in the equivalent form that needs one
// Cholesky factorization (Chee and others, 2023).
//
// It goes through the inputs in blocks, so its time is in proportion to the number of weights. What
// a block leaves wrong joins the error that later blocks make up for, as in the Gauss-Seidel
// method.

#include "quantizer/fit/least_squares.h"

#include <Eigen/Cholesky>

namespace octavo {
namespace {

constexpr int64_t kLargestBlock = 320;

// A least-squares problem: the move of a block's weights that best predicts the error.
struct Problem {
  Problem operator+(const Problem& other) const {
    return {count + other.count, gram + other.gram, cross + other.cross};
  }

  // The damping grows as windows get scarce, where the correlations are mostly chance.
  Eigen::LLT<Matrix> Factor() const {
    constexpr float kDamping = 0.003F;
    constexpr float kScarcityDamping = 0.6F;
    const float damping =
        kDamping + kScarcityDamping * static_cast<float>(gram.rows()) / static_cast<float>(count);
    Matrix damped = gram;
    damped.diagonal().array() += damping * gram.diagonal().mean();
    return Eigen::LLT<Matrix>(damped);
  }

  Matrix Solve(const Eigen::LLT<Matrix>& factors, Products& products) const {
    if (cross.cols() <= gram.rows()) return factors.solve(cross);
    return products(factors.solve(Matrix::Identity(gram.rows(), gram.rows())), cross);
  }

  int64_t count;
  Matrix gram;
  Matrix cross;
};

// How much of the fitted move to make, from 0 to 1. A wide layer can fit noise, which on other
// samples adds as much error as it seemed to remove, layer after layer. So each half of the samples
// fits a move, and the other half says which multiple of it is best.
float TrustedShare(const std::array<Problem, 2>& halves, Products& products) {
  if (halves[1].count == 0) return 0;
  float slope = 0;
  float curvature = 0;
  for (size_t half = 0; half < 2; ++half) {
    const Matrix move = halves[half].Solve(halves[half].Factor(), products);
    if (!move.allFinite()) continue;
    const Problem& other = halves[1 - half];
    slope += move.cwiseProduct(other.cross).sum();
    curvature += move.cwiseProduct(products(other.gram, move)).sum();
  }
  if (!(slope > 0)) return 0;
  // All the samples have half the noise of either half: the formula of Spearman and Brown.
  return slope < curvature ? 2 * slope / (slope + curvature) : 1;
}

// With covariance = L L', the loss is the sum over k of (L(k.., k) . error(k..))^2. So go from the
// last input to the first, and let each cancel what the later ones put into its term. The targets
// and the result are [outputs, depth].
Matrix Round(const Matrix& targets, const Matrix& lower, std::span<const float> scales,
             CodeRange codes) {
  constexpr int64_t kStrip = 32;
  const int64_t depth = targets.cols();
  const Eigen::Map<const Eigen::ArrayXf> steps(scales.data(), targets.rows());
  Matrix errors(targets.rows(), depth);
  Matrix rounded(targets.rows(), depth);
  for (int64_t end = depth; end > 0; end -= kStrip) {
    const int64_t begin = std::max<int64_t>(end - kStrip, 0);
    Matrix pulls =
        errors.rightCols(depth - end) * lower.block(end, begin, depth - end, end - begin);
    for (int64_t k = end - 1; k >= begin; --k) {
      auto pull = pulls.col(k - begin);
      pull.noalias() +=
          errors.middleCols(k + 1, end - k - 1) * lower.col(k).segment(k + 1, end - k - 1);
      const auto wanted = (targets.col(k) + pull / lower(k, k)).array() / steps;
      rounded.col(k) =
          steps *
          wanted.max(static_cast<float>(codes.min)).min(static_cast<float>(codes.max)).rint();
      errors.col(k) = targets.col(k) - rounded.col(k);
    }
  }
  return rounded;
}

}  // namespace

LinearFit::LinearFit(Matrix weights, const std::array<int64_t, 2>& counts, Products& products)
    : weights_(std::move(weights)),
      counts_(counts),
      products_(products),
      windows_(weights_.rows(), counts[0] + counts[1]),
      errors_(windows_.cols(), weights_.cols()),
      window_sums_(Eigen::VectorXd::Zero(weights_.rows())),
      error_sums_(Eigen::VectorXd::Zero(weights_.cols())) {}

void LinearFit::Add(const Eigen::Ref<const Matrix>& found, const Eigen::Ref<const Matrix>& exact) {
  windows_.middleCols(added_, found.cols()) = found;
  auto errors = errors_.middleRows(added_, found.cols());
  errors = products_(exact - found, weights_);
  for (int64_t i = 0; i < found.cols(); ++i) window_sums_ += found.col(i).cast<double>();
  error_sums_ += errors.colwise().sum().transpose().cast<double>();
  added_ += found.cols();
}

Matrix LinearFit::RoundWithCompensation(std::span<const float> scales, CodeRange codes) {
  // The means are left to the bias.
  windows_.colwise() -= (window_sums_ / added_).cast<float>().eval();
  errors_.rowwise() -= (error_sums_ / added_).cast<float>().transpose().eval();
  const int64_t depth = weights_.rows();
  const int64_t blocks = (depth + kLargestBlock - 1) / kLargestBlock;
  Matrix result = weights_;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t begin = block * depth / blocks;
    const int64_t size = (block + 1) * depth / blocks - begin;
    const auto inputs = windows_.middleRows(begin, size);
    const auto pose = [&](int64_t first, int64_t count) {
      const Matrix columns = inputs.middleCols(first, count).transpose();
      return Problem{count, products_(columns, columns),
                     products_(columns, errors_.middleRows(first, count))};
    };
    const std::array halves = {pose(0, counts_[0]), pose(counts_[0], counts_[1])};
    const Problem whole = halves[0] + halves[1];
    const Eigen::LLT<Matrix> factors = whole.Factor();
    Matrix targets = weights_.middleRows(begin, size);
    if (const float share = TrustedShare(halves, products_); share > 0)
      targets += share * whole.Solve(factors, products_);
    // Inputs that never vary leave it to the bias.
    const bool solved =
        factors.info() == Eigen::Success && targets.allFinite() && factors.matrixLLT().allFinite();
    if (!solved) targets = weights_.middleRows(begin, size);
    result.middleRows(begin, size) =
        Round(targets.transpose(),
              solved ? factors.matrixLLT() : Matrix::Identity(size, size).eval(), scales, codes)
            .transpose();
    if (block + 1 < blocks)
      errors_ -=
          products_(inputs, result.middleRows(begin, size) - weights_.middleRows(begin, size));
  }
  return result;
}

Eigen::VectorXd LinearFit::BiasShifts(const Matrix& rounded) const {
  Eigen::VectorXd shifts = error_sums_;
  for (int64_t c = 0; c < shifts.size(); ++c)
    shifts[c] += (weights_.col(c) - rounded.col(c)).cast<double>().dot(window_sums_);
  return shifts / added_;
}

}  // namespace octavo
