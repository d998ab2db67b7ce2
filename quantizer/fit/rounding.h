// Finds the points of a grid that are nearest to some targets, in the norm of a covariance.
//
// With covariance = L L', the loss is the sum over k of (L(k.., k) . error(k..))^2. So these
// functions go from the last input to the first, and let each cancel what the later ones put into
// its term. That is the rounding of GPTQ (Frantar and others, 2022), in the equivalent form that
// needs one Cholesky factorization (Chee and others, 2023).
//
// Targets and results are [outputs, depth], and each output has its own scale.

#pragma once

#include "quantizer/fit/products.h"
#include "runtime/arithmetic.h"

namespace octavo {

Matrix RoundGreedily(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                     CodeRange codes);

// The same under two-level scales, for as many blocks as `factors` has columns. Each block gets its
// factors when its turn comes, for the values that it would then best have.
Matrix RoundInBlocks(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                     CodeRange codes, Matrix& factors);

// Keeps the best `width` partial roundings of each output, for that many times the work.
Matrix RoundByBeamSearch(const Matrix& targets, const Matrix& lower, const Eigen::ArrayXf& scales,
                         CodeRange codes, int width);

// For each output, the scale near the given one under which it rounds best.
Eigen::ArrayXf RefineScales(const Matrix& targets, const Matrix& lower,
                            const Eigen::ArrayXf& scales, CodeRange codes, int width);

}  // namespace octavo
