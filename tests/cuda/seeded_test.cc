// The seeded cases that every back end is held to, on an emulated device.

#include "runtime/ops/all.h"
#include "tests/cuda/trial.h"
#include "tests/kernels/cases.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

bool BelongsOnGpu(KernelFamily family, const KernelCase& test) {
  const ModelNode node = test.model->node(0);
  if (node.input(0).type == DataType::kFloat32)
    return &node.op() == &ops::kQuantize ? !node.output(0).quantization.per_row()
                                         : node.op().traits.moves_data;
  return family != KernelFamily::kRawSums && family != KernelFamily::kAttention &&
         family != KernelFamily::kRowGroup && &node.op() != &ops::kLayerNorm;
}

void CompareSeeded(uint32_t count) {
  for (const KernelFamily family : kKernelFamilies) {
    for (uint32_t seed = 0; seed < count; ++seed) {
      const KernelCase test = MakeKernelCase(family, seed);
      Trial trial(test.model);
      CHECK_MESSAGE(trial.AllOnDevice() == BelongsOnGpu(family, test), test.description);
      if (!trial.AllOnDevice()) continue;
      CHECK_MESSAGE(trial.Agrees(test.inputs), "seed ", seed, ": ", test.description);
    }
  }
}

TEST_CASE("the common seeded kernels give the reference's bits") { CompareSeeded(200); }

TEST_CASE("many more seeded kernels give the reference's bits" * doctest::test_suite("full")) {
  CompareSeeded(1500);
}

}  // namespace
}  // namespace octavo::testing
