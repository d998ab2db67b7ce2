// AVX-512 without VNNI, as a target: AVX2's products of pairs, on vectors twice as wide. It takes
// only layers of more than one row, and leaves the rest to the back end after it.

#include "kernels/cpu/targets/targets.h"

#ifdef __x86_64__

#include "kernels/cpu/targets/avx512_vectors.h"
#include "kernels/cpu/tuned/row_plan.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)
#include "kernels/cpu/simd/backend.h"

namespace octavo::targets {
namespace {

struct Avx512Bw : Avx512 {
  static constexpr bool kHasBytes = false;

  static OCTAVO_INLINE I32 DotPairs(I32 sums, I32 data, I32 weights) {
    I32 products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(data), "vm"(weights));
    return sums;
  }
};

}  // namespace
}  // namespace octavo::targets

OCTAVO_END_TARGET

namespace octavo::targets {
namespace {

// Whatever multiplies no integers comes from the target with VNNI.
const tuned::Microkernels& PairMicrokernels() {
  static const tuned::Microkernels kKernels = [] {
    constexpr auto kFloat = static_cast<int>(tuned::Word::kFloat);
    const tuned::Microkernels& shared = Avx512Microkernels();
    tuned::Microkernels kernels{shared.lanes, shared.max_vectors, false, true, shared.stage};
    kernels.gemm[kFloat] = shared.gemm[kFloat];
    kernels.depthwise[kFloat] = shared.depthwise[kFloat];
    kernels.sliding[kFloat] = shared.sliding[kFloat];
    kernels.stage_bands = shared.stage_bands;
    kernels.expand = shared.expand;
    kernels.row_group = shared.row_group;
    simd::AddPairs<Avx512Bw>(kernels);
    return kernels;
  }();
  return kKernels;
}

template <bool (*kPrepare)(PrepareContext&, const tuned::Microkernels&)>
bool WithPairs(PrepareContext& context) {
  return kPrepare(context, PairMicrokernels());
}

// AVX2's row kernel reads half as many bytes of weights.
bool PrepareManyRows(PrepareContext& context) {
  tuned::Layer layer = tuned::Layer::Of(context.node());
  layer.SetConvolution(ops::ReadConvolution(context.node()));
  return !tuned::RowPlan::Suits(Avx2Microkernels(), layer) &&
         WithPairs<tuned::PrepareWeightedSum>(context);
}

constexpr std::array kKernels = {
    Kernel{&ops::kWeightedSumFamily, WithPairs<tuned::PrepareImageRun>},
    Kernel{&ops::kWeightedSumFamily, PrepareManyRows},
    Kernel{&ops::kTransposeConvFamily, simd::UnlessStrict<WithPairs<tuned::PrepareTransposeConv>>},
    Kernel{&ops::kMatMulFamily, WithPairs<tuned::PrepareMatMul>},
};

}  // namespace

constexpr Backend kAvx512Bw{"avx512bw", kKernels};

}  // namespace octavo::targets

#endif
