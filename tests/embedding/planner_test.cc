// What the memory planner shares, and that sharing never changes a result.

#include <random>

#include "formats/read_model.h"
#include "runtime/ops/all.h"
#include "schema/octavo_generated.h"
#include "support/error.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TensorId Slice(Graph& graph, TensorId input, int32_t begin, int32_t end) {
  return AddNode(graph, ops::kSlice, {input}, {.name = "slice"},
                 {{ops::kRanges, Ints{begin, end, 1}}});
}

TEST_CASE("slices and concatenations take no memory of their own") {
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x", .shape = {256}});
  const TensorId y = AddInput(graph, {.name = "y", .shape = {128}});
  const TensorId negated = AddNode(graph, ops::kNeg, {x}, {.name = "negated"});
  const TensorId joined = AddNode(graph, ops::kConcat, {y, negated}, {.name = "joined"});
  graph.outputs = {Slice(graph, joined, 124, 380)};
  CHECK(Compile(graph)->arena_bytes() == 4 * 384);
  Floats expected(256, -1);
  std::fill_n(expected.begin(), 4, 2);
  CHECK(Evaluate<float>(graph, Floats(256, 1), Floats(128, 2)) == expected);
}

TEST_CASE("a slice is copied if sharing would keep its large source alive") {
  Graph graph;
  const TensorId part = Slice(graph, AddInput(graph, {.name = "x", .shape = {1024}}), 0, 16);
  graph.outputs = {
      AddNode(graph, ops::kTile, {part}, {.name = "tiled"}, {{ops::kRepeats, Ints{64}}})};
  CHECK(Compile(graph)->arena_bytes() == 4 * (1024 + 16));
}

// A graph of vectors, with the value of each worked out beside it.
struct TrackedGraph {
  explicit TrackedGraph(uint32_t seed) : random(seed) {
    for (uint32_t i = 0; i < 2; ++i) {
      values.push_back(RandomFloats(16, 2 * seed + i));
      AddInput(graph, {.name = fmt::format("x{}", i), .shape = {16}});
    }
    for (int i = 0; i < 12; ++i) Grow();
    graph.outputs = {TensorId(values.size() - 1), Pick()};
  }

  TensorId Pick() {
    return TensorId(values.size() - 1 - random() % std::min<size_t>(4, values.size()));
  }

  void Grow() {
    const TensorId a = Pick();
    const TensorId b = Pick();
    Floats result = values[Index(a)];
    const Floats other = values[Index(b)];
    const auto size = static_cast<int32_t>(result.size());
    const uint32_t kind = random() % 5;
    if (kind == 0) {
      const auto begin = static_cast<int32_t>(random() % size) / 4 * 4;
      const int32_t end = std::min(size, begin + (random() % 4 == 0 ? 1 : 8));
      Slice(graph, a, begin, end);
      result = Floats(result.begin() + begin, result.begin() + end);
    } else if (kind == 1) {
      AddNode(graph, ops::kConcat, {a, b}, {.name = "joined"});
      result.insert(result.end(), other.begin(), other.end());
    } else if (kind == 2) {
      AddNode(graph, ops::kReshape, {a}, {.name = "same"}, {{ops::kShape, Ints{-1}}});
    } else if (other.size() == result.size() || other.size() == 1) {
      AddNode(graph, ops::kAdd, {a, b}, {.name = "sum"});
      for (size_t i = 0; i < result.size(); ++i) result[i] += other[i % other.size()];
    } else {
      AddNode(graph, ops::kNeg, {a}, {.name = "negated"});
      for (float& value : result) value = -value;
    }
    values.push_back(result);
  }

  std::mt19937 random;
  Graph graph;
  std::vector<Floats> values;  // By TensorId.
};

BACKEND_TEST_CASE("random graphs of views, joins and in-place nodes keep their values") {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    const TrackedGraph tracked(seed);
    const auto& values = tracked.values;
    const auto outputs =
        RunGraph(tracked.graph, {ToBytes(values[0]), ToBytes(values[1])}, {backend.name});
    for (size_t i = 0; i < outputs.size(); ++i) {
      REQUIRE_MESSAGE(FromBytes<float>(outputs[i]) == values[Index(tracked.graph.outputs[i])],
                      "seed ", seed);
    }
  }
}

TEST_CASE("with a tensor moved in the arena, a file is refused or still gives its values") {
  int refused = 0;
  int accepted = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    TrackedGraph tracked(seed);
    const auto& values = tracked.values;
    const OwnedModel original = Compile(tracked.graph);
    for (int trial = 0; trial < 40; ++trial) {
      AlignedBuffer file(original.bytes());
      const auto* tensors = schema::GetModel(file.span().data())->tensors();
      auto* table = reinterpret_cast<flatbuffers::Table*>(
          const_cast<schema::Tensor*>(tensors->Get(tracked.random() % tensors->size())));
      const auto offset =
          static_cast<uint32_t>(tracked.random() % original->arena_bytes() / 16 * 16);
      if (!table->SetField(schema::Tensor::VT_ARENA_OFFSET, offset))
        continue;  // Zero is not stored.
      if (Model model; !Model::Load(file.span(), AllOperators(), model).ok()) {
        ++refused;
        continue;
      }
      ++accepted;
      Runner runner(OwnedModel(std::move(file)), RunOptions{"reference"});
      const auto outputs = Invoke(runner, {ToBytes(values[0]), ToBytes(values[1])});
      for (size_t i = 0; i < outputs.size(); ++i) {
        REQUIRE_MESSAGE(FromBytes<float>(outputs[i]) == values[Index(tracked.graph.outputs[i])],
                        "seed ", seed);
      }
    }
  }
  CHECK(refused > 1000);
  CHECK(accepted > 1000);
}

TEST_CASE("the arena is near the peak of live activations") {
  SKIP_WITHOUT_SHARED();
  for (const auto& [name, peak] : {std::pair<const char*, size_t>("kws", 16000),
                                   {"vww", 55296},
                                   {"resnet8", 49152},
                                   {"anomaly", 768}}) {
    const OwnedModel model =
        ReadModel(SharedPath(fmt::format("corpus/models/{}_int8.tflite", name)));
    CHECK(model->arena_bytes() <= peak + peak / 10 + 2048);
  }
}

}  // namespace
}  // namespace octavo::testing
