// Winograd's form at the limits of its factors and of its sums.

#include "kernels/cpu/targets/targets.h"
#include "kernels/cpu/tuned/winograd_plan.h"
#include "runtime/ops/all.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

constexpr int32_t kSide = 16;
constexpr int32_t kInputs = 256;
constexpr int32_t kOutputs = 32;

// Every input channel has the same image and the same windows, so that nothing cancels.
void CheckLayer(const BackendChoice& backend, int32_t inputs, int32_t zero_point,
                const std::vector<int8_t>& image, const std::vector<int8_t>& windows) {
  const auto repeat = [&](const std::vector<int8_t>& values) {
    std::vector<int8_t> repeated;
    for (const int8_t value : values) repeated.insert(repeated.end(), inputs, value);
    return repeated;
  };
  Graph graph;
  const TensorId x =
      AddInput(graph, {"x", DataType::kInt8, {1, kSide, kSide, inputs}, {{1}, {zero_point}}});
  const TensorId filter = AddConstant(
      graph, {"filter", DataType::kInt8, {kOutputs, 3, 3, inputs}, {{1}, {0}}}, repeat(windows));
  const Quantization scale = {{static_cast<float>(inputs) * 1300}, {0}};
  graph.outputs = {AddNode(graph, ops::kConv, {x, filter}, {"y", DataType::kInt8, {}, scale},
                           {{ops::kSamePadding, true}})};
#ifdef __x86_64__
  const OwnedModel model = Compile(graph);
  tuned::Layer layer = tuned::Layer::Of(model->node(0));
  layer.SetConvolution(ops::ReadConvolution(model->node(0)));
  CHECK(tuned::WinogradPlan::Suits(targets::Avx2Microkernels(), layer));
  CHECK(tuned::WinogradPlan::Suits(targets::Avx512Microkernels(), layer));
#endif
  const std::vector<Bytes> data = {ToBytes(repeat(image))};
  CHECK(RunGraph(graph, data, {backend.name}) == RunGraph(graph, data));
}

std::vector<int8_t> RandomExtremes(int32_t count, uint32_t seed) {
  std::vector<int8_t> values;
  for (const float value : RandomFloats(count, seed)) values.push_back(value < 0 ? -128 : 127);
  return values;
}

BACKEND_TEST_CASE("a 3 x 3 layer is exact on either side of 26 bits") {
  static_assert(57 * 255 * 9 * kInputs < 1 << 25 && 58 * 255 * 9 * kInputs > 1 << 25);
  const std::vector<int8_t> image(size_t{kSide} * kSide, 127);
  for (const int weight : {57, 58, -57, -58}) {
    CheckLayer(backend, kInputs, -128, image,
               std::vector(size_t{9} * kOutputs, static_cast<int8_t>(weight)));
  }
}

BACKEND_TEST_CASE("a 3 x 3 layer is exact on extreme codes") {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    CheckLayer(backend, 48, seed % 2 == 0 ? -128 : 127, RandomExtremes(kSide * kSide, seed),
               RandomExtremes(9 * kOutputs, seed + 100));
  }
}

}  // namespace
}  // namespace octavo::testing
