#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"
#include "graph/ir/format.h"

namespace octavo::tflite {
namespace {

using enum DataType;
using Code = BuiltinOperator;

Code PlainCode(const Node& node) {
  const auto* found = std::ranges::find(kPlainOperators, node.op, &PlainOperator::op);
  if (found == std::end(kPlainOperators)) throw Error("it has no such operator");
  return found->code;
}

void Plain(ModelWriter& writer, const Node& node) {
  writer.Write({PlainCode(node), node.inputs, node.outputs});
}

// Squares, cubes and roots, as spectra and norms have them. False for any other exponent.
bool WritePlainPower(ModelWriter& writer, const Node& node, TensorId output) {
  const TensorId x = node.inputs[0];
  const float exponent = ScalarOf(writer.graph(), node.inputs[ops::kRight]).value_or(0);
  if (writer.dims(x) != writer.dims(output)) return false;
  if (exponent == 2 || exponent == 0.5F) {
    writer.Write(exponent == 2 ? Code::SQUARE : Code::SQRT, {x}, output);
  } else if (exponent == 3) {
    WriteArithmetic(writer, Code::MUL, x, writer.Write(Code::SQUARE, {x}, writer.Like(x)), output);
  } else {
    return false;
  }
  return true;
}

void Binary(ModelWriter& writer, const Node& node) {
  static const std::map<const octavo::Operator*, Code> kFusing = {{&ops::kAdd, Code::ADD},
                                                                  {&ops::kSub, Code::SUB},
                                                                  {&ops::kMul, Code::MUL},
                                                                  {&ops::kDiv, Code::DIV}};
  const DataType type = writer.type(node.inputs[0]);
  if (writer.type(node.outputs[0]) != type)
    throw Error(ErrorKind::kUnsupported, "its arithmetic keeps the type of its operands");
  if (node.op == &ops::kDiv) RefuseTypes(writer, node, {kInt8, kUInt8, kInt16, kInt64});
  if (node.op == &ops::kSquaredDifference) RefuseTypes(writer, node, {kUInt8, kInt16, kInt64});
  if (node.op == &ops::kPrelu) RefuseTypes(writer, node, {kInt16, kInt32, kInt64});
  if (writer.rank(node.outputs[0]) > (kFusing.contains(node.op) ? 5 : 4) &&
      writer.dims(node.inputs[0]) != writer.dims(node.inputs[ops::kRight])) {
    throw Error("it does not broadcast over so many axes");
  }
  if (const GraphNode view(writer.graph(), node);
      (node.op == &ops::kAdd || node.op == &ops::kSub) && view.get(ops::kHeadroom) > 1 &&
      view.get(ops::kMultipliers).back() > 0) {
    throw Error("its result's scale is too fine beside its operands'; give it a wider range");
  }
  WriteClamped(writer, node, kFusing.contains(node.op),
               [&](TensorId output, ActivationFunctionType activation) {
                 if (type == kBool) {
                   if (node.op != &ops::kMinimum && node.op != &ops::kMaximum)
                     throw Error("it has no kernel for bool");
                   writer.Write(node.op == &ops::kMinimum ? Code::LOGICAL_AND : Code::LOGICAL_OR,
                                node.inputs, output);
                 } else if (kFusing.contains(node.op)) {
                   WriteArithmetic(writer, kFusing.at(node.op), node.inputs[0],
                                   node.inputs[ops::kRight], output, activation,
                                   GraphNode(writer.graph(), node).get(ops::kPowerOfTwo));
                 } else if (node.op != &ops::kPow || writer.Has(Code::POW, type) ||
                            !WritePlainPower(writer, node, output)) {
                   writer.Write(PlainCode(node), node.inputs, output);
                 }
               });
}

// Any table is a gather, by the code as an index.
void WriteTable(ModelWriter& writer, const Node& node) {
  const ops::QuantizedUnary function = ops::ReadQuantizedUnary(GraphNode(writer.graph(), node));
  const TensorId input = node.inputs[0];
  const CodeRange codes = RangeOf(writer.type(input));
  const TensorId table = writer.TemporaryLike(node.outputs[0]);
  VisitCodeType(function.output_type, [&]<typename T>(T) {
    std::vector<T> entries;
    for (int32_t code = codes.min; code <= codes.max; ++code)
      entries.push_back(static_cast<T>(function(code)));
    writer.Constant(function.output_type, {codes.max - codes.min + 1}, MakeData(entries), table);
  });
  const TensorId lowest = writer.Vector({codes.min});
  const TensorId wide = writer.Write(Code::CAST, {input}, writer.Like(lowest, writer.dims(input)));
  const TensorId index =
      WriteArithmetic(writer, Code::SUB, wide, writer.Scalar(lowest, codes.min), writer.Like(wide));
  writer.Write(Code::GATHER, {table, index}, node.outputs[0],
               MakeOptions(CreateGatherOptions, 0, 0));
}

bool IsGelu(const Node& node) { return node.op == &ops::kGelu || node.op == &ops::kGeluTanh; }

// Whether lowering built the node's table or slopes by the rules of a kernel of theirs.
bool HasIntegerKernel(const ModelWriter& writer, const Node& node) {
  const octavo::Operator* op = node.op;
  const DataType type = writer.type(node.inputs[0]);
  if (writer.type(node.outputs[0]) != type || type == kUInt8) return false;
  if (op == &ops::kLogistic || op == &ops::kTanh)
    return writer.graph()[node.outputs[0]].quantization ==
           Format::Fixed(op->rule.output, type).quantization;
  if (op == &ops::kHardSwish)
    return type == kInt8 && writer.graph()[node.inputs[0]].quantization.scales[0] <
                                64 * writer.graph()[node.outputs[0]].quantization.scales[0];
  return op == &ops::kClip || op == &ops::kLeakyRelu || op == &ops::kAbs ||
         (op == &ops::kExp && writer.Has(Code::EXP, type)) ||
         (IsGelu(node) && type == kInt8 && writer.Has(Code::GELU, type));
}

// The float functions that they spell with several operators. False for any other.
bool WriteComposite(ModelWriter& writer, const Node& node, float alpha, TensorId output) {
  const TensorId x = node.inputs[0];
  const auto apply = [&](Code code, std::vector<TensorId> inputs) {
    return writer.Write(code, std::move(inputs), writer.Like(x));
  };
  const auto combine = [&](Code code, TensorId a, TensorId b) {
    return WriteArithmetic(writer, code, a, b, writer.Like(x));
  };
  const auto number = [&](float value) { return writer.Scalar(x, value); };
  if (node.op == &ops::kSilu) {
    WriteArithmetic(writer, Code::MUL, x, apply(Code::LOGISTIC, {x}), output);
  } else if (node.op == &ops::kReciprocal) {
    WriteArithmetic(writer, Code::DIV, number(1), x, output);
  } else if (node.op == &ops::kHardSigmoid) {
    const TensorId line = combine(Code::ADD, combine(Code::MUL, x, number(alpha)), number(0.5F));
    if (writer.Has(Code::RELU_0_TO_1, kFloat32)) {
      writer.Write(Code::RELU_0_TO_1, {line}, output);
    } else {
      writer.Write(Code::MINIMUM, {apply(Code::RELU, {line}), number(1)}, output);
    }
  } else if (node.op == &ops::kGeluTanh && !writer.Has(Code::GELU, kFloat32)) {
    // (1 + tanh(y)) / 2 is the logistic of 2y.
    const float slope = std::sqrt(8 / std::numbers::pi_v<float>);
    const TensorId bend = combine(Code::MUL, apply(Code::SQUARE, {x}), number(0.044715F * slope));
    const TensorId y = combine(Code::MUL, x, combine(Code::ADD, bend, number(slope)));
    WriteArithmetic(writer, Code::MUL, x, apply(Code::LOGISTIC, {y}), output);
  } else if (node.op == &ops::kGelu && !writer.Has(Code::GELU, kFloat32)) {
    // relu(x) - |x| Q(|x|), where Q is the normal distribution's tail. Formula 26.2.17 of
    // Abramowitz and Stegun gives that to 1e-7, as the density times a polynomial.
    const TensorId size = apply(Code::ABS, {x});
    const TensorId t =
        combine(Code::DIV, number(1),
                combine(Code::ADD, combine(Code::MUL, size, number(0.2316419F)), number(1)));
    TensorId sum = kNoTensor;
    for (const float term :
         {1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
      const TensorId factor = number(term / std::sqrt(2 * std::numbers::pi_v<float>));
      sum = combine(Code::MUL, t, sum == kNoTensor ? factor : combine(Code::ADD, sum, factor));
    }
    const TensorId bell =
        apply(Code::EXP, {combine(Code::MUL, apply(Code::SQUARE, {x}), number(-0.5F))});
    WriteArithmetic(writer, Code::SUB, apply(Code::RELU, {x}),
                    combine(Code::MUL, size, combine(Code::MUL, sum, bell)), output);
  } else if (node.op == &ops::kSign && !writer.Has(Code::SIGN, kFloat32)) {
    const auto less = [&](TensorId a, TensorId b) {
      return apply(Code::CAST,
                   {writer.Write(Code::LESS, {a, b}, writer.Unquantized(kBool, writer.dims(x)))});
    };
    const TensorId positive = less(number(0), x);
    WriteArithmetic(writer, Code::SUB, positive, less(x, number(0)), output);
  } else if (node.op == &ops::kSoftplus) {
    const TensorId small = apply(Code::EXP, {apply(Code::NEG, {apply(Code::ABS, {x})})});
    WriteArithmetic(writer, Code::ADD, apply(Code::RELU, {x}),
                    apply(Code::LOG, {combine(Code::ADD, small, number(1))}), output);
  } else if (node.op == &ops::kElu && alpha != 1) {
    const TensorId below = apply(Code::ELU, {apply(Code::MINIMUM, {x, number(0)})});
    WriteArithmetic(writer, Code::ADD, apply(Code::RELU, {x}),
                    combine(Code::MUL, below, number(alpha)), output);
  } else {
    return false;
  }
  return true;
}

// TensorFlow Lite Micro's RELU6 does not change the scale, but its RELU does.
void WriteActivation(ModelWriter& writer, Code code, TensorId input, TensorId output) {
  const Graph& graph = writer.graph();
  if (code != Code::RELU6 || graph[input].quantization == graph[output].quantization) {
    writer.Write(code, {input}, output);
    return;
  }
  const TensorId positive = writer.Write(Code::RELU, {input}, writer.Like(output));
  writer.Write(Code::MINIMUM, {positive, writer.Scalar(output, 6)}, output);
}

void Unary(ModelWriter& writer, const Node& node) {
  const DataType type = writer.type(node.inputs[0]);
  const float alpha = GraphNode(writer.graph(), node).get(ops::kAlpha);
  const auto* clip =
      std::ranges::find(kActivations, ClampOf(writer.graph(), node), &Activation::clamp);
  const bool is_clip = node.op == &ops::kClip;
  if (is_clip && clip != std::end(kActivations) && writer.type(node.outputs[0]) == type &&
      (type != kInt16 || clip->clamp.max > 1) && writer.Has(clip->code, type)) {
    return WriteActivation(writer, clip->code, node.inputs[0], node.outputs[0]);
  }
  if (type != kFloat32 && (is_clip || !HasIntegerKernel(writer, node)))
    return WriteTable(writer, node);
  WriteClamped(writer, node, false, [&](TensorId output, ActivationFunctionType) {
    if (WriteComposite(writer, node, alpha, output)) return;
    if (is_clip) {
      writer.WriteReshape(node.inputs[0], output);
    } else if (node.op == &ops::kLeakyRelu) {
      writer.Write(Code::LEAKY_RELU, node.inputs, output,
                   MakeOptions(CreateLeakyReluOptions, alpha));
    } else if (IsGelu(node)) {
      writer.Write(Code::GELU, node.inputs, output,
                   MakeOptions(CreateGeluOptions, node.op == &ops::kGeluTanh));
    } else {
      writer.Write(node.op == &ops::kElu ? Code::ELU : PlainCode(node), node.inputs, output);
    }
  });
}

void Compare(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kInt16});
  if (GraphNode(writer.graph(), node).get(ops::kHeadroom, 8) != 8)
    throw Error(ErrorKind::kUnsupported, "it compares only at scales below 1");
  Plain(writer, node);
}

void Softmax(ModelWriter& writer, const Node& node) {
  if (writer.rank(node.inputs[0]) == 0) throw Error("its softmax needs an axis");
  writer.Write(Code::SOFTMAX, node.inputs, node.outputs[0],
               MakeOptions(CreateSoftmaxOptions, GraphNode(writer.graph(), node).get(ops::kBeta)));
}

void LogSoftmax(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kInt16});
  Plain(writer, node);
}

void L2Normalize(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {kInt16});
  writer.Write(Code::L2_NORMALIZATION, node.inputs, node.outputs[0],
               MakeOptions(CreateL2NormOptions, ActivationFunctionType::NONE));
}

void LayerNorm(ModelWriter& writer, const Node& node) {
  const TensorId x = node.inputs[0];
  RefuseTypes(writer, node, {kInt8, kUInt8, kInt16});
  Dims column = writer.dims(x);
  column[column.rank() - 1] = 1;
  const auto mean = [&](TensorId id) {
    return writer.Write(Code::MEAN, {id, writer.Vector({column.rank() - 1})},
                        writer.Like(x, column), MakeOptions(CreateReducerOptions, true));
  };
  const TensorId centred = GraphNode(writer.graph(), node).get(ops::kRms)
                               ? x
                               : WriteArithmetic(writer, Code::SUB, x, mean(x), writer.Like(x));
  const TensorId variance =
      mean(WriteArithmetic(writer, Code::MUL, centred, centred, writer.Like(x)));
  const TensorId epsilon = writer.Scalar(x, GraphNode(writer.graph(), node).get(ops::kEpsilon));
  const TensorId inverse = writer.Write(
      Code::RSQRT, {WriteArithmetic(writer, Code::ADD, variance, epsilon, writer.Like(variance))},
      writer.Like(variance));
  const TensorId normal = WriteArithmetic(writer, Code::MUL, centred, inverse, writer.Like(x));
  WriteArithmetic(
      writer, Code::ADD,
      WriteArithmetic(writer, Code::MUL, normal, node.inputs[ops::kNormGain], writer.Like(x)),
      node.inputs[ops::kNormOffset], node.outputs[0]);
}

}  // namespace

TensorId WriteArithmetic(ModelWriter& writer, Code code, TensorId a, TensorId b, TensorId output,
                         ActivationFunctionType activation, bool power_of_two) {
  OperatorRecord::Options options = MakeOptions(CreateAddOptions, activation, power_of_two);
  if (code == Code::SUB) options = MakeOptions(CreateSubOptions, activation, power_of_two);
  if (code == Code::MUL) options = MakeOptions(CreateMulOptions, activation);
  if (code == Code::DIV) options = MakeOptions(CreateDivOptions, activation);
  return writer.Write(code, {a, b}, output, options);
}

TensorId WriteWithScalar(ModelWriter& writer, Code code, TensorId a, double b) {
  return writer.Write(code, {a, writer.Scalar(a, b)}, writer.Like(a));
}

TensorId WriteIfNegative(ModelWriter& writer, TensorId integers) {
  return WriteWithScalar(writer, Code::MAXIMUM, WriteWithScalar(writer, Code::MINIMUM, integers, 0),
                         -1);
}

std::vector<Exporter> ElementwiseExporters() {
  return {{&ops::kBinaryFamily, Binary},
          {&ops::kUnaryFamily, Unary},
          {&ops::kCompareFamily, Compare},
          {&ops::kSelectFamily, Plain},
          {&ops::kCastFamily, Plain},
          {&ops::kSoftmaxFamily, Softmax},
          {&ops::kLogSoftmaxFamily, LogSoftmax},
          {&ops::kL2NormalizeFamily, L2Normalize},
          {&ops::kLayerNormFamily, LayerNorm}};
}

}  // namespace octavo::tflite
