// Weights with two-level scales: what they mean, what is refused, and the kernels that read weights
// where they lie. The seeded cases hold those kernels to the reference.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "formats/onnx/export.h"
#include "formats/read_model.h"
#include "graph/ir/format.h"
#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/targets/targets.h"
#include "kernels/cpu/tuned/in_place.h"
#include "runtime/ops/all.h"
#include "tests/kernels/cases.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

using enum DataType;

// Seeded weights, with their real values worked out apart from the runtime.
struct Matrix {
  Matrix(DataType type, int32_t rows, int32_t depth, uint16_t block)
      : tensor{"weights", type, {rows, depth}}, stored(ByteSize(type, tensor.shape)) {
    std::mt19937 random(rows + block);
    Quantization& scales = tensor.quantization;
    scales = {RandomFloats(rows, 1, 0.001F, 0.01F), {0}, 0, Granularity::kTwoLevel, block};
    for (int32_t i = 0; i < rows * depth; ++i) {
      if (i % block == 0) scales.factors.push_back(static_cast<int8_t>(random() % 32 - 15));
      const int span = type == kInt4 ? 16 : 256;
      const int code = static_cast<int>(random() % span) - span / 2;
      if (type == kInt4) {
        stored[i / 2] |= (code & 15) << (i % 2 * 4);
      } else {
        stored[i] = static_cast<uint8_t>(code);
      }
      real.push_back(double{scales.scales[i / depth]} * scales.factors.back() * code);
    }
  }

  TensorId AddTo(Graph& graph) const { return AddConstant(graph, tensor, stored); }

  Graph Layer(int32_t rows) const {
    Graph graph;
    const TensorId x = AddInput(graph, {"x", kFloat32, {rows, tensor.shape[1]}});
    const TensorId codes =
        AddNode(graph, ops::kQuantize, {x}, {"codes", kInt8, {}, Format::PerRow(1).quantization});
    graph.outputs = {AddNode(graph, ops::kFullyConnected, {codes, AddTo(graph)}, {"y"})};
    return graph;
  }

  Graph Lookup() const {
    Graph graph;
    const TensorId indices = AddInput(graph, {"indices", kInt32, {3}});
    graph.outputs = {AddNode(graph, ops::kEmbedding, {AddTo(graph), indices}, {"y"})};
    return graph;
  }

  Tensor tensor;
  std::vector<uint8_t> stored;
  std::vector<double> real;
};

BACKEND_TEST_CASE("a two-level layer multiplies by scale times factor times code") {
  constexpr int32_t kRows = 9, kChannels = 5, kDepth = 192;
  // Each row spans 255 whole numbers, so it is quantized without error.
  Floats x = RandomFloats(size_t{kRows} * kDepth, 2, -55, 200);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = i % kDepth == 3 ? -55 : (i % kDepth == 70 ? 200 : std::round(x[i]));
  for (const DataType type : {kInt4, kInt8}) {
    for (const uint16_t block : {32, 64, 96, 192}) {
      const Matrix weights(type, kChannels, kDepth, block);
      const Floats y =
          FromBytes<float>(RunGraph(weights.Layer(kRows), {ToBytes(x)}, {backend.name})[0]);
      REQUIRE(y.size() == kRows * kChannels);
      for (size_t i = 0; i < y.size(); ++i) {
        double expected = 0;
        for (size_t k = 0; k < kDepth; ++k)
          expected += x[i / kChannels * kDepth + k] * weights.real[i % kChannels * kDepth + k];
        // The row's scale, the sum and two products are each rounded to float.
        CHECK(y[i] == doctest::Approx(expected).epsilon(1e-6));
      }
    }
  }
}

BACKEND_TEST_CASE("a two-level table gives scale times factor times code") {
  for (const DataType type : {kInt4, kInt8}) {
    const Matrix table(type, 6, 128, 64);
    const Graph graph = table.Lookup();
    Floats expected;
    for (const int row : {5, 0, 4}) {
      for (int k = 0; k < 128; ++k)
        expected.push_back(static_cast<float>(table.real[row * 128 + k]));
    }
    CHECK(FromBytes<float>(RunGraph(graph, {ToBytes(Ints{5, 0, -2})}, {backend.name})[0]) ==
          expected);
  }
}

TEST_CASE("an .onnx file has the real values of two-level weights, or is refused") {
  const auto check = [](const Graph& graph, const auto& input) {
    const Bytes file = ExportOnnx(graph);
    const Floats expected = Evaluate<float>(graph, input);
    const Floats found = Evaluate<float>(ReadGraph({"exported", file, {}}), input);
    REQUIRE(found.size() == expected.size());
    for (size_t i = 0; i < expected.size(); ++i)
      CHECK(found[i] == doctest::Approx(expected[i]).epsilon(1e-5));
  };
  const Matrix narrow(kInt4, 5, 64, 32);
  check(narrow.Lookup(), Ints{4, 0, 2});
  check(narrow.Layer(2), RandomFloats(128, 1));
  const Matrix wide(kInt8, 5, 64, 32);
  CHECK_ERROR(ExportOnnx(wide.Lookup()), "a factor for each block");
  CHECK_ERROR(ExportOnnx(wide.Layer(2)), "a factor for each block");
}

BACKEND_TEST_CASE("a two-level layer is right where its sums pass 32 bits, and fast where not") {
  constexpr int32_t kDepth = 8192;
  const Floats x(kDepth, 255);
  Matrix weights(kInt8, 2, kDepth, 32);
  Runner runner(Compile(weights.Layer(1)), RunOptions{backend.name});
  CHECK(Invoke(runner, {ToBytes(x)}) == RunGraph(weights.Layer(1), {ToBytes(x)}));
  if (IsTuned(backend)) CHECK(runner.prepared().steps().back().backend != &reference::kBackend);

  std::fill(weights.stored.begin() + kDepth, weights.stored.end(), 0x80);
  std::ranges::fill(weights.tensor.quantization.factors, 16);
  const Floats y = FromBytes<float>(RunGraph(weights.Layer(1), {ToBytes(x)}, {backend.name})[0]);
  CHECK(y[1] == doctest::Approx(255.0 * -128 * 16 * kDepth * weights.tensor.quantization.scales[1])
                    .epsilon(1e-6));
}

TEST_CASE("two-level scales are checked") {
  const auto with = [](const auto& change) {
    Graph graph = Matrix(kInt4, 3, 64, 32).Layer(2);
    change(graph[graph.nodes.back().inputs[ops::kFilter]].quantization);
    return Compile(graph);
  };
  constexpr const char* kForm = "two-level scales are for the rows of a symmetric";
  CHECK_ERROR(with([](Quantization&) {}), "no error");
  CHECK_ERROR(with([](Quantization& q) { q.factors[5] = 17; }), "factor is not from -15 to 16");
  CHECK_ERROR(with([](Quantization& q) { q.factors[0] = -16; }), "factor is not from -15 to 16");
  CHECK_ERROR(with([](Quantization& q) { q.factors.pop_back(); }), "5 factors do not fit");
  CHECK_ERROR(with([](Quantization& q) { q.factors.clear(); }), "0 factors do not fit");
  CHECK_ERROR(with([](Quantization& q) { q.block = 0; }), "do not fit blocks of 0");
  CHECK_ERROR(with([](Quantization& q) { q.block = 16, q.factors.resize(12); }), "blocks of 16");
  CHECK_ERROR(with([](Quantization& q) { q.block = 96, q.factors.resize(2); }), "blocks of 96");
  CHECK_ERROR(with([](Quantization& q) { q.zero_points = {1}; }), kForm);
  CHECK_ERROR(with([](Quantization& q) { q.scales.resize(1); }), kForm);
  CHECK_ERROR(with([](Quantization& q) { q.axis = 1; }), kForm);
  CHECK_ERROR(with([](Quantization& q) { q.scales.clear(), q.zero_points.clear(); }), "scale");
}

TEST_CASE("only a layer with row scales, and a table, take two-level scales") {
  const Matrix weights(kInt8, 4, 32, 32);
  const auto read_by = [&](const Operator& op, const std::optional<Tensor>& input) {
    Graph graph;
    std::vector inputs = {weights.AddTo(graph)};
    if (input) inputs.insert(inputs.begin(), AddInput(graph, *input));
    graph.outputs = {AddNode(graph, op, inputs, {"y"})};
    return Compile(graph);
  };
  constexpr const char* kNeedsRows = "take an input with one for each row";
  CHECK_ERROR(read_by(ops::kFullyConnected, Tensor{"x", kFloat32, {1, 32}}), kNeedsRows);
  CHECK_ERROR(read_by(ops::kFullyConnected, Tensor{"x", kInt8, {1, 32}, {{1}, {0}}}), kNeedsRows);
  CHECK_ERROR(read_by(ops::kDequantize, {}), "cannot have");
  CHECK_ERROR(read_by(ops::kMatMul, Tensor{"x", kFloat32, {1, 4}}), "cannot have");
}

BACKEND_TEST_CASE("a decoder's weights are not copied, and another model's are packed") {
  SKIP_UNLESS(IsTuned(backend), "it packs no weights of its own");
  const auto own_bytes = [&](const Graph& graph) {
    const Runner runner(Compile(graph), RunOptions{backend.name});
    return runner.memory_bytes() - runner.prepared().interpreter_bytes();
  };
  Matrix weights(kInt8, 256, 512, 32);
  CHECK(own_bytes(weights.Layer(4)) < weights.stored.size() / 10);
  weights.tensor.quantization = {weights.tensor.quantization.scales, {0}, 0};
  Graph graph = weights.Layer(4);
  CHECK(own_bytes(graph) > weights.stored.size());
  const TensorId count =
      graph.AddTensor({.name = "count", .type = kInt32, .shape = {1}, .kind = TensorKind::kState});
  graph.outputs.push_back(AddNode(graph, ops::kAdvance, {count, graph.inputs[0]},
                                  {"positions", kInt32}, {{ops::kContext, 512}}));
  CHECK(own_bytes(graph) < weights.stored.size() / 10);
}

#ifdef __x86_64__

// Memory that ends at a page which may not be touched.
class Guarded {
 public:
  explicit Guarded(size_t bytes)
      : page_(::sysconf(_SC_PAGESIZE)), size_(AlignUp(bytes, page_) + page_), bytes_(bytes) {
    start_ = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(::mprotect(As<std::byte>() + bytes, page_, PROT_NONE) == 0);
  }
  ~Guarded() { ::munmap(start_, size_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  template <typename T>
  T* As() const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(start_) + size_ - page_ - bytes_);
  }

 private:
  size_t page_;
  size_t size_;
  size_t bytes_;
  void* start_;
};

// Whether data of zeros, which count as 128, gives the sums of weights of 1 and factors of 2.
bool SumsAreRight(const tuned::Microkernels& kernels, tuned::StoredWeights weights, int32_t rows) {
  const size_t channels = weights.channels;
  const tuned::InPlaceScratch parts(weights.depth, rows);
  const Guarded codes(channels * weights.row_bytes());
  const Guarded factors(channels * weights.blocks);
  const Guarded data(size_t{1} * rows * weights.depth);
  const Guarded sums(sizeof(int32_t) * rows * channels);
  const Guarded scratch(parts.bytes);
  std::fill_n(codes.As<int8_t>(), channels * weights.row_bytes(), weights.nibbles ? 0x11 : 1);
  std::fill_n(factors.As<int8_t>(), channels * weights.blocks, 2);
  weights.codes = codes.As<std::byte>();
  weights.factors = weights.blocks > 0 ? factors.As<int8_t>() : nullptr;
  kernels.in_place({weights,
                    data.As<int8_t>(),
                    rows,
                    {0, weights.channels},
                    sums.As<int32_t>(),
                    scratch.As<std::byte>(),
                    parts});
  return std::all_of(sums.As<int32_t>(), sums.As<int32_t>() + rows * channels, [&](int32_t sum) {
    return sum == 128 * weights.depth * (weights.blocks > 0 ? 2 : 1);
  });
}

BACKEND_TEST_CASE("weights that are read in place are not read past their end") {
  const std::string_view name = backend.name;
  SKIP_UNLESS(name == "avx2" || name == "avx512", "its microkernels are not exported");
  const tuned::Microkernels& kernels =
      name == "avx2" ? targets::Avx2Microkernels() : targets::Avx512Microkernels();
  for (const int32_t channels : {1, 4, 7, 8, 47, 48, 49, 96}) {
    for (const int32_t depth : {32, 96, 128, 160}) {
      for (const int32_t rows : {1, 3, 7, 16, 18, 64}) {
        for (const int32_t blocks : {0, 1, depth / 32}) {
          CHECK(SumsAreRight(kernels, {nullptr, nullptr, channels, depth, blocks, false}, rows));
          CHECK(SumsAreRight(kernels, {nullptr, nullptr, channels, depth, blocks, true}, rows));
        }
      }
    }
  }
}

#endif

}  // namespace
}  // namespace octavo::testing
