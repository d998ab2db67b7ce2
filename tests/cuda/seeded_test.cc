// The seeded cases that every back end is held to, on an emulated device.

#include "runtime/ops/all.h"
#include "tests/cuda/trial.h"
#include "tests/kernels/cases.h"
#include "tests/support/quantizing.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Other nodes may be taken too, and must then be just as exact.
bool BelongsOnGpu(KernelFamily family, const NodeView& node) {
  if (family == KernelFamily::kRawSums || &node.op() == &ops::kAdvance ||
      node.input(node.op().family->two_level_input).quantization.two_level())
    return false;
  return node.input(0).type != DataType::kFloat32 || family == KernelFamily::kAttention ||
         family == KernelFamily::kRowGroup || node.op().traits.moves_data ||
         &node.op() == &ops::kQuantize;
}

void CompareSeeded(uint32_t count) {
  for (const KernelFamily family : kKernelFamilies) {
    for (uint32_t seed = 0; seed < count; ++seed) {
      const KernelCase test = MakeKernelCase(family, seed);
      Trial trial(test.model);
      bool any_on_device = false;
      for (const Step& step : trial.runner.prepared().steps()) {
        const bool on_device = step.backend == &Emulated();
        CHECK_MESSAGE((on_device || !BelongsOnGpu(family, test.model->node(step.first_node))),
                      test.description);
        any_on_device |= on_device;
      }
      if (!any_on_device) continue;
      CHECK_MESSAGE(trial.Agrees(test.inputs), "seed ", seed, ": ", test.description);
    }
  }
}

TEST_CASE("the common seeded kernels give the reference's bits") { CompareSeeded(80); }

TEST_CASE("many more seeded kernels give the reference's bits" * doctest::test_suite("full")) {
  CompareSeeded(1500);
}

void CompareRandomGraphs(uint32_t count) {
  uint32_t on_device = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const Graph graph = RandomGraph(seed);
    const MemorySamples samples(graph, 4, seed);
    const char* recipe = kRandomGraphRecipes[seed % std::size(kRandomGraphRecipes)];
    const Graph quantized = QuantizeBy(graph, recipe, &samples).graph;
    Trial trial(Compile(quantized));
    on_device += trial.AllOnDevice() ? 1 : 0;
    CHECK_MESSAGE(trial.Agrees({ToBytes(samples.values[0][0])}), "seed ", seed, ": ",
                  OperatorsOf(quantized));
  }
  CHECK(on_device > count / 2);
}

TEST_CASE("random graphs give the reference's bits") { CompareRandomGraphs(42); }

TEST_CASE("many more random graphs do" * doctest::test_suite("full")) { CompareRandomGraphs(700); }

}  // namespace
}  // namespace octavo::testing
