#include "graph/passes/flag_masks.h"

#include <algorithm>
#include <array>
#include <set>

#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Values of the source. Comparisons are followed only with thresholds between the outer ones, so
// those two stand for all beyond them.
constexpr std::array<float, 7> kProbes = {-3, -2, -1, 0, 1, 2, 3};
constexpr float kLargestThreshold = 2;

// A tensor's values at each probe, up to broadcasting.
struct Curve {
  TensorId source = kNoTensor;  // Without one they are all the same.
  std::vector<Dims> reshapes = {};
  std::array<float, kProbes.size()> values = {};

  static Curve Constant(float value) {
    Curve curve;
    curve.values.fill(value);
    return curve;
  }
};

class CurveFinder {
 public:
  // Without `to_integers`, only a bool tensor can be the source.
  CurveFinder(const Editor& editor, bool to_integers)
      : editor_(editor), to_integers_(to_integers) {}

  std::optional<Curve> Of(TensorId id) {
    constexpr int kMostSteps = 64;
    const Tensor& tensor = editor_[id];
    if (!tensor.quantization.empty() || tensor.kind == TensorKind::kState) return {};
    if (tensor.is_constant()) return OfConstant(id);
    const Node* node = editor_.Producer(id);
    if (node != nullptr && ++steps_ <= kMostSteps) {
      if (std::optional<Curve> curve = OfNode(*node)) return curve;
    }
    if (tensor.type == DataType::kFloat32 || (tensor.type != DataType::kBool && !to_integers_))
      return {};
    Curve curve{id, {}, kProbes};
    for (float& value : curve.values)
      value = tensor.type == DataType::kBool ? ToFlag(value) : value;
    return curve;
  }

 private:
  static float ToFlag(float value) { return value != 0 ? 1 : 0; }

  // One of two values, of which one is 0, is its own source.
  std::optional<Curve> OfConstant(TensorId id) const {
    const Floats values = ToReal(editor_.graph().View(id), *editor_[id].data);
    if (values.empty()) return {};
    const float low = std::ranges::min(values);
    const float high = std::ranges::max(values);
    const auto is_either = [&](float value) { return value == low || value == high; };
    if (!std::ranges::all_of(values, is_either)) return {};
    if (low == high) return Curve::Constant(low);
    if (low != 0 && high != 0) return {};
    Curve curve{id};
    for (size_t i = 0; i < kProbes.size(); ++i) curve.values[i] = kProbes[i] == 0 ? 0 : low + high;
    return curve;
  }

  // Positions count from zero, and exporters compare them with it to get a mask of the right shape.
  bool IsNeverNegative(TensorId id) const {
    const auto is_natural = [&](TensorId own) {
      return editor_[own].is_constant() &&
             ToReal(editor_.graph().View(own), *editor_[own].data)[0] >= 0;
    };
    const Node* node = editor_.Producer(id);
    if (node == nullptr) return false;
    if (node->op == &ops::kArange) return std::ranges::all_of(node->inputs, is_natural);
    return node->op->traits.moves_data && node->inputs.size() == 1 &&
           IsNeverNegative(node->inputs[0]);
  }

  std::optional<Curve> OfNode(const Node& node) {
    const Dims output = editor_[node.outputs[0]].dims();
    if (node.op == &ops::kLessEqual && IsNeverNegative(node.inputs[ops::kRight])) {
      const std::optional<Curve> bound = Of(node.inputs[ops::kLeft]);
      if (bound && bound->source == kNoTensor && bound->values[0] <= 0) return Curve::Constant(1);
    }
    if (node.op->traits.elementwise) return OfElementwise(node);
    if (node.op != &ops::kTile && node.op != &ops::kReshape && node.op != &ops::kSlice) return {};
    std::optional<Curve> curve = Of(node.inputs[0]);
    if (!curve || curve->source == kNoTensor) return curve;
    const Dims input = editor_[node.inputs[0]].dims();
    const auto broadcasts = [](const Dim& from, const Dim& to) { return from == 1 || from == to; };
    if (node.op == &ops::kTile && std::ranges::equal(input, output, broadcasts)) return curve;
    const Dims own =
        curve->reshapes.empty() ? editor_[curve->source].dims() : curve->reshapes.back();
    if (node.op != &ops::kReshape || own.elements() != input.elements()) return {};
    curve->reshapes.push_back(output);
    return curve;
  }

  std::optional<Curve> OfElementwise(const Node& node) {
    Curve result;
    std::vector<Curve> operands;
    for (const TensorId id : node.inputs) {
      const std::optional<Curve> operand = Of(id);
      if (!operand) return {};
      operands.push_back(*operand);
      if (operand->source == kNoTensor) continue;
      if (result.source == kNoTensor) result = *operand;
      if (result.source != operand->source || result.reshapes != operand->reshapes) return {};
    }
    for (size_t i = 0; i < kProbes.size(); ++i) {
      Floats values;
      for (const Curve& operand : operands) values.push_back(operand.values[i]);
      const std::optional<float> value = Evaluate(node, values);
      if (!value) return {};
      result.values[i] = ops::ReadClamp(editor_.View(node)).Apply(*value);
    }
    return HasNoHiddenStep(node, operands) ? std::optional(result) : std::nullopt;
  }

  // A comparison, or a cast to bool, must not change its mind between or beyond the probes.
  bool HasNoHiddenStep(const Node& node, const std::vector<Curve>& operands) const {
    if (editor_[node.outputs[0]].type != DataType::kBool ||
        editor_[node.inputs[0]].type == DataType::kBool)
      return true;
    const auto gap = [&](size_t i) {
      return operands[0].values[i] - (operands.size() > 1 ? operands[1].values[i] : 0);
    };
    const float slope = gap(1) - gap(0);
    for (size_t i = 2; i < kProbes.size(); ++i) {
      if (gap(i) - gap(i - 1) != slope) return false;
    }
    return slope == 0 || std::abs(gap(kProbes.size() / 2)) <= kLargestThreshold * std::abs(slope);
  }

  std::optional<float> Evaluate(const Node& node, const Floats& x) const {
    const Operator* op = node.op;
    const DataType type = editor_[node.outputs[0]].type;
    if (op == &ops::kCast) {
      if (type == DataType::kBool) return ToFlag(x[0]);
      return ElementBits(type) >= 32 && x[0] == std::trunc(x[0]) ? std::optional(x[0])
                                                                 : std::nullopt;
    }
    if (op == &ops::kSelect) return x[0] != 0 ? x[ops::kIfTrue] : x[ops::kIfFalse];
    if (op->family == &ops::kCompareFamily)
      return static_cast<const ops::CompareOperator*>(op)->Holds(x[0], x[1]) ? 1 : 0;
    if (type != DataType::kBool && ElementBits(type) < 32) return {};  // It could wrap around.
    if (op == &ops::kAdd) return x[0] + x[1];
    if (op == &ops::kSub) return x[0] - x[1];
    if (op == &ops::kMul) return x[0] * x[1];
    if (op == &ops::kNeg) return -x[0];
    if (type != DataType::kBool) return {};
    if (op == &ops::kMinimum) return std::min(x[0], x[1]);
    return op == &ops::kMaximum ? std::optional(std::max(x[0], x[1])) : std::nullopt;
  }

  const Editor& editor_;
  bool to_integers_;
  int steps_ = 0;
};

// `hides` is true, false, or empty for a probe that no sane input reaches. A result that is neither
// one value of the source nor all but one gives nothing.
template <typename Hides>
std::optional<FlagMask> ToFlags(const Curve& curve, const Hides& hides) {
  std::vector<size_t> seen;
  std::vector<size_t> hidden;
  for (size_t i = 0; i < kProbes.size(); ++i) {
    if (const std::optional<bool> own = hides(curve.values[i])) (*own ? hidden : seen).push_back(i);
  }
  if (seen.size() == kProbes.size()) return FlagMask();
  if (seen.empty() || hidden.empty() || (seen.size() > 1 && hidden.size() > 1)) return {};
  const size_t probe = seen.size() == 1 ? seen[0] : hidden[0];
  if (std::abs(kProbes[probe]) > kLargestThreshold) return {};
  const size_t nearest =
      std::ranges::min(hidden, {}, [](size_t i) { return std::abs(kProbes[i]); });
  return FlagMask{curve.source,          curve.reshapes,
                  kProbes[probe],        seen.size() == 1,
                  curve.values[nearest], seen.size() + hidden.size() == kProbes.size()};
}

}  // namespace

TensorId FlagMask::Build(Builder& builder) const {
  if (source == kNoTensor) return kNoTensor;
  TensorId flags = source;
  if (builder.type(source) != DataType::kBool || value != 0 || seen_at_value) {
    flags = builder.Compare(seen_at_value ? ops::kEqual : ops::kNotEqual, source,
                            builder.Scalar(source, value));
  }
  return reshapes.empty() ? flags : builder.Reshape(flags, reshapes.back());
}

std::optional<FlagMask> FindFlagsOfAddend(const Editor& editor, TensorId addend) {
  for (const bool to_integers : {true, false}) {
    const std::optional<Curve> curve = CurveFinder(editor, to_integers).Of(addend);
    const auto is_mask = [](float value) { return value == 0 || std::abs(value) >= -kMildestMask; };
    if (!curve || !std::ranges::all_of(curve->values, is_mask)) continue;
    // (1 - flag) * -10000 is huge for a flag of 2, which no model is meant to be given.
    const auto hides = [](float value) {
      return value > 0 ? std::nullopt : std::optional(value < 0);
    };
    if (std::optional<FlagMask> flags = ToFlags(*curve, hides)) return flags;
  }
  return {};
}

FlagMask FindFlagsOfCondition(const Editor& editor, TensorId condition, bool seen) {
  for (const bool to_integers : {true, false}) {
    const std::optional<Curve> curve = CurveFinder(editor, to_integers).Of(condition);
    const auto hides = [&](float value) { return std::optional((value != 0) != seen); };
    if (const std::optional<FlagMask> flags = curve ? ToFlags(*curve, hides) : std::nullopt)
      return *flags;
  }
  return {.source = condition, .seen_at_value = !seen};
}

bool MayBeMask(const Editor& editor, TensorId addend) {
  std::set<TensorId> seen;
  for (std::vector<TensorId> left = {addend}; !left.empty();) {
    const TensorId id = left.back();
    left.pop_back();
    if (id == kNoTensor || editor[id].type != DataType::kFloat32 || !seen.insert(id).second)
      continue;
    const auto is_huge = [](float value) { return std::abs(value) >= -kMildestMask; };
    const Node* node = editor.Producer(id);
    if (editor[id].is_constant() ? std::ranges::any_of(editor[id].values<float>(), is_huge)
                                 : node == nullptr || node->op == &ops::kLog)
      return true;
    if (node != nullptr && node->op->family->macs == nullptr)
      left.insert(left.end(), node->inputs.begin(), node->inputs.end());
  }
  return false;
}

}  // namespace octavo::passes
