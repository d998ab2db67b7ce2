#include "kernels/cpu/targets/targets.h"

#ifdef __aarch64__

#include "kernels/cpu/targets/neon_vectors.h"

namespace octavo::targets {
namespace {

// The dot product changes only what multiplies bytes, so the rest is compiled once.
constexpr tuned::Microkernels kDotMicrokernels = [] {
  tuned::Microkernels kernels = simd::kMicrokernels<Neon<false>>;
  kernels.has_bytes = true;
  kernels.winograd = {};  // A product of pairs takes four instructions.
  simd::AddArithmetic<Neon<true>, tuned::Word::kBytes, tuned::Epilogue::kNarrow>(kernels);
  simd::AddArithmetic<Neon<true>, tuned::Word::kBytes, tuned::Epilogue::kSums>(kernels);
  kernels.row = simd::RowProduct<Neon<true>>;
  kernels.in_place = simd::MultiplyInPlace<Neon<true>>;
  return kernels;
}();

}  // namespace

constexpr Backend kNeon{"neon", simd::kKernels<Neon<false>>};
constexpr Backend kNeonDot{"neon", simd::kKernels<Neon<false>, kDotMicrokernels>};

}  // namespace octavo::targets

#endif
