#include "kernels/cuda/self_test.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/cuda/pipeline.h"
#include "kernels/cuda/self_test_cases.h"
#include "kernels/cuda/translate_bytes.h"

namespace octavo::cuda {
namespace {

using self_test::TestCase;

// Indices are from 0 to 3, and floats from -4 to 4.
std::vector<std::byte> Seeded(const TensorView& tensor, std::mt19937& random) {
  std::vector<std::byte> bytes(tensor.bytes());
  for (size_t at = 0; at < bytes.size(); at += 4) {
    auto word = static_cast<uint32_t>(random());
    const float real = static_cast<float>(word >> 8) * 0x1p-21F - 4;
    if (tensor.type == DataType::kInt32) word %= 4;
    if (tensor.type == DataType::kFloat32) std::memcpy(&word, &real, sizeof(word));
    std::memcpy(&bytes[at], &word, std::min(sizeof(word), bytes.size() - at));
  }
  return bytes;
}

class TestNode final : public NodeView {
 public:
  explicit TestNode(const TestCase& test) : test_(test) {
    std::mt19937 random(1);
    for (int i = 0; i < input_count(); ++i) values.push_back(Seeded(input(i), random));
    values.emplace_back(output(0).bytes());
  }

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
    const auto& [spec, words, floats] = test_.attributes[index];
    if (spec.type == AttributeType::kInts) return {spec.name, spec.type, words, {}, {}};
    if (spec.type == AttributeType::kFloats) return {spec.name, spec.type, {}, floats, {}};
    return {spec.name, spec.type, {}, {}, std::as_bytes(std::span(words))};
  }

  std::vector<std::vector<std::byte>> values;  // By TensorId: the inputs and the first output.

 private:
  TensorView View(const self_test::TestOperand& operand, int id) const {
    static constexpr float kScales[] = {0.03F};
    static constexpr int32_t kZeroPoints[] = {0, 121};
    TensorView view;
    view.id = operand.shape.rank() == 0 ? kNoTensor : TensorId{id};
    view.type = operand.type;
    view.shape = operand.shape;
    if (operand.is_constant && id < std::ssize(values)) {
      view.kind = TensorKind::kConstant;
      view.data = values[id];
    }
    if (IsCodeType(operand.type))
      view.quantization = {kScales, {kZeroPoints + (operand.type == DataType::kUInt8 ? 1 : 0), 1}};
    return view;
  }

  const TestCase& test_;
};

// The group that FindByteGroup would make of the node. A layer's fourth input is a residual.
Unit UnitOf(const NodeView& node) {
  const TensorView output = node.output(0);
  ByteGroup group;
  group.nodes = 1;
  group.source = group.output = output;
  if (IsByteLayer(node)) {
    constexpr ops::OperandScaling kHalf{0, 20, {1 << 30, 0}};
    constexpr ops::QuantizedBinary kAdd{
        ops::BinaryKind::kAdd, kHalf, kHalf, {self_test::kFraction, -19}, {0, {-128, 127}}};
    if (node.input(3).present())
      group.binary = {node.input(3), false, output.type, output.type, output.type, kAdd};
    return {1, group};
  }
  if (node.op().family != &ops::kBinaryFamily || !HasByteCodes(output) ||
      node.input(ops::kRight).shape != node.input(0).shape)
    return {};
  group.source = node.input(0);
  group.binary = {node.input(ops::kRight),       false, output.type, output.type, output.type,
                  ops::ReadQuantizedBinary(node)};
  return {1, group};
}

Status RunTestCase(Resources& resources, const TestCase& test) {
  TestNode node(test);
  resources.traits.tile = test.tile;
  Pipeline pipeline;
  OCTAVO_TRY(pipeline.Build(resources, {{&node}, {UnitOf(node)}, {node.output(0).id}}));
  OCTAVO_TRY(
      pipeline.Run(resources, {[&](TensorId id) { return Place{node.values[Index(id)].data()}; }}));
  uint32_t hash = 0x811C9DC5;
  for (const std::byte byte : node.values.back())
    hash = (hash ^ static_cast<uint32_t>(byte)) * 0x01000193;
  if (hash == test.answer) return {};
  return Unsupported("its result has checksum {}, expected {}; use a CPU back end", hash,
                     test.answer);
}

}  // namespace

Status SelfTest::RunOnce(Device& device) {
  const std::lock_guard lock(mutex_);
  if (passed_) return {};
  Resources resources{device, device.traits()};
  for (const auto cases : {self_test::SumCases, self_test::CodeCases, self_test::FloatCases}) {
    for (const TestCase& test : cases()) {
      OCTAVO_TRY(
          RunTestCase(resources, test)
              .Within("the GPU failed its check of {} on {}", {test.op.name, test.inputs[0].type}));
    }
  }
  passed_ = true;
  return {};
}

}  // namespace octavo::cuda
