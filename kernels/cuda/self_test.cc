#include "kernels/cuda/self_test.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/cuda/program.h"
#include "runtime/ops/all.h"

namespace octavo::cuda {
namespace {

constexpr auto kInt8 = DataType::kInt8;
constexpr auto kUInt8 = DataType::kUInt8;
constexpr auto kInt16 = DataType::kInt16;
constexpr auto kFloat = DataType::kFloat32;

struct Operand {
  DataType type;
  Shape shape;  // Of rank 0 for an omitted operand.
};

struct Attribute {
  const AttributeSpec& spec;
  std::vector<int32_t> words;  // A table's bytes are those of these.
};

// One lowered node, whose operands are all computed and hold seeded values.
struct TestCase {
  const Operator& op;
  std::vector<Operand> inputs;
  Operand output;
  std::vector<Attribute> attributes;
  uint32_t answer;  // FNV-1a of the first output.
  std::vector<Operand> other_outputs = {};
};

class TestNode final : public NodeView {
 public:
  explicit TestNode(const TestCase& test) : test_(test) {}

  const char* name() const override { return test_.op.name; }
  const Operator& op() const override { return test_.op; }
  int input_count() const override { return static_cast<int>(test_.inputs.size()); }
  int output_count() const override { return 1 + static_cast<int>(test_.other_outputs.size()); }
  TensorView input(int index) const override {
    return index >= 0 && index < input_count() ? View(test_.inputs[index], index) : TensorView();
  }
  TensorView output(int index) const override {
    return View(index == 0 ? test_.output : test_.other_outputs[index - 1], input_count() + index);
  }
  int attribute_count() const override { return static_cast<int>(test_.attributes.size()); }
  AttributeView attribute_at(int index) const override {
    const auto& [spec, words] = test_.attributes[index];
    if (spec.type == AttributeType::kInts) return {spec.name, spec.type, words, {}, {}};
    return {spec.name, spec.type, {}, {}, std::as_bytes(std::span(words))};
  }

 private:
  static TensorView View(const Operand& operand, int id) {
    static constexpr float kScales[] = {0.03F};
    static constexpr int32_t kZeroPoints[] = {0, 121};
    TensorView view;
    view.id = operand.shape.rank() == 0 ? kNoTensor : TensorId{id};
    view.type = operand.type;
    view.shape = operand.shape;
    if (IsCodeType(operand.type))
      view.quantization = {kScales, {kZeroPoints + (operand.type == kUInt8 ? 1 : 0), 1}};
    return view;
  }

  const TestCase& test_;
};

// Falls from `first`, by an eighth at each step.
std::vector<int32_t> Decay(size_t count, int32_t first) {
  std::vector<int32_t> words = {first};
  while (words.size() < count) words.push_back(words.back() - words.back() / 8);
  return words;
}

std::vector<TestCase> TestCases() {
  constexpr int32_t kFraction = 1518500250;
  const Attribute bytes{ops::kCodeRange, {-128, 127}};
  const Attribute unsigned_bytes{ops::kCodeRange, {0, 255}};
  const Attribute halves{ops::kCodeRange, {-32768, 32767}};
  const Attribute same{ops::kSamePadding, {1}};
  const auto times = [](int32_t shift) { return Attribute{ops::kMultipliers, {kFraction, shift}}; };
  const Operand image{kInt8, {1, 9, 9, 20}};
  const Operand rows{kInt8, {5, 70}};
  const Operand floats{kFloat, {5, 70}};
  Attribute for_each_row{ops::kMultipliers, {}};
  for (int row = 0; row < 2 * 3 * 20 + 9; ++row) {
    for_each_row.words.insert(for_each_row.words.end(),
                              {kFraction - row * 1000000, row < 120 ? -2 : -8});
  }
  const Operand none{kInt8, {}};
  const Operand square{kInt8, {20, 20}};
  const Operand sequences{kInt8, {2, 3, 20}};
  const Operand state{kInt16, {2, 20}};
  return {
      {ops::kGru,
       {sequences, none, state, none, square, square, square, none, square, square, square},
       sequences,
       {bytes,
        for_each_row,
        {ops::kHiddenCodes, {0, 8}},
        {ops::kCellConstants, {0, 0, 0, 0, 1, 1, 1, 1}}},
       0x6F7B2648,
       {{kInt8, {2, 20}}, state}},
      {ops::kConv,
       {image, {kInt8, {40, 3, 3, 20}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-10)},
       0x2BD29761},
      {ops::kFullyConnected,
       {{kInt8, {128, 16}}, {kInt8, {16384, 16}}},
       {kInt8, {128, 16384}},
       {bytes, times(-8)},
       0x5E6A7F4D},
      {ops::kMatMul,
       {{kInt16, {9, 70}}, {kInt16, {70, 11}}},
       {kInt16, {9, 11}},
       {halves, times(-17)},
       0x4314A053},
      {ops::kFullyConnected,
       {{kUInt8, {2, 300}}, {kUInt8, {9, 300}}},
       {kUInt8, {2, 9}},
       {unsigned_bytes, times(-10)},
       0x3F698517},
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 20}}},
       image,
       {same, bytes, times(-8)},
       0xE48E9722},
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 40}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-8)},
       0xA52FEB93},
      {ops::kAdd,
       {rows, {kInt8, {70}}},
       rows,
       {bytes,
        {ops::kHeadroom, {20}},
        {ops::kMultipliers, {kFraction, -1, kFraction, 0, kFraction, -19}}},
       0xE6F72D3D},
      {ops::kTanh, {rows}, rows, {bytes, {ops::kTable, Decay(64, INT32_MAX)}}, 0xDF34F87C},
      {ops::kRequantize, {rows}, {kInt16, {5, 70}}, {halves, times(3)}, 0xFCA31E0B},
      {ops::kQuantize, {floats}, rows, {bytes}, 0x814DDD77},
      {ops::kDequantize, {rows}, floats, {}, 0x65230DA2},
      {ops::kFakeQuant, {floats}, floats, {{ops::kBits, {8}}, {ops::kNarrow, {1}}}, 0x0C4B0042},
      {ops::kTranspose, {rows}, {kInt8, {70, 5}}, {{ops::kPermutation, {1, 0}}}, 0x2BD5E9E1},
      {ops::kPad, {rows}, {kInt8, {6, 75}}, {{ops::kAmounts, {1, 0, 2, 3}}}, 0xF2D318A5},
      {ops::kGather, {rows, {DataType::kInt32, {9}}}, {kInt8, {9, 70}}, {}, 0x6BA82A17},
      {ops::kAveragePool, {image}, image, {same, bytes, {ops::kWindowSize, {3, 3}}}, 0x48F4C824},
      {ops::kResizeBilinear,
       {image},
       {kInt8, {1, 1, 2, 20}},
       {{ops::kPositions, {3, 1234567, 0, 7654321, 8, 0}}},
       0x76285265},
      {ops::kMean, {rows}, {kInt8, {5}}, {bytes, times(-3), {ops::kAxes, {1}}}, 0xF359E4C8},
      {ops::kSoftmax, {rows}, rows, {{ops::kExponentials, Decay(256, INT32_MAX)}}, 0x4DA9384E},
  };
}

// Indices are from 0 to 3, and floats from -4 to 4.
std::vector<std::byte> Seeded(const TensorView& tensor, std::mt19937& random) {
  std::vector<std::byte> bytes(tensor.bytes());
  for (size_t at = 0; at < bytes.size(); at += 4) {
    auto word = static_cast<uint32_t>(random());
    const float real = static_cast<float>(word >> 8) * 0x1p-21F - 4;
    if (tensor.type == DataType::kInt32) word %= 4;
    if (tensor.type == kFloat) std::memcpy(&word, &real, sizeof(word));
    std::memcpy(&bytes[at], &word, std::min(sizeof(word), bytes.size() - at));
  }
  return bytes;
}

Status RunTestCase(Device& device, const TestCase& test) {
  const TestNode node(test);
  std::mt19937 random(1);
  std::vector<std::vector<std::byte>> tensors;
  for (int i = 0; i < node.input_count(); ++i) tensors.push_back(Seeded(node.input(i), random));
  tensors.emplace_back(node.output(0).bytes());
  const NodeView* const nodes[] = {&node};
  const TensorId results[] = {node.output(0).id};
  std::unique_ptr<Program> program;
  OCTAVO_TRY(Program::Build(device, nodes, results, program));
  OCTAVO_TRY(program->Run([&](TensorId id) { return tensors[Index(id)].data(); }));
  uint32_t hash = 0x811C9DC5;
  for (const std::byte byte : tensors.back())
    hash = (hash ^ static_cast<uint32_t>(byte)) * 0x01000193;
  if (hash == test.answer) return {};
  return Unsupported("its result has checksum {}, expected {}; use a CPU back end", hash,
                     test.answer);
}

}  // namespace

Status SelfTest::RunOnce(Device& device) {
  const std::lock_guard lock(mutex_);
  if (passed_) return {};
  for (const TestCase& test : TestCases()) {
    OCTAVO_TRY(
        RunTestCase(device, test)
            .Within("the GPU failed its check of {} on {}", {test.op.name, test.inputs[0].type}));
  }
  passed_ = true;
  return {};
}

}  // namespace octavo::cuda
