// Recognizes operators that an exporter has spelled out.

#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Exporters order and group the terms of an activation in many ways, so we do not match them: we
// compute what a few nodes make of one tensor, and compare that with each function that we have.
// Only continuous operators take part, so agreement at close probes means agreement between them.
class CurveMatcher {
 public:
  explicit CurveMatcher(const Editor& editor) : editor_(editor) {
    for (int i = -128; i <= 128; ++i) probes_.push_back(static_cast<float>(i) / 16);
    for (float x = 9; x < 1e9F; x *= 2) probes_.insert(probes_.end(), {x, -x});
  }

  // The function that `node` completes, and its argument.
  std::pair<const Operator*, TensorId> Match(const Node& node) const {
    static constexpr const ops::UnaryOperator* kFunctions[] = {&ops::kSilu, &ops::kHardSwish,
                                                               &ops::kGelu, &ops::kGeluTanh};
    std::vector<TensorId> candidates = node.inputs;
    for (size_t i = 0; i < candidates.size() && i < kMaxSteps; ++i) {
      const TensorId argument = candidates[i];
      if (editor_[argument].is_constant()) continue;
      if (const Node* producer = PlainProducer(editor_, argument);
          producer != nullptr && TakesPart(*producer)) {
        candidates.insert(candidates.end(), producer->inputs.begin(), producer->inputs.end());
      }
      if (editor_[argument].dims() != editor_[node.outputs[0]].dims()) continue;
      size_t steps = 0;
      const Floats curve = Evaluate(node, argument, steps);
      for (const ops::UnaryOperator* function : kFunctions) {
        if (Agrees(curve, *function)) return {function, argument};
      }
    }
    return {nullptr, kNoTensor};
  }

 private:
  static constexpr size_t kMaxSteps = 24;

  // What frameworks spell these functions with. Any other could agree at the probes by chance.
  static bool TakesPart(const Node& node) {
    static constexpr const Operator* kOperators[] = {
        &ops::kAdd,         &ops::kSub,      &ops::kMul,  &ops::kDiv,    &ops::kPow,
        &ops::kMaximum,     &ops::kMinimum,  &ops::kClip, &ops::kErf,    &ops::kExp,
        &ops::kHardSigmoid, &ops::kLogistic, &ops::kNeg,  &ops::kSquare, &ops::kTanh};
    return std::ranges::count(kOperators, node.op) > 0;
  }

  static float Combine(ops::BinaryKind kind, float a, float b) {
    return kind == ops::BinaryKind::kPow ? std::pow(a, b) : ops::ApplyExactly(kind, a, b);
  }

  // The node's result at each probe; empty if it depends on anything but `argument` and scalars.
  Floats Evaluate(const Node& node, TensorId argument, size_t& steps) const {
    if (++steps > kMaxSteps || !TakesPart(node)) return {};
    std::vector<Floats> operands;
    for (const TensorId id : node.inputs) {
      Floats& values = operands.emplace_back();
      if (id == argument) {
        values = probes_;
      } else if (const std::optional<float> scalar = ScalarOf(editor_.graph(), id)) {
        values.assign(probes_.size(), *scalar);
      } else if (const Node* producer = PlainProducer(editor_, id)) {
        values = Evaluate(*producer, argument, steps);
      }
      if (values.empty()) return {};
    }
    const GraphNode view = editor_.View(node);
    const ops::RealRange clamp = ops::ReadClamp(view);
    const float alpha = view.get(ops::kAlpha);
    Floats result(probes_.size());
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = clamp.Apply(
          operands.size() == 2
              ? Combine(ops::BinaryKindOf(view), operands[0][i], operands[1][i])
              : static_cast<const ops::UnaryOperator*>(node.op)->function(operands[0][i], alpha));
    }
    return result;
  }

  // The tolerance is that of constants written to seven digits.
  bool Agrees(const Floats& curve, const ops::UnaryOperator& function) const {
    return std::ranges::equal(curve, probes_, [&](float found, float x) {
      return std::abs(found - function.function(x, 0)) <= 1e-6F * std::abs(x);
    });
  }

  const Editor& editor_;
  Floats probes_;
};

struct Norm {
  TensorId input = kNoTensor;
  int first_axis = 0;
  float epsilon = 0;
  TensorId gain = kNoTensor;
  TensorId offset = kNoTensor;
  bool rms = false;
};

// Each function takes a tensor for one term of the formula, and fills in what it learns.
class NormMatcher {
 public:
  // With `rms`, the input stands for the centred term.
  NormMatcher(const Editor& editor, bool rms) : editor_(editor), rms_(rms) {}

  // (x - mean) / deviation, or as Keras has it: (x - mean) * factor, or
  // x * factor + (offset - mean * factor).
  std::optional<Norm> Match(const Node& node) {
    if (editor_.View(node).has(ops::kClamp)) return {};
    for (int side = 0; side < 2; ++side) {
      const TensorId a = node.inputs[side];
      norm_ =
          rms_ ? Norm{.input = a, .first_axis = editor_[a].shape.rank() - 1, .rms = true} : Norm();
      const TensorId b = node.inputs[1 - side];
      if ((node.op == &ops::kDiv && side == 0 && Centred(a) && Deviation(b)) ||
          (node.op == &ops::kMul && Centred(a) && Factor(b)) ||
          (node.op == &ops::kAdd && !rms_ && KerasForm(a, b))) {
        return norm_;
      }
    }
    return {};
  }

  // A constant that varies only along the axes that are normalized.
  static bool IsParameter(const Graph& graph, TensorId id, const Norm& norm) {
    if (!IsFloatConstant(graph, id)) return false;
    const Shape& shape = graph[id].shape;
    const Dims input = graph[norm.input].dims();
    const int lacking = input.rank() - shape.rank();
    for (int axis = 0; lacking >= 0 && axis < shape.rank(); ++axis) {
      if (shape[axis] != 1 &&
          (axis + lacking < norm.first_axis || shape[axis] != input[axis + lacking]))
        return false;
    }
    return lacking >= 0;
  }

 private:
  const Node* From(TensorId id, const Operator& op) const {
    const Node* node = UnalteredProducer(editor_, id);
    return node != nullptr && node->op == &op ? node : nullptr;
  }

  // Tries both orders of the operands of `op`.
  template <typename Function>
  bool Either(TensorId id, const Operator& op, const Function& test) {
    return InEitherOrder(From(id, op), test);
  }

  // What it is the mean of, over trailing axes that it keeps.
  TensorId Averaged(TensorId id, int& first_axis) const {
    const Node* mean = From(id, ops::kMean);
    if (mean == nullptr || !editor_.View(*mean).get(ops::kKeepDims)) return kNoTensor;
    const auto axes = editor_.View(*mean).get(ops::kAxes);
    if (axes.empty() || axes[0] + std::ssize(axes) != editor_[id].shape.rank()) return kNoTensor;
    first_axis = axes[0];
    return mean->inputs[0];
  }

  bool Mean(TensorId id) {
    int first_axis = 0;
    const TensorId input = Averaged(id, first_axis);
    if (input == kNoTensor) return false;
    if (norm_.input == kNoTensor) norm_ = {input, first_axis};
    return input == norm_.input && first_axis == norm_.first_axis;
  }

  bool Centred(TensorId id) {
    if (rms_) return id == norm_.input;
    const Node* sub = From(id, ops::kSub);
    return sub != nullptr && Mean(sub->inputs[ops::kRight]) && sub->inputs[0] == norm_.input;
  }

  bool Variance(TensorId id) {
    int first_axis = 0;
    const TensorId squares = Averaged(id, first_axis);
    if (squares == kNoTensor || first_axis != norm_.first_axis) return false;
    if (const Node* square = From(squares, ops::kSquare)) return Centred(square->inputs[0]);
    if (const Node* power = From(squares, ops::kPow))
      return ScalarOf(editor_.graph(), power->inputs[ops::kRight]) == 2.0F &&
             Centred(power->inputs[0]);
    return Either(squares, ops::kMul,
                  [&](TensorId a, TensorId b) { return Centred(a) && Centred(b); }) ||
           Either(squares, ops::kSquaredDifference,
                  [&](TensorId a, TensorId b) { return !rms_ && a == norm_.input && Mean(b); });
  }

  bool PaddedVariance(TensorId id) {
    return Either(id, ops::kAdd, [&](TensorId variance, TensorId epsilon) {
      norm_.epsilon = ScalarOf(editor_.graph(), epsilon).value_or(-1);
      return norm_.epsilon >= 0 && editor_[id].dims() == editor_[variance].dims() &&
             Variance(variance);
    });
  }

  bool Deviation(TensorId id) {
    const Node* root = From(id, ops::kSqrt);
    return root != nullptr && PaddedVariance(root->inputs[0]);
  }

  bool InverseDeviation(TensorId id) {
    if (const Node* inverse = From(id, ops::kReciprocal)) return Deviation(inverse->inputs[0]);
    if (const Node* quotient = rms_ ? From(id, ops::kDiv) : nullptr) {
      const TensorId divisor = quotient->inputs[ops::kRight];
      return ScalarOf(editor_.graph(), quotient->inputs[0]) == 1.0F &&
             editor_[id].dims() == editor_[divisor].dims() && Deviation(divisor);
    }
    const Node* root = From(id, ops::kRsqrt);
    return root != nullptr && PaddedVariance(root->inputs[0]);
  }

  bool Factor(TensorId id) {
    return InverseDeviation(id) || Either(id, ops::kMul, [&](TensorId inverse, TensorId gain) {
             norm_.gain = gain;
             return IsParameter(editor_.graph(), gain, norm_) && InverseDeviation(inverse);
           });
  }

  bool KerasForm(TensorId scaled, TensorId shift) {
    const Node* sub = From(shift, ops::kSub);
    const Node* product = sub != nullptr ? sub : From(shift, ops::kNeg);
    return product != nullptr &&
           Either(product->inputs.back(), ops::kMul, [&](TensorId mean, TensorId factor) {
             norm_ = {};
             if (!Mean(mean) || !Factor(factor)) return false;
             if (sub != nullptr) norm_.offset = sub->inputs[0];
             return (sub == nullptr || IsParameter(editor_.graph(), norm_.offset, norm_)) &&
                    Either(scaled, ops::kMul,
                           [&](TensorId a, TensorId b) { return a == norm_.input && b == factor; });
           });
  }

  const Editor& editor_;
  bool rms_;
  Norm norm_;
};

// If all that reads the result is `op` with a parameter, takes that and moves on to that node.
void TakeParameter(Editor& editor, Node*& last, const Operator& op, const Norm& norm,
                   TensorId& parameter) {
  const TensorId result = last->outputs[0];
  if (editor.ExclusiveProducer(result) == nullptr || editor[result].trained_range) return;
  Node* reader = editor.Readers(result)[0];
  if (reader->op != &op || reader->frozen || editor.View(*reader).has(ops::kClamp)) return;
  const TensorId other = reader->inputs[reader->inputs[0] == result ? 1 : 0];
  if (!NormMatcher::IsParameter(editor.graph(), other, norm)) return;
  parameter = other;
  last = reader;
}

void BuildNorm(Builder& builder, const Norm& norm, const std::string& name, TensorId output) {
  const Dims shape = builder.dims(norm.input);
  const int32_t length = shape.elements(norm.first_axis, shape.rank()).fixed();
  Dims rows(shape.begin(), shape.begin() + norm.first_axis);
  rows.emplace_back(length);
  Dims row = shape;
  for (int axis = 0; axis < norm.first_axis; ++axis) row[axis] = 1;
  const auto vector = [&](TensorId id, float otherwise) {
    if (id == kNoTensor) return builder.Constant({length}, Floats(length, otherwise));
    return builder.Reshape(builder.BroadcastTo(id, row), {length});
  };
  Attributes attributes{{ops::kEpsilon, norm.epsilon}};
  if (norm.rms) attributes.Set(ops::kRms, true);
  const TensorId result =
      builder.Add(ops::kLayerNorm,
                  {builder.Reshape(norm.input, rows), vector(norm.gain, 1), vector(norm.offset, 0)},
                  attributes, rows == shape ? output : kNoTensor);
  if (!builder.graph().nodes.empty()) builder.graph().nodes.back().name = name;
  if (result != output) builder.Reshape(result, shape, output);
}

void RecognizeNorms(Graph& graph, bool rms) {
  {
    Editor editor(graph);
    editor.ForEach([&](Node& node) {
      if (node.op->family != &ops::kBinaryFamily) return;
      std::optional<Norm> norm = NormMatcher(editor, rms).Match(node);
      if (!norm) return;
      // Its gain and offset are spelled out, and nothing in the file bounds their length.
      const Dims shape = graph[norm->input].dims();
      const Dim length = shape.elements(norm->first_axis, shape.rank());
      if (length.is_open() || length.value() > 1 << 20) return;
      Node* last = &node;
      if (norm->gain == kNoTensor && norm->offset == kNoTensor)
        TakeParameter(editor, last, ops::kMul, *norm, norm->gain);
      if (norm->offset == kNoTensor) TakeParameter(editor, last, ops::kAdd, *norm, norm->offset);
      editor.Insert(*last, [&](Builder& builder) {
        BuildNorm(builder, *norm, last->name, last->outputs[0]);
      });
      editor.Remove(*last);
    });
  }
  RemoveDeadNodes(graph);
}

}  // namespace

void RecognizeActivations(Graph& graph) {
  Editor editor(graph);
  const CurveMatcher matcher(editor);
  editor.ForEach([&](Node& node) {
    if ((node.op != &ops::kMul && node.op != &ops::kDiv) ||
        graph[node.outputs[0]].type != DataType::kFloat32)
      return;
    const auto match = matcher.Match(node);
    if (match.first == nullptr) return;
    editor.Replace(node, [&](Builder& builder) {
      builder.Add(*match.first, {match.second}, {}, node.outputs[0]);
    });
  });
}

void RecognizeLayerNorms(Graph& graph) { RecognizeNorms(graph, /*rms=*/false); }

void RecognizeRmsNorms(Graph& graph) { RecognizeNorms(graph, /*rms=*/true); }

}  // namespace octavo::passes
