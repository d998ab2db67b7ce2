// A short, seeded run of each fuzz target, and what longer runs have found.

#include "tests/fuzz/fuzz.h"

#include <stb/stb_image_write.h>
#include <sys/resource.h>

#include <ctime>

#include "data/images.h"
#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "runtime/ops/recurrent.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/fuzz/fields.h"
#include "tests/fuzz/graphs.h"
#include "tests/support/memory.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::fuzz {
namespace {

// Files that ran are changed further. The shares show that the changes get past the first checks.
void Fuzz(const char* name, int count) {
  const Target& target = FindTarget(name);
  std::vector<std::string> files = target.seeds();
  Random random(1);
  int ran = 0;
  for (int turn = 0; turn < count; ++turn) {
    CAPTURE(turn);
    const std::string& donor = random.From(files);
    std::string file = target.mutate(random.From(files), donor, random);
    if (!target.run(file)) continue;
    ++ran;
    if (file.size() <= kMaxFileBytes) files.push_back(std::move(file));
  }
  CHECK(ran > count / 20);
  CHECK(ran < count - count / 20);
}

TEST_CASE("changed .octavo models run or are refused") { Fuzz("model", 3000); }
TEST_CASE("changed .tflite models run or are refused") { Fuzz("tflite", 3000); }
TEST_CASE("changed .onnx models run or are refused") { Fuzz("onnx", 3000); }
TEST_CASE("changed recipes apply or are refused") { Fuzz("recipe", 1000); }
TEST_CASE("changed data files are read or refused") { Fuzz("data", 2000); }

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

template <typename Reader>
auto WithFile(const std::string& file, const Reader& read) {
  const testing::TemporaryFolder folder;
  WriteFile(folder / "file", std::as_bytes(std::span(file)));
  return read(folder / "file");
}

OwnedModel Read(const std::string& file) {
  return WithFile(file, [](const auto& path) { return ReadModel(path); });
}

std::string Tflite(const std::string& text) {
  return FromText(FileFormat::kTflite, "version 3 " + text);
}

void ReadImage(const std::string& file) {
  TensorView input;
  input.shape = {2, 2};
  WithFile(file, [&](const auto& path) { LoadImage(DataFile::Open(path), input, {}); });
}

// Lowers one of the process's limits while it lasts.
class Cap {
 public:
  using Resource = decltype(RLIMIT_AS);

  Cap(Resource resource, rlim_t most) : resource_(resource) {
    REQUIRE(getrlimit(resource, &before_) == 0);
    const rlimit capped{std::min(most, before_.rlim_cur), before_.rlim_max};
    REQUIRE(setrlimit(resource, &capped) == 0);
  }
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap() { setrlimit(resource_, &before_); }

 private:
  Resource resource_;
  rlimit before_ = {};
};

// A refusal must come before the work that it refuses.
struct Capped {
  Cap bytes{RLIMIT_AS, static_cast<rlim_t>(testing::MeasureMemory().mapped + (1 << 30))};
  Cap seconds{RLIMIT_CPU, static_cast<rlim_t>(std::clock() / CLOCKS_PER_SEC + 60)};
};

TEST_CASE_FIXTURE(Capped, "sizes past the limits are refused") {
  const std::string relu = OnnxNode("Relu", "x", "y");
  CHECK_ERROR(Read(OnnxModel(OnnxInput("x", "1 1 1 1 1 1 1 1 1") + relu)),
              "rank 9 exceeds the limit of 8");
  CHECK_ERROR(Read(OnnxModel(OnnxInput("x", "32768 16384") + relu)),
              "exceeds the limit of 2147483647 bytes");
  CHECK_ERROR(Read(OnnxModel(OnnxInput("x", "16384 16384") + OnnxNode("Transpose", "x", "y"))),
              "an arena of 2147483648 bytes");
  const std::string external = "initializer { data_type 1 dims 500000000 data_location 1 } ";
  CHECK_ERROR(Read(OnnxModel(external + external + external)), "exceeds the limit of 4 GiB");
  CHECK_ERROR(
      Read(Tflite(
          "operator_codes { builtin_code 129 } subgraphs { operators { CallOnceOptions { } } }")),
      "nest deeper than 16");
  CHECK_ERROR(ReadImage("BM\0\0\0\0\0\0\0\0\x1A\0\0\0\x0C\0\0\0\0\x70\0\x70\x01\0\x18\0"s),
              "pixels exceed the limit");
  std::string nodes;
  for (int i = 0; i <= 1'000'000; ++i) nodes += "\x0A\0"s;
  CHECK_ERROR(Read("\x08\x08\x42\x02\x10\x12\x3A\x82\x89\x7A" + nodes), "limit of 1000000 nodes");
}

TEST_CASE_FIXTURE(Capped, "a small file cannot expand without bound") {
  constexpr char kRefusal[] = "the model expands past 25";
  CHECK_ERROR(
      Read(Tflite("subgraphs { tensors { shape [ 20000 20000 ] sparsity { } } outputs 0 }")),
      kRefusal);
  const std::string triangle = OnnxInput("x", "20000 20000", 2) + OnnxNode("Trilu", "x", "y");
  CHECK(Read(OnnxModel(triangle)).bytes().size() < 1 << 20);
  const std::string window = OnnxInts("kernel_shape", "32768") + OnnxInts("dilations", "2");
  CHECK_ERROR(
      Read(OnnxModel(OnnxInput("x", "1 1 70000") + OnnxNode("AveragePool", "x", "y", window), 19)),
      kRefusal);
  std::string fills = OnnxList("shape", "1000 1000");
  for (int i = 0; i < 100; ++i) fills += OnnxNode("ConstantOfShape", "shape", std::to_string(i));
  CHECK_ERROR(Read(OnnxModel(fills)), kRefusal);

  // To test that its first axis is a batch would take gigabytes.
  const std::string large = OnnxInput("x", "batch 64 1000000");
  const OwnedModel untested = Read(OnnxModel(large + OnnxNode("Transpose", "x", "y")));
  CHECK(ToGraph(*untested).axes.at(0).kind == AxisKind::kLength);

  // Here it would take 7 trillion multiply-accumulates.
  std::string powers = OnnxInput("x", "batch 2048 2048") + OnnxNode("Relu", "x", "0");
  for (int i = 0; i < 200; ++i)
    powers += OnnxNode("MatMul", fmt::format("{} x", i), i == 199 ? "y" : std::to_string(i + 1));
  CHECK(ToGraph(*Read(OnnxModel(powers))).axes.at(0).kind == AxisKind::kLength);

  // This has few of those, but each of its many results visits all taps.
  const std::string tall = OnnxInput("x", "batch 1 4 64") + OnnxInput("w", "1 1 8192 3");
  const OwnedModel spread = Read(OnnxModel(tall + OnnxNode("ConvTranspose", "x w", "y")));
  CHECK(ToGraph(*spread).axes.at(0).kind == AxisKind::kLength);

  // An axis that cannot stay open needs no test if it can only be 1. Otherwise the user must say.
  const std::string layer = tall + OnnxNode("ConvTranspose", "x w", "t");
  const std::string squeezed = layer + OnnxList("axes", "0") + OnnxNode("Squeeze", "t axes", "y");
  CHECK(ToGraph(*Read(OnnxModel(squeezed))).axes.empty());
  CHECK_ERROR(
      Read(OnnxModel(layer + OnnxList("shape", "1 8195 66") + OnnxNode("Reshape", "t shape", "y"))),
      "too large to show that it keeps samples apart; pass --input-shape x=<size>x1x4x64");

  // Two samples would pass the limit of a tensor. That does not show that it can only be 1.
  CHECK_ERROR(Read(OnnxModel(OnnxInput("x", "steps 300000000") + OnnxNode("ReduceMean", "x", "y"))),
              "too large to show that it keeps samples apart");
  // Here they would pass the limit of the arena, though each tensor is small enough to try.
  std::string terms = OnnxInput("x", "steps 1000 16000") + OnnxList("size", "16000") +
                      OnnxNode("ConstantOfShape", "size", "w") + OnnxNode("Max", "x w", "m") +
                      OnnxList("axis", "0") + OnnxNode("CumSum", "m axis", "0");
  constexpr int kTerms = 20;
  for (int i = 0; i < kTerms; ++i)
    terms += OnnxNode("Sin", std::to_string(i), std::to_string(i + 1));
  for (int i = kTerms; i > 0; --i) {
    terms += OnnxNode("Add", fmt::format("{} {}", 2 * kTerms - i, i - 1),
                      i == 1 ? "y" : std::to_string(2 * kTerms - i + 1));
  }
  CHECK(ToGraph(*Read(OnnxModel(terms))).axes.at(0).kind == AxisKind::kLength);

  // 26 bytes for 67 million pixels.
  CHECK_ERROR(ReadImage("BM\0\0\0\0\0\0\0\0\x1A\0\0\0\x0C\0\0\0\0\x20\0\x20\x01\0\x18\0"s),
              "cut short");
}

TEST_CASE("images that would overrun the decoder are refused") {
  const Bytes noise = testing::ToBytes(testing::RandomFloats(200 * 200, 1));
  const auto append = [](void* file, void* bytes, int size) {
    static_cast<std::string*>(file)->append(static_cast<char*>(bytes), size);
  };
  std::string jpeg, png;
  stbi_write_jpg_to_func(append, &jpeg, 8, 8, 3, noise.data(), 90);
  stbi_write_png_to_func(append, &png, 200, 200, 4, noise.data(), 0);
  ReadImage(jpeg);
  ReadImage(png);
  const size_t tables = jpeg.find("\xFF\xC4");
  CHECK_ERROR(ReadImage(std::string(jpeg).replace(tables + 19, 2, "\xFF\xFF")), "damaged");
  // As in a frame of Motion JPEG, absent tables are the standard ones.
  CHECK_NOTHROW(ReadImage(std::string(jpeg).replace(tables + 1, 1, "\xFE")));
  CHECK_ERROR(ReadImage(std::string(png).replace(png.find("IDAT") - 4, 1, "\x40")), "cut short");
  // One row of pixels, and the data of two hundred.
  CHECK_ERROR(ReadImage(png.replace(png.find("IHDR") + 11, 1, "\x01")), "damaged");
}

TEST_CASE("constants that would double at each node, or take long, are left to run time") {
  std::string doubling = OnnxWeights("0", "1024");
  for (int i = 0; i < 14; ++i) {
    doubling += OnnxNode("Concat", fmt::format("{0} {0}", i), i == 13 ? "y" : std::to_string(i + 1),
                         OnnxInts("axis", "0"));
  }
  CHECK(Read(OnnxModel(doubling)).bytes().size() < 9 << 20);
  CHECK(Read(OnnxModel(OnnxList("shape", "1000 1000") + OnnxNode("ConstantOfShape", "shape", "x") +
                       OnnxNode("MatMul", "x x", "y")))
            ->node_count() == 1);
}

TEST_CASE("a uint8 dense layer that flattens its input is exported with its bits") {
  Graph graph;
  const TensorId x = testing::AddInput(graph, {"x", DataType::kUInt8, {2, 2, 2}, {{0.5F}, {3}}});
  // Around its zero point, a weight of 255 is beyond int8. A scale for each row rules out uint8.
  const TensorId weights =
      testing::AddConstant(graph, {"w", DataType::kUInt8, {2, 4}, {{0.01F, 0.02F}, {0, 9}}},
                           std::vector<uint8_t>{255, 1, 2, 3, 4, 5, 200, 7});
  graph.outputs = {testing::AddNode(graph, ops::kFullyConnected, {x, weights},
                                    {"y", DataType::kUInt8, {}, {{1}, {0}}})};
  const Bytes file = ExportTflite(graph);
  const std::vector<Bytes> inputs = {
      testing::ToBytes(std::vector<uint8_t>{90, 8, 7, 6, 5, 4, 80, 2})};
  CHECK(testing::RunGraph(ReadGraph({"x.tflite", file, {}}), inputs) ==
        testing::RunGraph(graph, inputs));
}

TEST_CASE("an integer LSTM whose gains have no scale is refused by name, and not spelt out") {
  constexpr int kGains = int{ops::kNormWeights} + ops::kForgetGate;
  int tried = 0;
  for (Graph& graph : SeedGraphs()) {
    const auto lstm = std::ranges::find(graph.nodes, &ops::kLstm, &Node::op);
    if (lstm == graph.nodes.end() || graph[lstm->inputs[0]].type != DataType::kInt16 ||
        !GraphNode(graph, *lstm).input(kGains).present())
      continue;
    graph[lstm->inputs[kGains]].quantization = {};
    const Graph loaded = ToGraph(*Compile(graph));
    CHECK_ERROR(ExportTflite(loaded), "(lstm): its norm's gain has 0 scales");
    ++tried;
  }
  CHECK(tried > 0);
}

TEST_CASE("a chain of 10,000 nodes converts, quantizes and runs" * doctest::test_suite("full")) {
  testing::Net net;
  TensorId value = net.Input({1, 4});
  const TensorId reversal = net.Constant({4, 4}, {0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0});
  while (net.graph.nodes.size() < 10'000)
    value = net.Add(ops::kNeg, {net.Add(ops::kFullyConnected, {value, reversal})});
  const Graph graph = ToGraph(*CompileSimplified(net.Finish({value})));
  const testing::MemorySamples samples(graph, 8, 1);
  const Graph quantized =
      testing::QuantizeBy(graph,
                          "estimator = 'minmax'\nsymmetric = true\nequalize = "
                          "false\nbias_correction = false\ncompensated_rounding = false",
                          &samples)
          .graph;
  CHECK(quantized.nodes.size() == 10'002);
  CHECK(testing::WorstSqnr(testing::Compare(graph, quantized, samples)) > 30);
}

}  // namespace
}  // namespace octavo::fuzz
