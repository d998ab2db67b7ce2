#include "graph/recurrent/expand.h"

#include <set>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/ir/check.h"
#include "graph/recurrent/integer_operands.h"
#include "kernels/cpu/reference/recurrent_arithmetic.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

class Expander {
 public:
  Expander(Builder& builder, const Node& node, InnerFormats formats = {})
      : builder_(builder),
        node_(node),
        formats_(std::move(formats)),
        shape_(ops::ReadRecurrence(GraphNode(builder.graph(), node))),
        arithmetic_(GraphNode(builder.graph(), node)),
        cell_(Operand(ops::kFirstCell)),
        hidden_(shape_.gru ? GruHidden("first_hidden") : Operand(ops::kFirstHidden)) {}

  void Run(int32_t steps) {
    const int axis = shape_.time_major ? 0 : 1;
    std::vector<TensorId> results(steps);
    for (int32_t turn = 0; turn < steps; ++turn) {
      step_ = shape_.reverse ? steps - 1 - turn : turn;
      const TensorId slice = builder_.Slice(Operand(ops::kSequence), axis, step_, step_ + 1,
                                            Inner("step", Operand(ops::kSequence)));
      input_ = builder_.Reshape(slice, {builder_.dims(cell_)[0], shape_.features},
                                Inner("input", slice));
      shape_.gru ? GruStep() : LstmStep();
      // The next step multiplies this one's result, so it sees the same rounding as later nodes.
      results[step_] = previous_ = builder_.Reshape(hidden_, WithAxis(builder_.dims(hidden_), axis),
                                                    Inner("result", hidden_));
    }
    builder_.Copy(hidden_, node_.outputs[ops::kLastHidden]);
    builder_.Copy(cell_, node_.outputs[ops::kLastCell]);
    builder_.Concat(results, axis, node_.outputs[0]);
  }

 private:
  TensorId Operand(int index) const { return InputOf(node_, index); }
  TensorId Inner(const std::string& role, DataType type, Quantization quantization) {
    return builder_.graph().AddTensor({.name = fmt::format("{}/{}@{}", node_.name, role, step_),
                                       .type = type,
                                       .quantization = std::move(quantization)});
  }
  TensorId Inner(const std::string& role, TensorId like) {
    return Inner(role, builder_.type(like), builder_.graph()[like].quantization);
  }
  TensorId Add(const std::string& role, const Operator& op, std::vector<TensorId> inputs,
               float clip = INFINITY) {
    Attributes attributes;
    const InnerFormat format =
        formats_.empty() ? InnerFormat{{DataType::kFloat32}, {-clip, clip}} : formats_.at(role);
    if (format.clamp.max != INFINITY)
      attributes.Set(ops::kClamp, Floats{format.clamp.min, format.clamp.max});
    if (&op == &ops::kLayerNorm) attributes.Set(ops::kEpsilon, reference::FloatCell::kNormEpsilon);
    return builder_.Add(op, std::move(inputs), attributes,
                        Inner(role, format.stored.type, format.stored.quantization));
  }

  // An integer GRU's state is finer than its result.
  TensorId GruHidden(const std::string& role) {
    return formats_.empty() ? cell_ : Add(role, ops::kRequantize, {cell_});
  }

  // `hidden` is what the recurrent weights multiply, and `reset` scales their product.
  TensorId Gate(int gate, TensorId hidden, TensorId reset = kNoTensor) {
    const std::string name = GateName(shape_, gate);
    const TensorId bias = Operand(ops::kGateBiases + gate);
    const TensorId from_input =
        Add(name + "/from_input", ops::kFullyConnected,
            {input_, Operand(ops::kInputWeights + gate), shape_.normalized ? kNoTensor : bias});
    TensorId from_hidden =
        Add(name + "/from_hidden", ops::kFullyConnected,
            {hidden, Operand(ops::kRecurrentWeights + gate),
             gate == ops::kCandidate ? Operand(ops::kCandidateRecurrentBias) : kNoTensor});
    if (reset != kNoTensor) from_hidden = Add(name + "/reset", ops::kMul, {reset, from_hidden});
    TensorId sum = Add(name + "/sum", ops::kAdd, {from_input, from_hidden});
    if (const TensorId peephole = Operand(ops::kPeepholes + gate); peephole != kNoTensor) {
      sum = Add(name + "/with_peephole", ops::kAdd,
                {sum, Add(name + "/peephole", ops::kMul, {cell_, peephole})});
    }
    if (shape_.normalized) {
      sum =
          Add(name + "/normalized", ops::kLayerNorm,
              {sum, Operand(ops::kNormWeights + gate),
               bias != kNoTensor ? bias : builder_.Constant({shape_.cells}, Floats(shape_.cells))});
    }
    return Add(name, gate == ops::kCandidate ? ops::kTanh : ops::kLogistic, {sum});
  }

  void UpdateCell(TensorId forget, TensorId candidate) {
    const TensorId admit = shape_.first_gate == ops::kInputGate
                               ? Gate(ops::kInputGate, previous_)
                               : Add("input_gate", ops::kSub, {builder_.Scalar(forget, 1), forget});
    const TensorId kept = Add("kept", ops::kMul, {forget, cell_});
    cell_ = Add("cell", ops::kAdd, {kept, Add("admitted", ops::kMul, {admit, candidate})},
                arithmetic_.cell_clip);
  }

  void LstmStep() {
    const TensorId forget = Gate(ops::kForgetGate, previous_);
    UpdateCell(forget, Gate(ops::kCandidate, previous_));
    const TensorId output = Gate(ops::kOutputGate, previous_);
    hidden_ = Add("hidden", ops::kMul, {output, Add("cell_tanh", ops::kTanh, {cell_})});
    if (!shape_.projected) return;
    hidden_ = Add("projection", ops::kFullyConnected,
                  {hidden_, Operand(ops::kProjection), Operand(ops::kProjectionBias)},
                  arithmetic_.projection_clip);
  }

  void GruStep() {
    const TensorId update = Gate(ops::kForgetGate, previous_);
    const TensorId reset = Gate(ops::kOutputGate, previous_);
    UpdateCell(update, shape_.reset_after ? Gate(ops::kCandidate, previous_, reset)
                                          : Gate(ops::kCandidate,
                                                 Add("reset_state", ops::kMul, {reset, hidden_})));
    hidden_ = GruHidden("hidden");
  }

  Builder& builder_;
  const Node& node_;
  InnerFormats formats_;  // Empty for a float node.
  ops::Recurrence shape_;
  reference::FloatCell arithmetic_;
  int32_t step_ = 0;
  TensorId input_ = kNoTensor;
  TensorId cell_;
  TensorId hidden_;
  TensorId previous_ = hidden_;
};

// A first state that is constant would fold the first step's products away, and with them the
// sameness of all steps. So it goes through a copy that the builder is not shown.
TensorId AsActivation(Builder& builder, TensorId id, const std::string& name) {
  Graph& graph = builder.graph();
  if (id == kNoTensor || graph[id].kind == TensorKind::kActivation) return id;
  const TensorId copy = graph.AddTensor({.name = name, .shape = graph[id].shape});
  graph.nodes.push_back(
      {name, &ops::kReshape, {id}, {copy}, {{ops::kShape, ToInts(graph[id].shape)}}});
  return copy;
}

void Expand(Builder& builder, Node node, int32_t steps) {
  node.inputs[ops::kFirstHidden] =
      AsActivation(builder, node.inputs[ops::kFirstHidden], node.name + "/first_hidden");
  node.inputs[ops::kFirstCell] =
      AsActivation(builder, node.inputs[ops::kFirstCell], node.name + "/first_cell");
  Expander(builder, node).Run(steps);
}

int32_t CountSteps(const Graph& graph, const Node& node) {
  const int32_t steps = ops::ReadRecurrence(GraphNode(graph, node)).steps;
  if (HasOpenSteps(graph, node)) {
    throw Error(ErrorKind::kOpenShape,
                "{}: unrolling it needs a fixed number of steps; give --input-shape",
                Describe(node));
  }
  constexpr int32_t kMaxSteps = kMaxNodes / 32;
  if (steps > kMaxSteps) {
    throw Error(
        "{}: {} steps exceed the limit of {} to unroll; quantize with a shorter --input-shape, "
        "then convert",
        Describe(node), steps, kMaxSteps);
  }
  return steps;
}

}  // namespace

void AppendIntegerSteps(Builder& builder, const Node& node) {
  const int32_t steps = CountSteps(builder.graph(), node);
  const Node wide = WithInt16Operands(builder, node);
  Expander(builder, wide, FindInnerFormats(builder.graph(), node)).Run(steps);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (wide.outputs[i] != node.outputs[i])
      builder.Add(ops::kRequantize, {wide.outputs[i]}, {}, node.outputs[i]);
  }
}

bool HasOpenSteps(const Graph& graph, const Node& node) {
  return IsRecurrent(node) && graph[node.inputs[ops::kSequence]]
                                  .dims()[GraphNode(graph, node).get(ops::kTimeMajor) ? 0 : 1]
                                  .is_open();
}

void ExpandRecurrent(Graph& graph, const std::function<bool(const Node&)>& chosen) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (!IsRecurrent(node) || graph[node.inputs[0]].type != DataType::kFloat32 ||
        (chosen && !chosen(node)))
      return;
    const int32_t steps = CountSteps(graph, node);
    editor.Replace(node, [&](Builder& builder) { Expand(builder, node, steps); });
  });
}

std::string_view WithoutStep(std::string_view name) {
  const size_t at = name.find_last_not_of("0123456789");
  return at != std::string_view::npos && name[at] == '@' && at + 1 < name.size()
             ? name.substr(0, at)
             : name;
}

std::string GateName(const ops::Recurrence& shape, int gate) {
  constexpr const char* kNames[2][ops::kGateCount] = {
      {"input_gate", "forget_gate", "candidate", "output_gate"},
      {"input_gate", "update_gate", "candidate", "reset_gate"}};
  return kNames[shape.gru ? 1 : 0][gate];
}

std::vector<std::string> InnerRoles(const Graph& graph, const Node& node) {
  Graph alone = IsolateNode(graph, node);
  const Node copy = std::exchange(alone.nodes, {})[0];
  Builder builder(alone, "");
  Expand(builder, copy, 1);
  std::vector<std::string> roles;
  for (const Node& inner : alone.nodes) {
    const std::string_view name = WithoutStep(inner.name);
    if (name != inner.name && name.starts_with(node.name + "/"))
      roles.emplace_back(name.substr(node.name.size() + 1));
  }
  return roles;
}

}  // namespace octavo
