// The fit goes through the inputs in blocks, so its time is in proportion to the number of weights.
// What a block leaves wrong joins the error that later blocks make up for, as in the Gauss-Seidel
// method.

#include "quantizer/fit/least_squares.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <numeric>

#include "quantizer/calibration/row_weights.h"
#include "quantizer/fit/rounding.h"

namespace octavo {
namespace {

// A least-squares problem: the move of a block's weights that best predicts the error.
struct Problem {
  Problem operator+(const Problem& other) const {
    return {count + other.count, gram + other.gram, cross + other.cross};
  }

  // The damping grows as windows get scarce, where the correlations are mostly chance.
  Eigen::LLT<Matrix> Factor() const {
    constexpr float kDamping = 0.003F;
    constexpr float kScarcityDamping = 0.4F;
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

// Gives the moved weights as [outputs, depth], and the Cholesky factor to round them by.
std::pair<Matrix, Matrix> Solve(const std::array<Problem, 2>& halves, const Matrix& weights,
                                Products& products) {
  const Problem whole = halves[0] + halves[1];
  const Eigen::LLT<Matrix> factors = whole.Factor();
  Matrix targets = weights;
  if (const float share = TrustedShare(halves, products); share > 0)
    targets += share * whole.Solve(factors, products);
  if (factors.info() == Eigen::Success && targets.allFinite() && factors.matrixLLT().allFinite())
    return {targets.transpose(), factors.matrixL()};
  return {weights.transpose(),
          Matrix::Identity(weights.rows(), weights.rows())};  // The inputs never vary.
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
  count_ = static_cast<double>(added_);
}

void LinearFit::EvenOutWindows(float largest) {
  window_weights_ = RowWeights(windows_.colwise().norm().transpose(), largest);
  const Eigen::VectorXf squares = window_weights_.square();
  count_ = squares.cast<double>().sum();
  window_sums_ = (windows_ * squares).cast<double>();
  error_sums_ = (errors_.transpose() * squares).cast<double>();
}

Matrix LinearFit::RoundWithCompensation(Eigen::ArrayXf& scales, bool free_scales, CodeRange codes) {
  // At 4 bits the weights' error is most of a model's, and worth a search as far as time allows.
  constexpr double kSearchWork = 4e8;
  constexpr double kWidestBeam = 64;
  const int64_t depth = weights_.rows();
  const auto width =
      codes.max > 7 ? 0
                    : static_cast<int>(std::min(
                          kSearchWork / static_cast<double>(weights_.size() * depth), kWidestBeam));
  const int64_t largest_block = width > 0 ? 640 : 320;
  const int64_t blocks = (depth + largest_block - 1) / largest_block;

  // The means are left to the bias.
  windows_.colwise() -= (window_sums_ / count_).cast<float>().eval();
  errors_.rowwise() -= (error_sums_ / count_).cast<float>().transpose().eval();
  if (window_weights_.size() > 0) {
    windows_.array().rowwise() *= window_weights_.transpose();
    errors_.array().colwise() *= window_weights_;
  }
  Matrix result = weights_;
  for (int64_t block = 0; block < blocks; ++block) {
    // The inputs that vary most go last, and so are rounded first, while most others are free.
    const int64_t begin = block * depth / blocks;
    std::vector<int64_t> order((block + 1) * depth / blocks - begin);
    std::iota(order.begin(), order.end(), begin);
    const Eigen::VectorXf powers = windows_.middleRows(begin, std::ssize(order))
                                       .leftCols(std::min<int64_t>(added_, 1024))
                                       .rowwise()
                                       .squaredNorm();
    std::ranges::stable_sort(order, {}, [&](int64_t k) { return powers[k - begin]; });
    const Matrix inputs = windows_(order, Eigen::all);
    const Matrix original = weights_(order, Eigen::all);

    const auto pose = [&](int64_t first, int64_t count) {
      const Matrix columns = inputs.middleCols(first, count).transpose();
      return Problem{count, products_(columns, columns),
                     products_(columns, errors_.middleRows(first, count))};
    };
    const auto [targets, lower] =
        Solve({pose(0, counts_[0]), pose(counts_[0], counts_[1])}, original, products_);
    if (width > 0 && blocks == 1 && free_scales)
      scales = RefineScales(targets, lower, scales, codes, width / 8);
    const Matrix rounded = RoundByBeamSearch(targets, lower, scales, codes, width).transpose();
    result(order, Eigen::all) = rounded;
    if (block + 1 < blocks) errors_ -= products_(inputs, rounded - original);
  }
  return result;
}

Eigen::VectorXd LinearFit::BiasShifts(const Matrix& rounded) const {
  Eigen::VectorXd shifts = error_sums_;
  for (int64_t c = 0; c < shifts.size(); ++c)
    shifts[c] += (weights_.col(c) - rounded.col(c)).cast<double>().dot(window_sums_);
  return shifts / count_;
}

}  // namespace octavo
