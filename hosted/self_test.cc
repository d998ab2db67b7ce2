#include "hosted/self_test.h"

#include <algorithm>
#include <random>
#include <vector>

#include "hosted/hosted_interpreter.h"
#include "runtime/ops/all.h"
#include "schema/octavo_generated.h"

namespace octavo {
namespace {

constexpr uint32_t kAnswer = 0x7B8E4881;  // The checksum of what the reference kernels give.

using Ints = std::vector<int32_t>;
using Attributes = std::vector<std::pair<AttributeSpec, Ints>>;

enum class Scales : uint8_t { kNone, kOne, kPerRow, kPerChannel, kTwoLevel };

// Writes a model of seeded constants, in which the result of every node is an output. Its inputs
// and state are added before any node.
class ModelBuilder {
 public:
  int32_t Input(DataType type, const Shape& shape) {
    return inputs_.emplace_back(InArena(type, shape, Scales::kOne, Kind::Activation));
  }

  int32_t State(DataType type, const Shape& shape) {
    return InArena(type, shape, Scales::kNone, Kind::State);
  }

  int32_t Constant(DataType type, const Shape& shape, Scales scales = Scales::kOne) {
    std::vector<uint8_t> bytes(ByteSize(type, shape));
    // A bias keeps to its low byte, so that the products decide the result.
    for (size_t i = 0; i < bytes.size(); i += std::max(ElementBits(type) / 8, 1))
      bytes[i] = static_cast<uint8_t>(random_());
    builder_.ForceVectorAlignment(bytes.size(), 1, kModelAlignment);
    const auto data = builder_.CreateVector(bytes);
    constants_.push_back(Tensor(type, shape, Quantization(scales, shape, 0), Kind::Constant, data));
    return kArenaTensors + static_cast<int32_t>(constants_.size()) - 1;
  }

  int32_t Node(const Operator& op, const Ints& inputs, DataType type, const Shape& shape,
               Attributes attributes, Scales scales = Scales::kOne) {
    ++writer_;
    const Ints outputs = {outputs_.emplace_back(InArena(type, shape, scales, Kind::Activation))};
    if (scales == Scales::kOne)
      attributes.emplace_back(ops::kCodeRange, Ints{RangeOf(type).min, RangeOf(type).max});
    std::vector<flatbuffers::Offset<schema::Attribute>> stored;
    for (const auto& [spec, values] : attributes) {
      const std::vector<float> floats(values.begin(), values.end());
      stored.push_back(spec.type == AttributeType::kFloats
                           ? schema::CreateAttributeDirect(builder_, spec.name, nullptr, &floats)
                           : schema::CreateAttributeDirect(builder_, spec.name, &values));
    }
    nodes_.push_back(schema::CreateNodeDirect(builder_, "", op.name, &inputs, &outputs, &stored));
    return outputs[0];
  }

  AlignedBuffer Finish() {
    tensors_.insert(tensors_.end(), constants_.begin(), constants_.end());
    schema::FinishModelBuffer(
        builder_, schema::CreateModelDirect(builder_, kFormatVersion, &tensors_, &nodes_, &inputs_,
                                            &outputs_, arena_bytes_));
    return AlignedBuffer(std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
  }

 private:
  using Kind = schema::TensorKind;

  static constexpr int32_t kNodes = 14;
  // The file lists constants last, so their indices start after these.
  static constexpr int32_t kArenaTensors = 7 + kNodes;

  int32_t InArena(DataType type, const Shape& shape, Scales scales, Kind kind) {
    const int32_t zero_point = type == DataType::kInt8 ? -3 : 0;
    tensors_.push_back(Tensor(type, shape, Quantization(scales, shape, zero_point), kind, {}));
    const int64_t row_scales =
        scales == Scales::kPerRow ? kRowScaleBytes * shape.elements() / shape.last() : 0;
    arena_bytes_ +=
        static_cast<uint32_t>(AlignUp(ByteSize(type, shape) + row_scales, kArenaAlignment));
    return static_cast<int32_t>(tensors_.size()) - 1;
  }

  flatbuffers::Offset<schema::Quantization> Quantization(Scales kind, const Shape& shape,
                                                         int32_t zero_point) {
    if (kind == Scales::kNone) return {};
    std::vector<float> scales;
    Ints zero_points;
    if (kind == Scales::kPerRow) {
      return schema::CreateQuantizationDirect(builder_, &scales, &zero_points, shape.rank() - 1,
                                              schema::Granularity::Row);
    }
    // A channel's is so small that attention to the results is spread over many keys.
    scales = kind == Scales::kOne ? std::vector{1.0F} : std::vector(shape[0], 0x1p-15F);
    zero_points = {zero_point};
    if (kind != Scales::kTwoLevel)
      return schema::CreateQuantizationDirect(builder_, &scales, &zero_points);
    std::vector<int8_t> factors(shape.elements() / kLeastBlock);
    constexpr int32_t kChoices = kBlockFactors.max - kBlockFactors.min + 1;
    for (int8_t& factor : factors)
      factor = static_cast<int8_t>(kBlockFactors.min + static_cast<int32_t>(random_() % kChoices));
    return schema::CreateQuantizationDirect(builder_, &scales, &zero_points, 0,
                                            schema::Granularity::TwoLevel, kLeastBlock, &factors);
  }

  flatbuffers::Offset<schema::Tensor> Tensor(
      DataType type, const Shape& shape, flatbuffers::Offset<schema::Quantization> quantization,
      Kind kind, flatbuffers::Offset<flatbuffers::Vector<uint8_t>> data) {
    const auto name = builder_.CreateString("");
    const auto extents = builder_.CreateVector(shape.begin(), shape.rank());
    return schema::CreateTensor(builder_, name, static_cast<schema::DataType>(type), kind, extents,
                                quantization, data, arena_bytes_, writer_, kNodes);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::minstd_rand random_;
  std::vector<flatbuffers::Offset<schema::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<schema::Tensor>> constants_;
  std::vector<flatbuffers::Offset<schema::Node>> nodes_;
  Ints inputs_;
  Ints outputs_;
  uint32_t arena_bytes_ = 0;
  int32_t writer_ = -1;  // The latest node.
};

// Layers that read their weights in place, and cached attention on the results of one.
void AddDecoder(ModelBuilder& model) {
  using enum DataType;
  using enum Scales;
  constexpr int32_t kRows = 21, kLength = 96, kHeads = 3, kDepth = 18, kContext = 32;
  constexpr int32_t kChannels = (kHeads + 2) * kDepth;
  constexpr int32_t kOmitted = -1;
  const Shape rows = {1, kRows, kLength};
  const int32_t input = model.Input(kInt8, rows);
  const int32_t count = model.State(kInt32, {1});
  const int32_t keys = model.State(kInt8, {1, 1, kContext / ops::kKeyTile, kDepth, ops::kKeyTile});
  const int32_t values = model.State(kInt8, {1, 1, kContext, kDepth});
  const int32_t scales = model.State(kFloat32, {1, 1, 2, kContext});
  const int32_t reals = model.Node(ops::kDequantize, {input}, kFloat32, rows, {}, kNone);
  const int32_t codes = model.Node(ops::kQuantize, {reals}, kInt8, rows, {}, kPerRow);
  const auto layer = [&](DataType type, Scales kind) {
    const int32_t weights = model.Constant(type, {kChannels, kLength}, kind);
    return model.Node(ops::kFullyConnected, {codes, weights}, kFloat32, {1, kRows, kChannels},
                      {{ops::kKeepDims, {1}}}, kNone);
  };
  layer(kInt8, kPerChannel);
  layer(kInt8, kTwoLevel);
  const int32_t joined = layer(kInt4, kTwoLevel);
  const int32_t positions = model.Node(ops::kAdvance, {count, input}, kInt32, {kRows},
                                       {{ops::kContext, {kContext}}}, kNone);
  model.Node(ops::kCachedAttention, {joined, positions, keys, values, kOmitted, kOmitted, scales},
             kFloat32, {1, kRows, kHeads * kDepth},
             {{ops::kHeads, {kHeads}}, {ops::kScoreScale, {1}}}, kNone);
}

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
  AddDecoder(model);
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
