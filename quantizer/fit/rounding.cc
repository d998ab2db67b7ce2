#include "quantizer/fit/rounding.h"

#include <algorithm>
#include <vector>

#include "quantizer/rewrite/blocks.h"

namespace octavo {
namespace {

// One way to go on from a partial rounding.
struct Branch {
  float loss;
  int64_t beam;
  float code;
};

// In steps of the output's scale. `rows` is L', so that a row of L is contiguous.
Eigen::VectorXf SearchOne(const Eigen::VectorXf& target, const Matrix& rows, CodeRange codes,
                          int width) {
  const int64_t depth = target.size();
  // A column for each beam: the pulls on the inputs still to round, then the codes of the others.
  Matrix beams = Matrix::Zero(depth, width);
  Matrix next = beams;
  std::vector<Branch> kept = {{0, 0, 0}};
  std::vector<Branch> branches;
  for (int64_t k = depth - 1; k >= 0; --k) {
    branches.clear();
    for (int64_t beam = 0; beam < std::ssize(kept); ++beam) {
      const float wanted = target[k] + beams(k, beam) / rows(k, k);
      const float below = std::clamp(std::floor(wanted), static_cast<float>(codes.min),
                                     static_cast<float>(codes.max - 1));
      for (const float code : {below, below + 1}) {
        const float term = (wanted - code) * rows(k, k);
        branches.push_back({kept[beam].loss + term * term, beam, code});
      }
    }
    std::ranges::stable_sort(branches, {}, &Branch::loss);
    kept.assign(branches.begin(),
                branches.begin() + std::min<int64_t>(width, std::ssize(branches)));
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      next.col(i) = beams.col(kept[i].beam);
      next.col(i).head(k) += (target[k] - kept[i].code) * rows.col(k).head(k);
      next(k, i) = kept[i].code;
    }
    beams.swap(next);
  }
  return beams.col(0);
}

// steps_of(begin, pulls) gives each output's step in a strip, from the pulls of the later strips.
template <typename StepsOf>
Matrix RoundInStrips(const Matrix& targets, const Matrix& lower, CodeRange codes, int64_t strip,
                     const StepsOf& steps_of) {
  const int64_t depth = targets.cols();
  Matrix errors(targets.rows(), depth);
  Matrix rounded(targets.rows(), depth);
  for (int64_t end = depth; end > 0; end -= strip) {
    const int64_t begin = std::max<int64_t>(end - strip, 0);
    Matrix pulls =
        errors.rightCols(depth - end) * lower.block(end, begin, depth - end, end - begin);
    const Eigen::ArrayXf scales = steps_of(begin, pulls);
    for (int64_t k = end - 1; k >= begin; --k) {
      auto pull = pulls.col(k - begin);
      pull.noalias() +=
          errors.middleCols(k + 1, end - k - 1) * lower.col(k).segment(k + 1, end - k - 1);
      const auto wanted = (targets.col(k) + pull / lower(k, k)).array() / scales;
      rounded.col(k) =
          scales *
          wanted.max(static_cast<float>(codes.min)).min(static_cast<float>(codes.max)).rint();
      errors.col(k) = targets.col(k) - rounded.col(k);
    }
  }
  return rounded;
}

}  // namespace

Matrix RoundGreedily(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                     CodeRange codes) {
  constexpr int64_t kStrip = 32;
  return RoundInStrips(targets, lower, codes, kStrip,
                       [&](int64_t, const Matrix&) { return scales; });
}

Matrix RoundInBlocks(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                     CodeRange codes, Matrix& factors) {
  const int64_t block = targets.cols() / factors.cols();
  const auto choose = [&](int64_t begin, Matrix wanted) -> Eigen::ArrayXf {
    const auto own = lower.block(begin, begin, block, block);
    own.triangularView<Eigen::Lower>().solveInPlace<Eigen::OnTheRight>(wanted);
    wanted += targets.middleCols(begin, block);
    const Eigen::ArrayXf importance = (own.diagonal() / own.diagonal().maxCoeff()).cwiseAbs2();
    factors.col(begin / block) = ChooseFactors(wanted, scales, importance, codes).factors;
    return scales * factors.col(begin / block).array();
  };
  return RoundInStrips(targets, lower, codes, block, choose);
}

Matrix RoundByBeamSearch(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                         CodeRange codes, int width) {
  if (width <= 1) return RoundGreedily(targets, lower, scales, codes);
  const Matrix rows = lower.transpose() / lower.diagonal().maxCoeff();
  Matrix rounded(targets.rows(), targets.cols());
  for (int64_t c = 0; c < targets.rows(); ++c)
    rounded.row(c) = scales[c] * SearchOne(targets.row(c) / scales[c], rows, codes, width);
  return rounded;
}

Eigen::ArrayXf RefineScales(const Matrix& targets, const Matrix& lower,
                            const Eigen::ArrayXf& scales, CodeRange codes, int width) {
  Eigen::ArrayXf best = scales;
  Eigen::ArrayXf least = Eigen::ArrayXf::Constant(scales.size(), INFINITY);
  for (int percent = 70; percent <= 125; percent += 5) {
    const Eigen::ArrayXf trial = scales * (static_cast<float>(percent) / 100);
    const Matrix errors = targets - RoundByBeamSearch(targets, lower, trial, codes, width);
    const Eigen::ArrayXf losses = (errors * lower).rowwise().squaredNorm();
    best = (losses < least).select(trial, best);
    least = least.min(losses);
  }
  return best;
}

}  // namespace octavo
