#include "hosted/self_test.h"

#include <algorithm>
#include <random>
#include <vector>

#include "hosted/hosted_interpreter.h"
#include "runtime/ops/all.h"
#include "schema/octavo_generated.h"

namespace octavo {
namespace {

constexpr uint32_t kAnswer = 0xEBD5BCB5;  // The checksum of what the reference kernels give.

using Ints = std::vector<int32_t>;
using Attributes = std::vector<std::pair<AttributeSpec, Ints>>;

// Writes a model of seeded constants, in which the result of every node is an output.
class ModelBuilder {
 public:
  // The file lists constants last, so their indices start after these.
  static constexpr int32_t kActivations = 9;

  int32_t Input(DataType type, const Shape& shape) {
    return inputs_.emplace_back(Activation(type, shape, -1));
  }

  int32_t Constant(DataType type, const Shape& shape) {
    std::vector<uint8_t> bytes(ByteSize(type, shape));
    // A bias keeps to its low byte, so that the products decide the result.
    for (size_t i = 0; i < bytes.size(); i += ElementBits(type) / 8)
      bytes[i] = static_cast<uint8_t>(random_());
    builder_.ForceVectorAlignment(bytes.size(), 1, kModelAlignment);
    const auto data = builder_.CreateVector(bytes);
    constants_.push_back(Tensor(type, shape, schema::TensorKind::Constant, data, 0));
    return kActivations + static_cast<int32_t>(constants_.size()) - 1;
  }

  void Node(const Operator& op, const Ints& inputs, DataType type, const Shape& shape,
            Attributes attributes) {
    const Ints outputs = {
        outputs_.emplace_back(Activation(type, shape, static_cast<int32_t>(nodes_.size())))};
    attributes.emplace_back(ops::kCodeRange, Ints{RangeOf(type).min, RangeOf(type).max});
    std::vector<flatbuffers::Offset<schema::Attribute>> stored;
    for (const auto& [spec, values] : attributes)
      stored.push_back(schema::CreateAttributeDirect(builder_, spec.name, &values));
    nodes_.push_back(schema::CreateNodeDirect(builder_, "", op.name, &inputs, &outputs, &stored));
  }

  AlignedBuffer Finish() {
    tensors_.insert(tensors_.end(), constants_.begin(), constants_.end());
    schema::FinishModelBuffer(
        builder_, schema::CreateModelDirect(builder_, kFormatVersion, &tensors_, &nodes_, &inputs_,
                                            &outputs_, arena_bytes_));
    return AlignedBuffer(std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
  }

 private:
  static constexpr int32_t kNodes = kActivations - 2;

  int32_t Activation(DataType type, const Shape& shape, int32_t first_use) {
    tensors_.push_back(Tensor(type, shape, schema::TensorKind::Activation, {}, first_use));
    arena_bytes_ += static_cast<uint32_t>(AlignUp(ByteSize(type, shape), kArenaAlignment));
    return static_cast<int32_t>(tensors_.size()) - 1;
  }

  flatbuffers::Offset<schema::Tensor> Tensor(DataType type, const Shape& shape,
                                             schema::TensorKind kind,
                                             flatbuffers::Offset<flatbuffers::Vector<uint8_t>> data,
                                             int32_t first_use) {
    const std::vector<float> scales = {1};
    const Ints zero_points = {data.IsNull() && type == DataType::kInt8 ? -3 : 0};
    const auto name = builder_.CreateString("");
    const auto extents = builder_.CreateVector(shape.begin(), shape.rank());
    const auto quantization = schema::CreateQuantizationDirect(builder_, &scales, &zero_points);
    return schema::CreateTensor(builder_, name, static_cast<schema::DataType>(type), kind, extents,
                                quantization, data, arena_bytes_, first_use, kNodes);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::minstd_rand random_;
  std::vector<flatbuffers::Offset<schema::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<schema::Tensor>> constants_;
  std::vector<flatbuffers::Offset<schema::Node>> nodes_;
  Ints inputs_;
  Ints outputs_;
  uint32_t arena_bytes_ = 0;
};

AlignedBuffer MakeModel() {
  using enum DataType;
  constexpr int32_t kFraction = 0x5A827999;
  const Shape image = {1, 7, 7, 72};
  const Shape features = {1, 7, 7, 40};
  const auto layer = [](int32_t shift) {
    return Attributes{{ops::kMultipliers, {kFraction, shift}}};
  };
  const auto padded = [&](int32_t shift) {
    Attributes attributes = layer(shift);
    attributes.emplace_back(ops::kSamePadding, Ints{1});
    return attributes;
  };
  ModelBuilder model;
  const int32_t bytes = model.Input(kInt8, image);
  const int32_t words = model.Input(kInt16, image);
  const int32_t bias = model.Constant(kInt32, {40});
  const int32_t window = model.Constant(kInt8, {40, 3, 3, 72});
  const int32_t point = model.Constant(kInt8, {40, 1, 1, 72});
  model.Node(ops::kConv, {bytes, window, bias}, kInt8, features, padded(-11));
  model.Node(ops::kConv, {bytes, point, bias}, kInt8, features, layer(-10));
  model.Node(ops::kConv, {words, point, bias}, kInt16, features, layer(-10));
  model.Node(ops::kFullyConnected, {bytes, model.Constant(kInt8, {3, 7 * 7 * 72})}, kInt8, {1, 3},
             layer(-12));
  model.Node(ops::kDepthwiseConv, {bytes, model.Constant(kInt8, {1, 3, 3, 72})}, kInt8, image,
             padded(-8));
  model.Node(
      ops::kAdd, {bytes, model.Constant(kInt8, image)}, kInt8, image,
      {{ops::kMultipliers, {1 << 30, 0, kFraction, -1, kFraction, -19}}, {ops::kHeadroom, {20}}});
  model.Node(ops::kRequantize, {words}, kInt8, image, layer(-8));
  return model.Finish();
}

}  // namespace

bool PassesSelfTest(std::span<const Backend* const> chain) {
  const AlignedBuffer file = MakeModel();
  Model model;
  HostedInterpreter hosted;
  if (!Model::Load(file.span(), AllOperators(), model).ok() || !hosted.Create(model, {chain}).ok())
    return false;
  Interpreter& interpreter = hosted.interpreter();
  std::minstd_rand random(2);
  for (size_t i = 0; i < model.inputs().size(); ++i)
    std::ranges::generate(interpreter.input(i), [&] { return static_cast<std::byte>(random()); });
  if (!interpreter.Invoke().ok()) return false;
  uint32_t checksum = 0;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    for (const std::byte byte : interpreter.output(i))
      checksum = checksum * 16777619 + static_cast<uint8_t>(byte);
  }
  return checksum == kAnswer;
}

}  // namespace octavo
