#include "tests/kernels/cases.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/check.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "graph/passes/onnx_rounding.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/kernels/cached_attention_cases.h"
#include "tests/kernels/seeded_maker.h"
#include "tests/kernels/transformer_cases.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

class CaseMaker : SeededMaker {
 public:
  explicit CaseMaker(uint32_t seed)
      : SeededMaker(seed),
        type_(Pick({DataType::kInt8, DataType::kInt8, DataType::kInt8, DataType::kUInt8,
                    DataType::kInt16, DataType::kFloat32})),
        extreme_(OneIn(6)),
        ties_(OneIn(4)),
        float_sums_(seed % 7 == 3),
        strict_(seed % 3 == 1),
        round_once_(seed % 5 == 2) {}

  KernelCase Make(KernelFamily family) {
    if (family == KernelFamily::kRawSums) type_ = DataType::kInt8;
    raw_ = family == KernelFamily::kRawSums;
    if (raw_)
      family = Pick({KernelFamily::kConv, KernelFamily::kDepthwise, KernelFamily::kFullyConnected,
                     KernelFamily::kMatMul});
    switch (family) {
      case KernelFamily::kFullyConnected: FullyConnected(); break;
      case KernelFamily::kMatMul: MatMul(); break;
      case KernelFamily::kElementwise: Elementwise(); break;
      case KernelFamily::kImage: Image(); break;
      case KernelFamily::kRows: Rows(); break;
      case KernelFamily::kCopies: Copies(); break;
      case KernelFamily::kThreeByThree: ThreeByThree(); break;
      case KernelFamily::kOneRow: OneRow(); break;
      default: Convolution(family);
    }
    const Node& node = graph_.nodes[0];
    std::string description = node.op->name;
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor)
        description += fmt::format(" {}{}", Name(graph_[id].type), ToString(graph_[id].shape));
    }
    return {description + " -> " + ToString(graph_[node.outputs[0]].shape), Compile(graph_),
            inputs_};
  }

 private:
  int32_t Channels() {
    return Pick(
        {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 96, 128, 130});
  }
  float Near(double scale) {
    return static_cast<float>(ties_ ? std::exp2(std::round(std::log2(scale)))
                                    : scale * Between(500, 2000) / 1000);
  }

  Quantization Scale(DataType type, double scale) {
    if (type == DataType::kFloat32) return {};
    const CodeRange codes = RangeOf(type);
    return {{Near(scale)},
            {type == DataType::kInt16
                 ? 0
                 : Pick({codes.min, codes.max, Between(codes.min, codes.max), codes.min + 128})}};
  }

  Bytes Values(DataType type, const Shape& shape) {
    if (type == DataType::kFloat32)
      return ToBytes(RandomFloats(shape.elements(), random_(), -4, 4));
    Bytes bytes(ByteSize(type, shape));
    const CodeRange codes = RangeOf(type);
    const int32_t end = Pick({codes.min, codes.max});
    for (size_t i = 0; i < bytes.size(); ++i) {
      const int32_t value =
          extreme_ ? (end >> (type == DataType::kInt16 ? i % 2 * 8 : 0)) : Between(0, 255);
      bytes[i] = static_cast<std::byte>(value);
    }
    return bytes;
  }

  TensorId Operand(DataType type, const Shape& shape, Quantization quantization, bool constant,
                   Bytes values = {}) {
    if (values.empty()) values = Values(type, shape);
    const Tensor tensor{fmt::format("t{}", graph_.tensors.size()), type, shape,
                        std::move(quantization)};
    if (constant) return AddConstant(graph_, tensor, values);
    inputs_.push_back(values);
    return AddInput(graph_, tensor);
  }
  TensorId Input(const Shape& shape) {
    return Operand(type_, shape, raw_ ? Quantization{{1}, {0}} : Scale(type_, 0.05), false);
  }
  TensorId Range() {
    return Operand(DataType::kFloat32, {2}, {}, false,
                   ToBytes(Floats{1, static_cast<float>(Between(-128, 127))}));
  }

  void Finish(const Operator& op, std::vector<TensorId> operands, DataType type,
              Quantization quantization, Attributes attributes) {
    if (strict_ && type_ == DataType::kFloat32) attributes.Set(kStrict, true);
    graph_.outputs = {AddNode(graph_, op, std::move(operands),
                              {"result", type, {}, std::move(quantization)},
                              std::move(attributes))};
    if (!round_once_) return;
    passes::RoundOnce(graph_.nodes.back());
    Lower(graph_, graph_.nodes.back());
  }

  void MaybeClamp(Attributes& attributes) {
    if (!raw_ && OneIn(2))
      attributes.Set(ops::kClamp, Pick({Floats{0, INFINITY}, Floats{0, 6}, Floats{-1, 1}}));
  }

  void Weighted(const Operator& op, const Shape& input, const Shape& filter, int32_t outputs,
                int32_t depth, Attributes attributes) {
    const bool matmul = &op == &ops::kMatMul;
    const bool constant = !OneIn(matmul ? 2 : 8);
    DataType weights = type_ == DataType::kInt16 || (type_ == DataType::kFloat32 && OneIn(4))
                           ? DataType::kInt8
                           : type_;
    if (weights == DataType::kInt8 && constant && !matmul && OneIn(6)) weights = DataType::kInt4;
    Quantization scales;
    if (weights != DataType::kFloat32) {
      const bool asymmetric = weights == DataType::kUInt8 ||
                              (type_ == DataType::kInt8 && weights == type_ && !raw_ && OneIn(6));
      scales = {{},
                asymmetric ? Scale(weights, 1).zero_points : Ints{0},
                std::max<int32_t>(op.rule.weight_axis, 0)};
      for (int32_t c = 0; c < (matmul || asymmetric || OneIn(4) ? 1 : outputs); ++c)
        scales.scales.push_back(Near(OneIn(40) ? 1e-9 : 0.01));
      if (std::ssize(scales.scales) != outputs) scales.scales.resize(1);
    }
    std::vector<TensorId> operands = {Input(input), Operand(weights, filter, scales, constant)};
    if (raw_) {
      operands.insert(operands.end(),
                      {kNoTensor, Range(), !constant && OneIn(2) ? Range() : kNoTensor});
      return Finish(op, operands, DataType::kInt32, {}, attributes);
    }
    if (!matmul && !OneIn(5)) {
      std::vector<int64_t> bias(outputs);
      for (int64_t& value : bias)
        value = OneIn(100) ? Pick({-(1 << 30), 1 << 30}) : Between(-5000, 5000);
      if (type_ == DataType::kFloat32) {
        operands.push_back(Operand(type_, {outputs}, {}, !OneIn(8)));
      } else if (type_ == DataType::kInt16 && !OneIn(8)) {
        operands.push_back(Operand(DataType::kInt64, {outputs}, {}, true, ToBytes(bias)));
      } else {
        operands.push_back(Operand(DataType::kInt32, {outputs}, {}, !OneIn(12),
                                   ToBytes(Ints(bias.begin(), bias.end()))));
      }
    }
    MaybeClamp(attributes);
    if (float_sums_ && !matmul) return Finish(op, operands, DataType::kFloat32, {}, attributes);
    const double spread =
        extreme_ ? 250.0 * depth : Pick({100.0, 100.0, 100.0, 100.0, 20.0, 0.3}) * std::sqrt(depth);
    Finish(op, operands, type_, Scale(type_, 0.05 * 0.01 * spread), attributes);
  }

  void Convolution(KernelFamily family) {
    const bool pointwise = family == KernelFamily::kConv && OneIn(3);
    const Ints taps =
        pointwise ? Ints{1, 1} : (OneIn(2) ? Ints{3, 3} : Ints{Between(1, 5), Between(1, 5)});
    const Ints dilations = OneIn(5) ? Ints{Between(1, 3), Between(1, 3)} : Ints{1, 1};
    Attributes attributes{
        {ops::kStrides, OneIn(2) ? Ints{1, 1} : Ints{Between(1, 3), Between(1, 3)}},
        {ops::kDilations, dilations}};
    const int32_t groups = family != KernelFamily::kDepthwise && OneIn(6) ? Between(2, 3) : 1;
    const int32_t channels = Channels();
    const int32_t side =
        channels > 40 || family == KernelFamily::kTransposeConv ? 8 : Pick({6, 16, 34});
    Shape input = {OneIn(5) ? Between(2, 3) : 1, Between(1, side),
                   OneIn(3) ? side : Between(1, side), channels * groups};
    if (family == KernelFamily::kTransposeConv) {
      attributes.Set(ops::kPadding, Ints{Between(0, taps[0] - 1), Between(-2, 0),
                                         Between(0, taps[1] - 1), Between(-2, 0)});
    } else if (OneIn(2)) {
      attributes.Set(ops::kSamePadding, true);
    } else {
      if (OneIn(2))
        attributes.Set(ops::kPadding,
                       Ints{Between(0, 3), Between(0, 3), Between(0, 3), Between(0, 3)});
      for (const int axis : {0, 1}) input[1 + axis] += (taps[axis] - 1) * dilations[axis];
    }
    if (family == KernelFamily::kDepthwise) {
      const int32_t outputs = channels * (OneIn(8) ? 2 : 1);
      return Weighted(ops::kDepthwiseConv, input, {1, taps[0], taps[1], outputs}, outputs,
                      taps[0] * taps[1], attributes);
    }
    const int32_t outputs = Channels() * groups;
    Weighted(family == KernelFamily::kConv ? ops::kConv : ops::kTransposeConv, input,
             {outputs, taps[0], taps[1], channels}, outputs, taps[0] * taps[1] * channels,
             attributes);
  }

  void ThreeByThree() {
    type_ = OneIn(4) ? DataType::kUInt8 : DataType::kInt8;
    const int32_t channels = Channels();
    const int32_t outputs = Channels();
    const int32_t side = channels * outputs > 1000 ? 10 : 22;
    const Ints padding = {Between(0, 2), Between(0, 2), Between(0, 2), Between(0, 2)};
    Weighted(ops::kConv, {OneIn(5) ? 2 : 1, Between(4, side), Between(4, side), channels},
             {outputs, 3, 3, channels}, outputs, 9 * channels, {{ops::kPadding, padding}});
  }

  void OneRow() {
    type_ = OneIn(4) ? DataType::kUInt8 : DataType::kInt8;
    const bool shared = OneIn(8);  // Among threads.
    const int32_t depth = shared ? Between(900, 1100) : 4 * Channels() - Pick({0, 0, 1, 2, 3});
    const int32_t outputs = shared ? Between(250, 450) : Channels();
    Weighted(ops::kFullyConnected, {1, depth}, {outputs, depth}, outputs, depth, {});
  }

  void FullyConnected() {
    const int32_t depth = OneIn(4) ? Between(400, 2500) : Channels();
    const int32_t outputs = Channels();
    Weighted(ops::kFullyConnected, {Pick({1, 1, 2, 5, 6, 7, 13, 48, 101}), depth}, {outputs, depth},
             outputs, depth, {});
  }

  void MatMul() {
    const Ints transposed = {Between(0, 1), Between(0, 1)};
    const int32_t depth = Channels();
    const int32_t batch = Between(1, 3);
    Shape left = {OneIn(3) ? 1 : batch, Between(1, 40), depth};
    Shape right = {OneIn(3) ? 1 : batch, depth, Channels()};
    const int32_t outputs = right[2];
    if (transposed[0] != 0) std::swap(left[1], left[2]);
    if (transposed[1] != 0) std::swap(right[1], right[2]);
    Weighted(ops::kMatMul, left, right, outputs, depth, {{ops::kTransposed, transposed}});
  }

  void Elementwise() {
    const Shape shape = {Pick({1, 3, 50}), Pick({1, 15, 64, 65, 1000})};
    const DataType other = Pick({DataType::kInt8, DataType::kUInt8, DataType::kInt16});
    Attributes attributes;
    const TensorId input = Input(shape);
    const int32_t choice = Between(0, 9);
    if (choice < 6) {
      const Operator* op =
          Pick<const Operator*>({&ops::kAdd, &ops::kAdd, &ops::kSub, &ops::kMul, &ops::kPrelu,
                                 &ops::kSquaredDifference, &ops::kMaximum, &ops::kMinimum});
      const bool same = op->rule.output == OutputRange::kSameAsInputs;
      const Shape other_shape = Pick({shape, shape, Shape{shape[1]}, Shape{shape[0], 1}, Shape{1}});
      const TensorId second = Operand(
          type_, other_shape, same ? graph_[input].quantization : Scale(type_, 0.05), OneIn(3));
      MaybeClamp(attributes);
      const double scale = op == &ops::kMul || op == &ops::kSquaredDifference
                               ? 0.05 * (type_ == DataType::kInt16 ? 1000 : 4)
                               : Pick({0.1, 0.1, 0.02, 0.005});
      Finish(*op, OneIn(2) ? std::vector{input, second} : std::vector{second, input}, type_,
             same ? graph_[input].quantization : Scale(type_, scale), attributes);
    } else if (choice < 8) {
      const Operator* op = Pick<const Operator*>(
          {&ops::kClip, &ops::kLogistic, &ops::kTanh, &ops::kSilu, &ops::kHardSwish,
           &ops::kLeakyRelu, &ops::kGelu, &ops::kGeluTanh, &ops::kHardSigmoid});
      attributes.Set(ops::kAlpha, 0.2F);
      MaybeClamp(attributes);
      Finish(*op, {input}, type_, Scale(type_, 0.03), attributes);
    } else if (type_ == DataType::kFloat32) {
      inputs_[0] = ToBytes(RandomFloats(shape.elements(), random_(), -0x1p20F, 0x1p20F));
      for (float& value : std::span(reinterpret_cast<float*>(inputs_[0].data()), shape.elements()))
        value = std::round(value / 4096) / 16;
      Finish(ops::kQuantize, {input}, other, Scale(other, 0.125),
             {{ops::kTies, Ints{Between(0, 1)}}});
    } else if (choice == 8) {
      Finish(ops::kDequantize, {input}, DataType::kFloat32, {}, {});
    } else {
      Finish(ops::kRequantize, {input}, other, Scale(other, Pick({0.001, 0.05, 0.2, 12.0})), {});
    }
  }

  void Image() {
    const TensorId input = Input({Between(1, 2), Between(1, 12), Between(1, 12), Channels()});
    const Quantization same = graph_[input].quantization;
    const int32_t choice = Between(0, 3);
    if (graph_[input].shape.last() >= 16 && OneIn(6))
      return Finish(OneIn(2) ? ops::kArgMax : ops::kArgMin, {input},
                    Pick({DataType::kInt32, DataType::kInt64}), {}, {{ops::kAxis, 3}});
    if (choice == 0)
      return Finish(ops::kMean, {input}, type_, Scale(type_, 0.02),
                    {{ops::kAxes, Pick({Ints{1, 2}, Ints{1}})}});
    if (choice == 1) {
      return Finish(ops::kResizeBilinear, {input}, type_, same,
                    {{ops::kSize, Ints{Between(1, 20), Between(1, 20)}},
                     {ops::kCoordinates, Ints{Between(0, 2)}}});
    }
    Attributes attributes{{ops::kWindowSize, Ints{Between(1, 5), Between(1, 5)}},
                          {ops::kStrides, Ints{Between(1, 3), Between(1, 3)}},
                          {ops::kSamePadding, true}};
    MaybeClamp(attributes);
    Finish(choice == 2 ? ops::kAveragePool : ops::kMaxPool, {input}, type_, same, attributes);
  }

  void Rows() {
    const int32_t length = 16 + Channels();
    if (type_ == DataType::kInt16) type_ = DataType::kInt8;
    const TensorId input = Input({Between(1, 5), OneIn(8) ? 1000 : length});
    if (type_ == DataType::kFloat32 && OneIn(2)) {
      const auto vector = [&] { return Operand(type_, {graph_[input].shape.last()}, {}, true); };
      return Finish(ops::kLayerNorm, {input, vector(), vector()}, type_, {},
                    {{ops::kEpsilon, 1e-5F}});
    }
    Finish(ops::kSoftmax, {input}, type_,
           type_ == DataType::kFloat32 ? Quantization{}
                                       : Quantization{{0x1p-8F}, {RangeOf(type_).min}},
           {{ops::kBeta, Floats{Pick({1.0F, 0.3F, 2.0F})}}});
  }

  void Copies() {
    Shape shape = {Between(1, 3), Between(2, 6), Between(2, 9), Channels()};
    const TensorId input = Input(shape);
    const Quantization same = graph_[input].quantization;
    const auto finish = [&](const Operator& op, const AttributeSpec& spec, Ints values) {
      Finish(op, {input}, type_, same, {{spec, std::move(values)}});
    };
    Ints values;
    const int32_t choice = Between(0, 4);
    for (int axis = 0; axis < 4; ++axis) {
      const int32_t extent = shape[axis];
      if (choice == 0) values.insert(values.end(), {Pick({0, 0, 2}), Pick({0, 0, 1})});
      if (choice == 1 && OneIn(4)) {
        values.insert(values.end(), {extent - 1, INT32_MIN, -Between(1, 2)});
      } else if (choice == 1) {
        values.insert(values.end(), {Between(0, extent / 2), extent, Pick({1, 1, 2})});
      }
      if (choice == 2) values.push_back(Between(1, 2));
      if (choice == 3) values.insert(values.begin() + Between(0, axis), axis);
    }
    if (choice == 0) return finish(ops::kPad, ops::kAmounts, values);
    if (choice == 1) return finish(ops::kSlice, ops::kRanges, values);
    if (choice == 2) return finish(ops::kTile, ops::kRepeats, values);
    if (choice == 3) return finish(ops::kTranspose, ops::kPermutation, values);
    const int32_t axis = Between(1, 3);
    shape[axis] = Between(1, 20);
    Finish(ops::kConcat, {input, Operand(type_, shape, same, OneIn(3)), input}, type_, same,
           {{ops::kAxis, axis}});
  }

  DataType type_;
  bool extreme_;
  bool ties_;
  bool float_sums_;
  bool strict_;
  bool round_once_;  // Most multipliers then have a small fraction and no shift.
  bool raw_ = false;
};

}  // namespace

KernelCase MakeKernelCase(KernelFamily family, uint32_t seed) {
  if (family == KernelFamily::kCachedAttention) return MakeCachedAttentionCase(seed);
  if (family == KernelFamily::kAttention) return MakeAttentionCase(seed);
  if (family == KernelFamily::kRowGroup) return MakeRowGroupCase(seed);
  if (family == KernelFamily::kWide) return MakeWideCase(seed);
  if (family == KernelFamily::kInPlace) return MakeInPlaceCase(seed);
  return CaseMaker(seed * 16 + static_cast<uint32_t>(family)).Make(family);
}

std::string CompareWithReference(const KernelCase& test, const std::vector<Bytes>& outputs) {
  Runner reference(test.model, RunOptions{.backend = "reference"});
  const std::vector<Bytes> all = Invoke(reference, test.inputs);
  if (test.exact) return all == outputs ? "" : test.description + ": the bytes differ";
  const Bytes& expected_bytes = all[0];
  if (expected_bytes == outputs[0]) return "";
  TensorView output = test.model->tensor(test.model->outputs()[0]);
  output.quantization = {};
  const Floats expected = ToReal(output, expected_bytes);
  const Floats found = ToReal(output, outputs[0]);
  // Operands reach 4, and each of a sum's additions may round by 2^-24 of its total.
  const ModelNode node = test.model->node(0);
  const double terms =
      node.op().family->macs == nullptr
          ? 1
          : 1 + static_cast<double>(node.op().family->macs(node)) / output.elements();
  const bool inexact =
      output.type == DataType::kFloat32 && !node.input(0).is_quantized() && !node.get(kStrict);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double allowed =
        inexact ? 0x1p-20 * (terms * 4 + std::sqrt(terms) * std::abs(expected[i])) : 0;
    if (!(std::abs(found[i] - expected[i]) <= allowed))
      return fmt::format("{}: value {} is {}, expected {}", test.description, i, found[i],
                         expected[i]);
  }
  return output.type == DataType::kFloat32 ? "" : test.description + ": the bytes differ";
}

}  // namespace octavo::testing
