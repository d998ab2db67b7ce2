// Fits the fully connected layers that read one tensor, from the covariance of its rows.
//
// Unlike LinearFit it holds no rows, so it can learn from many thousands of tokens whatever the
// number of outputs, and layers with one input share the work. Matrices have a column for each row.

#pragma once

#include <Eigen/Cholesky>

#include <map>

#include "hosted/thread_pool.h"
#include "quantizer/fit/products.h"

namespace octavo {

class CovarianceFit {
 public:
  // Beside each row goes its `drift`: what the quantized model so far lacks of the float model's
  // values, in the inputs or in the results.
  CovarianceFit(int64_t depth, int64_t drifts, Products& products, ThreadPool& pool);

  void Add(Matrix rows, Matrix drift);
  // These rows are not fitted to. They show how much of the fit holds on others.
  void AddChecks(Matrix rows, Matrix drift);
  void Finish();  // Once, between those and the rest.

  const Eigen::VectorXf& mean_row() const { return mean_row_; }
  const Eigen::VectorXf& mean_drift() const { return mean_drift_; }

  // The linear map [depth, drifts] that best predicts the drift from a row, as far as the checks
  // bear it out. `block` is as for Round, whose factorization this shares.
  Matrix PredictDrift(int32_t block);

  // Rounds weights [depth, outputs] in place so that their errors cancel. Two-level scales are
  // chosen anew on the way, and others stay.
  void Round(Eigen::Ref<Matrix> weights, Quantization& quantization, CodeRange codes);

 private:
  struct Factorization {
    std::vector<int64_t> order;  // Of the inputs. Each block's stay together.
    Matrix lower;
  };

  const Factorization& Factorize(int32_t block);

  Products& products_;
  ThreadPool& pool_;
  int64_t count_ = 0;
  double total_weight_ = 0;
  // Sums are taken about a first guess at the mean, so that float32 keeps the variance.
  Eigen::VectorXf centre_;
  Eigen::VectorXf mean_row_;
  Eigen::VectorXf mean_drift_;
  Matrix gram_;
  Matrix cross_;
  Matrix check_rows_;
  Matrix check_drift_;
  std::map<int32_t, Factorization> factorizations_;  // By block.
};

}  // namespace octavo
