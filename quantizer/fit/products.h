// Float matrix products on the runtime's own kernels, which are several times as fast as Eigen is
// when built for any processor.

#pragma once

#include <Eigen/Core>

#include <array>
#include <map>

#include "graph/compile/runner.h"

namespace octavo {

using Matrix = Eigen::MatrixXf;  // Column-major.

class Products {
 public:
  explicit Products(int threads) : threads_(threads) {}

  // The transpose of `left`, times `right`. It is quickest if `left` is the smaller.
  Matrix operator()(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right);

 private:
  int threads_;
  std::map<std::array<int64_t, 3>, Runner> runners_;  // By shape.
};

}  // namespace octavo
