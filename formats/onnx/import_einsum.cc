// Einsum, as transposes, sums and matrix products, from the left.

#include <algorithm>
#include <map>

#include "formats/onnx/translators.h"
#include "graph/ir/open_shapes.h"
#include "support/text.h"

namespace octavo::onnx {
namespace {

// One character for each axis. Those under an ellipsis are digits, which count from its end.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";

bool Contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels Shared(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !Contains(others, label); });
  return labels;
}

Labels Without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return Contains(others, label); });
  return labels;
}

// The labels of one part of an equation, whose ellipsis would stand for `hidden` axes.
Labels ParseLabels(const std::string& text, int hidden) {
  Labels labels = text;
  const size_t at = labels.find(kEllipsis);
  if (at != Labels::npos) labels.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(labels, IsLetter)) throw Error("'{}' is not a list of axes", text);
  for (int i = 0; at != Labels::npos && i < hidden; ++i)
    labels.insert(at, 1, static_cast<char>('0' + i));
  return labels;
}

struct Term {
  TensorId tensor;
  Labels labels;
};

struct Equation {
  std::vector<Term> operands;
  Labels result;
};

Equation ReadEquation(NodeReader& node) {
  if (!node.Has("equation")) throw Error("attribute 'equation' is missing");
  std::string text = node.Text("equation", "");
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  const std::vector<TensorId> inputs = node.Inputs();
  if (std::count(text.begin(), text.begin() + arrow, ',') + 1 != std::ssize(inputs))
    throw Error("equation '{}' is not for {} inputs", text, inputs.size());
  Equation equation;
  std::map<char, int> uses;
  int most_hidden = 0;
  size_t begin = 0;
  for (const TensorId id : inputs) {
    const size_t end = std::min(text.find(',', begin), arrow);
    const std::string part = text.substr(begin, end - begin);
    const int hidden = node.rank(id) - static_cast<int>(std::ranges::count_if(part, IsLetter));
    const Labels labels = ParseLabels(part, hidden);
    if (std::ssize(labels) != node.rank(id))
      throw Error("'{}' does not fit an input of rank {}", part, node.rank(id));
    equation.operands.push_back({id, labels});
    for (const char label : labels) ++uses[label];
    most_hidden = std::max(most_hidden, hidden);
    begin = end + 1;
  }
  // Without an arrow, the result has the ellipsis and then the letters that appear once.
  std::string result(kEllipsis);
  for (const auto& [label, count] : uses) {
    if (IsLetter(label) && count == 1) result += label;
  }
  equation.result = ParseLabels(arrow < text.size() ? text.substr(arrow + 2) : result, most_hidden);
  for (const char label : equation.result) {
    if (uses.erase(label) == 0) throw Error("its result repeats or invents axis '{}'", label);
  }
  return equation;
}

class Contraction {
 public:
  Contraction(NodeReader& node, const std::vector<Term>& operands) : node_(node) {
    for (const auto& [tensor, labels] : operands) {
      const Dims shape = node.dims(tensor);
      for (size_t axis = 0; axis < labels.size(); ++axis) {
        Dim& extent = extents_.try_emplace(labels[axis], 1).first->second;
        if (extent != 1 && shape[axis] != 1 && extent.value() != shape[axis].value()) {
          throw Error("axis '{}' has extents {} and {}", labels[axis], extent.value(),
                      shape[axis].value());
        }
        extent = Broadcast({extent}, {shape[axis]})[0];
      }
    }
  }

  // The operand without the axes along which it broadcasts, and with each label once.
  Term Prepare(Term term) {
    Dims shape = node_.dims(term.tensor);
    for (int axis = shape.rank(); axis-- > 0;) {
      if (shape[axis] != 1 || extents_[term.labels[axis]] == 1) continue;
      shape = WithoutAxis(shape, axis);
      term.labels.erase(axis, 1);
    }
    term.tensor = node_.Reshape(term.tensor, shape);
    for (const char label : Labels(term.labels)) {
      while (std::ranges::count(term.labels, label) > 1) term = Diagonal(term, label);
    }
    return term;
  }

  // Sums over the axes that are not `needed`.
  Term Sum(const Term& term, const Labels& needed) {
    Ints axes;
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (!Contains(needed, term.labels[axis])) axes.push_back(axis);
    }
    return {Reduce(node_, ops::kSum, term.tensor, axes, false), Shared(term.labels, needed)};
  }

  // The same for the product of two.
  Term Product(Term left, Term right, const Labels& needed) {
    left = Sum(left, needed + right.labels);
    right = Sum(right, needed + left.labels);
    // Weights go on the right, where they make a fully connected layer.
    if (node_.importer().IsFixed(left.tensor)) std::swap(left, right);
    const Labels stack = Shared(Shared(left.labels, right.labels), needed);
    const Labels depth = Without(left.labels, needed);
    const Labels rows = Without(left.labels, right.labels);
    const Labels columns = Without(right.labels, left.labels);
    const Labels labels = stack + rows + columns;
    if (depth.empty()) {
      return {node_.Add(ops::kMul, {Aligned(left, labels), Aligned(right, labels)}), labels};
    }
    if (node_.type(left.tensor) != DataType::kFloat32)
      throw Error("a sum of products of {} is not supported", Name(node_.type(left.tensor)));
    const TensorId a =
        stack.empty() ? Merged(left, rows, {depth}) : Merged(left, stack, {rows, depth});
    const TensorId b = Merged(right, stack, {depth, columns});
    return {node_.Reshape(Multiply(node_, a, b), ShapeOf(labels)), labels};
  }

  // With its axes in that order.
  TensorId Ordered(const Term& term, const Labels& labels) {
    if (term.labels == labels) return term.tensor;
    Ints permutation;
    for (const char label : labels)
      permutation.push_back(static_cast<int32_t>(term.labels.find(label)));
    return node_.Transpose(term.tensor, permutation);
  }

 private:
  Dims ShapeOf(const Labels& labels) {
    Dims shape;
    for (const char label : labels) shape.push_back(extents_[label]);
    return shape;
  }

  // Makes one axis of two that have the label. In a flat square the diagonal is a strided slice.
  Term Diagonal(Term term, char label) {
    for (int moved = 0; moved < 2; ++moved) {
      const size_t axis = term.labels.find(label);
      term.tensor = node_.MoveAxis(term.tensor, static_cast<int>(axis), -1);
      term.labels.erase(axis, 1) += label;
    }
    term.labels.pop_back();
    const int64_t side = extents_[label].fixed();
    Dims shape = WithoutAxis(node_.dims(term.tensor), -1);
    shape.back() = side * side;
    const Dims ranges = RangesAlong(shape.rank(), -1, 0, INT32_MAX, side + 1);
    return {node_.Slice(node_.Reshape(term.tensor, shape), ranges), term.labels};
  }

  // With an axis for each of `labels`, whose extent is 1 where it has none.
  TensorId Aligned(const Term& term, const Labels& labels) {
    const TensorId ordered = Ordered(term, Shared(labels, term.labels));
    Dims shape;
    for (const char label : labels) {
      const size_t axis = term.labels.find(label);
      shape.push_back(axis == Labels::npos ? 1 : node_.dims(term.tensor)[axis]);
    }
    return node_.Reshape(ordered, shape);
  }

  // With the `leading` axes, and then one for each group.
  TensorId Merged(const Term& term, Labels leading, const std::vector<Labels>& groups) {
    Dims shape = ShapeOf(leading);
    for (const Labels& group : groups) {
      shape.push_back(ShapeOf(group).elements());
      leading += group;
    }
    return node_.Reshape(Ordered(term, leading), shape);
  }

  NodeReader& node_;
  std::map<char, Dim> extents_;
};

void TranslateEinsum(NodeReader& node) {
  const auto [operands, result] = ReadEquation(node);
  // The axes that are still needed once each operand has been multiplied in.
  std::vector<Labels> needed(operands.size(), result);
  for (size_t i = operands.size() - 1; i > 0; --i)
    needed[i - 1] = needed[i] + Without(operands[i].labels, needed[i]);
  Contraction contraction(node, operands);
  Term total = contraction.Prepare(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    total = contraction.Product(total, contraction.Prepare(operands[i]), needed[i]);
    node.Charge();
  }
  node.SetOutput(contraction.Ordered(contraction.Sum(total, result), result));
}

}  // namespace

Translators EinsumTranslators() { return {{"Einsum", TranslateEinsum}}; }

}  // namespace octavo::onnx
