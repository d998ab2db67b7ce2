// What a decoder's cache promises over several runs. Single runs are among the seeded cases.

#include "runtime/ops/cached_attention.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

constexpr float kScale = 0.3F;

// `advance` and `cached_attention` on joined operands, for one sample of any length.
struct Layer {
  DataType stored = DataType::kInt8;
  int32_t heads = 6;
  int32_t key_heads = 2;
  int32_t depth = 24;
  int32_t pairs = 8;
  bool interleaved = false;
  int32_t context = 48;

  int32_t width() const { return (heads + 2 * key_heads) * depth; }

  Graph Build() const {
    Graph graph;
    graph.axes.push_back({.name = "rows", .kind = AxisKind::kLength, .extent = 2});
    const Dim rows = Dim::Axis(0, graph.axes[0]);
    const auto input = [&](const char* name, const Dims& dims) {
      Tensor tensor{.name = name};
      tensor.SetDims(dims);
      return AddInput(graph, tensor);
    };
    const auto state = [&](const char* name, DataType type, const Shape& shape) {
      return graph.AddTensor({name, type, shape, {}, TensorKind::kState});
    };
    const auto add = [&](const Operator& op, const std::vector<TensorId>& inputs, Tensor output,
                         const Dims& dims, const Attributes& attributes) {
      output.SetDims(dims);
      const TensorId id = graph.AddTensor(output);
      graph.nodes.push_back({output.name, &op, inputs, {id}, attributes});
      return id;
    };
    std::vector inputs(ops::kSines + 1, kNoTensor);
    inputs[ops::kNewQueries] = input("x", {1, rows, width()});
    inputs[ops::kCosines] = input("cosines", {rows, pairs});
    inputs[ops::kSines] = input("sines", {rows, pairs});
    inputs[ops::kTokenPositions] =
        add(ops::kAdvance, {state("count", DataType::kInt32, {1}), inputs[ops::kNewQueries]},
            {"positions", DataType::kInt32}, {rows}, {{ops::kContext, context}});
    inputs[ops::kKeyCache] =
        state("keys", stored, {1, key_heads, context / ops::kKeyTile, depth, ops::kKeyTile});
    inputs[ops::kValueCache] = state("values", stored, {1, key_heads, context, depth});
    if (stored == DataType::kInt8)
      inputs[ops::kCacheScales] = state("scales", DataType::kFloat32, {1, key_heads, 2, context});
    graph.outputs = {add(
        ops::kCachedAttention, inputs, {"y"}, {1, rows, heads * depth},
        {{ops::kHeads, heads}, {ops::kScoreScale, kScale}, {ops::kInterleavedPairs, interleaved}})};
    return graph;
  }

  double Angle(int32_t position, int32_t pair) const { return position / (1.0 + pair * pair); }

  // The results for those rows of the text, from runs of the given lengths in turn.
  Floats Run(Runner& runner, const Floats& text, const Ints& lengths, int32_t first = 0) const {
    Floats results;
    for (const int32_t length : lengths) {
      Floats cosines;
      Floats sines;
      for (int32_t i = 0; i < length * pairs; ++i) {
        cosines.push_back(static_cast<float>(std::cos(Angle(first + i / pairs, i % pairs))));
        sines.push_back(static_cast<float>(std::sin(Angle(first + i / pairs, i % pairs))));
      }
      const auto start = text.begin() + ptrdiff_t{first} * width();
      const Floats rows(start, start + ptrdiff_t{length} * width());
      runner.SetExtents(Ints{length});
      const Floats own =
          FromBytes<float>(Invoke(runner, {ToBytes(rows), ToBytes(cosines), ToBytes(sines)})[0]);
      results.insert(results.end(), own.begin(), own.end());
      first += length;
    }
    return results;
  }

  // Head `index` of a row, counting the queries, then the keys and then the values.
  std::vector<double> Head(const Floats& text, int32_t row, int32_t index) const {
    const auto start = text.begin() + ptrdiff_t{row} * width() + ptrdiff_t{index} * depth;
    std::vector<double> head(start, start + depth);
    for (int32_t pair = 0; index < heads + key_heads && pair < pairs; ++pair) {
      double& x = head[interleaved ? 2 * pair : pair];
      double& y = head[interleaved ? 2 * pair + 1 : pair + pairs];
      const double radius = std::hypot(x, y);
      const double angle = std::atan2(y, x) + Angle(row, pair);
      x = radius * std::cos(angle);
      y = radius * std::sin(angle);
    }
    return head;
  }

  std::vector<double> Formula(const Floats& text, int32_t row, int32_t head) const {
    const int32_t key = heads + head / (heads / key_heads);
    const std::vector<double> query = Head(text, row, head);
    std::vector<double> result(depth);
    double total = 0;
    for (int32_t j = 0; j <= row; ++j) {
      const double weight = std::exp(
          kScale * std::inner_product(query.begin(), query.end(), Head(text, j, key).begin(), 0.0));
      const std::vector<double> value = Head(text, j, key + key_heads);
      for (int32_t i = 0; i < depth; ++i) result[i] += weight * value[i];
      total += weight;
    }
    for (double& x : result) x /= total;
    return result;
  }
};

constexpr DataType kCacheTypes[] = {DataType::kFloat32, DataType::kInt8};

TEST_CASE("cached attention follows the formula in double precision") {
  for (Layer layer : {Layer{}, Layer{.depth = 7, .pairs = 3, .interleaved = true},
                      Layer{.heads = 1, .key_heads = 1, .depth = 8, .pairs = 1, .context = 1104}}) {
    for (const DataType stored : kCacheTypes) {
      layer.stored = stored;
      const Floats text = RandomFloats(size_t{1} * layer.context * layer.width(), 1);
      Runner runner(Compile(layer.Build()), RunOptions{.backend = "reference"});
      const Floats found = layer.Run(runner, text, {layer.context});
      double worst = 0;
      for (int32_t row = 0; row < layer.context; row += 1 + row / 48) {
        for (int32_t head = 0; head < layer.heads; ++head) {
          const std::vector<double> expected = layer.Formula(text, row, head);
          for (int32_t i = 0; i < layer.depth; ++i) {
            const double error = found[(row * layer.heads + head) * layer.depth + i] - expected[i];
            // Later rows are means of more values, so they and their errors are smaller.
            worst = std::max(std::abs(error) * std::sqrt(row + 1.0), worst);
            REQUIRE(std::isfinite(error));
          }
        }
      }
      // A value of at most 1 rounds by up to 1/254, and the keys' rounding adds about as much.
      CHECK(worst < (stored == DataType::kInt8 ? 4.0 / 254 : 2e-5));
    }
  }
}

BACKEND_TEST_CASE("a text gives the same bits however it is cut") {
  for (Layer layer : {Layer{}, Layer{.heads = 8, .key_heads = 1, .depth = 7, .pairs = 3}}) {
    for (const DataType stored : kCacheTypes) {
      layer.stored = stored;
      const OwnedModel model = Compile(layer.Build());
      Floats text = RandomFloats(size_t{48} * layer.width(), 2);
      text[size_t{41} * layer.width() - 1] = INFINITY;  // In a value of row 40.
      Runner reference(model, RunOptions{.backend = "reference"});
      const Floats whole = layer.Run(reference, text, {48});
      const auto fault = std::ranges::find_if_not(whole, [](float x) { return std::isfinite(x); });
      CHECK((fault - whole.begin()) / (layer.heads * layer.depth) == 40);
      for (const int threads : {1, 3}) {
        Runner runner(
            model,
            PrepareOptions{.backends = backend.chain, .threads = threads, .min_parallel_macs = 0});
        for (const Ints& lengths : {Ints(48, 1), Ints{3, 14, 1, 2, 28}, Ints{48}}) {
          CHECK(ToBytes(layer.Run(runner, text, lengths)) == ToBytes(whole));
          runner.interpreter().ResetState();
        }
      }
    }
  }
}

TEST_CASE("tokens past the context are refused, and the text goes on") {
  const Layer layer;
  const Floats text = RandomFloats(size_t{49} * layer.width(), 3);
  Runner runner(Compile(layer.Build()));
  const Floats whole = layer.Run(runner, text, {48});
  CHECK_ERROR(layer.Run(runner, text, {1}, 48), "1 tokens after 48 exceed the context of 48");
  runner.interpreter().ResetState();
  layer.Run(runner, text, {40});
  CHECK_ERROR(layer.Run(runner, text, {9}, 40), "9 tokens after 40 exceed the context of 48");
  const Floats rest = layer.Run(runner, text, {8}, 40);
  CHECK(std::equal(rest.rbegin(), rest.rend(), whole.rbegin()));
}

BACKEND_TEST_CASE("a position outside the cache is refused") {
  for (const int32_t count : {-1, 47, INT32_MAX}) {
    const Layer layer;
    Graph graph = layer.Build();
    graph[graph.nodes[0].inputs[ops::kTokenCount]].data = MakeData(Ints{count});
    graph.nodes[0].attributes = {{ops::kContext, 64}};
    Runner runner(Compile(graph), RunOptions{backend.name});
    CHECK_ERROR(layer.Run(runner, Floats(size_t{2} * layer.width()), {2}),
                count == 47 ? "do not fit a cache of 48" : "exceed the context of 64");
  }
}

TEST_CASE("a cached attention that breaks a rule is refused") {
  const auto error_of = [](const std::function<void(Graph&, std::vector<TensorId>&)>& change) {
    Graph graph = Layer().Build();
    change(graph, graph.nodes[1].inputs);
    return ErrorOf([&] { Compile(graph); });
  };
#define CHECK_REFUSED(change, part) \
  CHECK_CONTAINS(error_of([]([[maybe_unused]] Graph& graph, auto& inputs) { (change); }), part)
  CHECK_REFUSED(inputs[ops::kKeyCache] = inputs[ops::kValueCache], "key cache has shape");
  CHECK_REFUSED(inputs[ops::kValueCache] = inputs[ops::kKeyCache], "value cache");
  CHECK_REFUSED(inputs[ops::kCacheScales] = inputs[ops::kValueCache], "scales has shape");
  CHECK_REFUSED(inputs[ops::kCacheScales] = kNoTensor, "float32");
  CHECK_REFUSED(inputs[ops::kSines] = kNoTensor, "it has no sines");
  CHECK_REFUSED(inputs[ops::kNewKeys] = inputs[ops::kNewQueries], "queries has shape");
  CHECK_REFUSED(graph[inputs[ops::kValueCache]].shape[2] = 40, "not a multiple of 16");
  CHECK_REFUSED(graph[inputs[ops::kValueCache]].shape[1] = 4, "6 heads cannot share");
  CHECK_REFUSED(graph[inputs[ops::kKeyCache]].data = MakeData(Floats{1}), "it holds 4 bytes");
  CHECK_REFUSED(inputs[ops::kKeyCache] =
                    AddInput(graph, {"k", DataType::kInt8, graph[inputs[ops::kKeyCache]].shape}),
                "key cache is not a state");
#undef CHECK_REFUSED
  CHECK_ERROR(Compile(Layer{.pairs = 13}.Build()), "a head of 24 values has no 13 pairs");
}

}  // namespace
}  // namespace octavo::testing
