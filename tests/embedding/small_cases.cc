#include "tests/embedding/small_cases.h"

#include <random>

#include "data/npz.h"
#include "formats/firmware.h"
#include "formats/read_model.h"
#include "support/error.h"
#include "tests/cases/manifest.h"
#include "tests/embedding/layers.h"
#include "tests/kernels/cases.h"
#include "tests/support/quantizing.h"
#include "tests/support/recurrent.h"

namespace octavo::testing {
namespace {

constexpr const char* kRecipes[] = {"", "weight_bits = 4", "activations = 'int16'",
                                    "activations = 'int16'\nweight_bits = 4"};

Bytes Join(const std::vector<Bytes>& parts) {
  Bytes whole;
  for (const Bytes& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

SmallCase WithResults(std::string name, const OwnedModel& model,
                      const std::vector<std::vector<Bytes>>& samples) {
  SmallCase result{std::move(name), ForPlanning(model), {}, {}};
  Runner reference(model, RunOptions{"reference"});
  for (const std::vector<Bytes>& inputs : samples) {
    result.samples.push_back(Join(inputs));
    result.results.push_back(Join(Invoke(reference, inputs)));
  }
  return result;
}

OwnedModel Quantized(const Graph& graph, const char* recipe) {
  const MemorySamples samples(graph, 2, 1);
  const std::string quick = "compensated_rounding = false\nestimator = 'minmax'\n";
  return Compile(QuantizeBy(graph, quick + recipe, &samples).graph);
}

Graph RandomNetwork(uint32_t seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random() % (high - low + 1));
  };
  Net net;
  net.seed = seed + 1;
  TensorId x =
      net.Input({seed % 9 == 8 ? 2 : 1, seed % 5 == 4 ? 1 : pick(9, 24), pick(5, 30), pick(1, 4)});
  TensorId earlier = x;
  for (int layer = pick(3, 8); layer > 0; --layer) {
    const Shape shape = net.graph[x].shape;
    const int32_t taps = pick(1, 3);
    Attributes window = {
        {ops::kStrides, Ints{pick(0, 3) == 0 ? pick(2, 3) : 1, pick(0, 3) == 0 ? 2 : 1}},
        {ops::kSamePadding, true}};
    const TensorId before = x;
    switch (pick(0, 8)) {
      case 0: x = net.Add(seed % 2 == 0 ? ops::kHardSwish : ops::kTanh, {x}); break;
      case 1:
        window.Set(ops::kWindowSize, Ints{taps, pick(1, 3)});
        x = net.Add(pick(0, 1) == 0 ? ops::kMaxPool : ops::kAveragePool, {x}, window);
        break;
      case 2:
        if (net.graph[earlier].shape == shape)
          x = net.Add(seed % 2 == 0 ? ops::kAdd : ops::kMul, {x, earlier});
        break;
      case 3:
      case 4:
        window.Set(ops::kDilations, Ints{pick(1, 2), pick(1, 2)});
        x = net.Add(ops::kDepthwiseConv,
                    {x, net.Random({1, taps, 3, shape.last() * (shape.last() < 3 ? 4 : 1)})},
                    window);
        break;
      case 5:
        x = net.Conv(x, pick(1, 9), taps, {{ops::kPadding, Ints{pick(0, 4), 4, 2, pick(0, 4)}}});
        break;
      default:
        x = net.Relu(net.Conv(x, layer % 2 == 0 ? 4 * pick(4, 9) : pick(2, 8), taps, window));
    }
    if (pick(0, 1) == 0) earlier = before;
  }
  if (seed % 3 == 0) {
    x = net.Add(ops::kMean, {x}, {{ops::kAxes, Ints{1, 2}}});
    x = net.Add(ops::kSoftmax, {net.Dense(x, pick(2, 21))});
  }
  return net.Finish({x});
}

// Float nodes agree between processors only up to rounding.
bool IsInteger(const Model& model) {
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    if (node.input(0).type == DataType::kFloat32 && !node.op().traits.converts) return false;
    if (node.input(0).quantization.per_row()) return false;
  }
  return true;
}

}  // namespace

SmallCase MakeSmallCase(std::string name, const OwnedModel& model, size_t samples) {
  std::vector<std::vector<Bytes>> inputs;
  while (inputs.size() < samples) inputs.push_back(SeededInputs(*model, inputs.size()));
  return WithResults(std::move(name), model, inputs);
}

std::vector<SmallCase> NetworkCases(uint32_t count) {
  std::vector<SmallCase> cases;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const char* recipe = kRecipes[seed % 7 < 4 ? 0 : seed % 7 - 3];
    cases.push_back(
        MakeSmallCase(fmt::format("network {}", seed), Quantized(RandomNetwork(seed), recipe), 1));
  }
  return cases;
}

std::vector<SmallCase> NodeCases(uint32_t count) {
  std::vector<SmallCase> cases;
  for (const DataType type : {DataType::kInt8, DataType::kInt16})
    cases.push_back(MakeSmallCase(Name(type), Compile(RandomLayers(type, 150, 10))));
  for (const KernelFamily family : kKernelFamilies) {
    for (uint32_t seed = 0; seed < count; ++seed) {
      const KernelCase test = MakeKernelCase(family, seed);
      if (IsInteger(*test.model) && test.model.bytes().size() + test.model->arena_bytes() < 400'000)
        cases.push_back(WithResults(test.description, test.model, {test.inputs}));
    }
  }
  for (const int variant : {0, kCoupled, kPeephole, kGru, kGru + 1}) {
    for (int32_t cells = 3; const char* recipe : kRecipes) {
      const Graph graph = Recurrent(variant, 5, 1 + variant % 2, cells + variant, State::kInside);
      cases.push_back(MakeSmallCase(fmt::format("recurrent {}, {}", variant, recipe),
                                    Quantized(graph, recipe)));
      cells += 13;
    }
  }
  return cases;
}

std::vector<SmallCase> SharedCases() {
  std::vector<Case> listed = OperatorCases();
  std::ranges::copy_if(CorpusCases(), std::back_inserter(listed),
                       [](const Case& test) { return file_size(test.model) < 350'000; });
  std::vector<SmallCase> cases;
  for (const Case& test : listed) {
    if (test.stream || IsUnsupported(test) || test.kind == "float" || test.kind == "hybrid")
      continue;
    const OwnedModel model = ReadModel(test.model);
    if (!IsInteger(*model)) continue;
    const NpzReader file(DataFile::Open(test.arrays + ".inputs.npz"));
    std::vector<Bytes> inputs;
    for (const TensorId id : model->inputs()) {
      const Array array = file.Open(fmt::format("input_{}", inputs.size()));
      array.Read(0, inputs.emplace_back(model->tensor(id).bytes()));
    }
    cases.push_back(WithResults(test.name, model, {inputs}));
  }
  return cases;
}

}  // namespace octavo::testing
