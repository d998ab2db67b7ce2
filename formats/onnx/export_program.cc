#include "formats/onnx/export_program.h"

#include <cmath>

#include "support/error.h"

namespace octavo::onnx_export {

Value ProgramBuilder::Declare(Tensor tensor) {
  program_.values.push_back(std::move(tensor));
  return Value{static_cast<int32_t>(program_.values.size() - 1)};
}

Values ProgramBuilder::AddMany(const std::string& type, Values inputs, int outputs,
                               Options options) {
  Operation operation{prefix_ + "/" + type, type, std::move(inputs), {}, std::move(options)};
  while (operation.inputs.back() == kNoValue) operation.inputs.pop_back();
  for (int i = 0; i < outputs; ++i) operation.outputs.push_back(Declare({operation.name}));
  return program_.body.operations.emplace_back(std::move(operation)).outputs;
}

Value ProgramBuilder::Reduce(const std::string& type, Value value, const Ints& axes,
                             bool keep_dims) {
  if (axes.empty()) return value;  // To ONNX that would mean all of them.
  const int keep = keep_dims ? 1 : 0;
  if (opset() >= 18 || type == "ReduceSum")
    return Add(type, {value, Vector(axes)}, {{"keepdims", keep}});
  return Add(type, {value}, {{"axes", axes}, {"keepdims", keep}});
}

Value ProgramBuilder::Constant(Tensor tensor) {
  tensor.kind = TensorKind::kConstant;
  return Declare(std::move(tensor));
}

Value ProgramBuilder::Constant(DataType type, const Shape& shape, ConstantData data) {
  return Constant({prefix_ + "/constant", type, shape, {}, {}, std::move(data)});
}

Value ProgramBuilder::Scalar(double number, DataType type) {
  const auto make = [&] {
    const ConstantData data = VisitType(
        type, [&]<typename T>(T) { return MakeData(std::vector{static_cast<T>(number)}); });
    return Constant(type, {}, data);
  };
  if (std::isnan(number)) return make();
  const auto [entry, added] = scalars_.try_emplace({type, number});
  if (added) entry->second = make();
  return entry->second;
}

Value ProgramBuilder::Vector(const Dims& numbers) {
  if (!numbers.is_open()) {
    std::vector<int64_t> entries;
    for (const Dim& number : numbers) entries.push_back(number.value());
    return Constant(DataType::kInt64, {numbers.rank()}, MakeData(entries));
  }
  Values parts;
  for (const Dim& number : numbers) {
    if (!number.is_open()) {
      parts.push_back(Vector({number}));
      continue;
    }
    const int32_t index = number.Build([&](const Expression& own) { return Compute(own); }, made_);
    parts.push_back(expressions_[index].second);
  }
  return parts.size() == 1 ? parts[0] : Add("Concat", parts, {{"axis", 0}});
}

Value ProgramBuilder::Indices(const Dim& count) {
  return Add("Range", {Scalar(0, DataType::kInt64), Add("Squeeze", {Vector({count})}),
                       Scalar(1, DataType::kInt64)});
}

Value ProgramBuilder::Axis(int axis) {
  if (axes_.contains(axis)) return axes_[axis];
  for (const Value input : program_.inputs) {
    const Dims dims = program_[input].dims();
    for (int i = 0; i < dims.rank(); ++i) {
      if (dims[i].AsAxis() != axis) continue;
      return axes_[axis] = Add("Gather", {Add("Shape", {input}), Vector({Dim(i)})});
    }
  }
  throw Error(ErrorKind::kOpenShape, "no input has the axis '{}'", program_.axes[axis].name);
}

int32_t ProgramBuilder::Compute(const Expression& expression) {
  using enum Expression::Operation;
  const auto keep = [&](const Dim& dim, Value value) {
    expressions_.emplace_back(dim, value);
    return static_cast<int32_t>(expressions_.size() - 1);
  };
  if (expression.operation == kNumber) return keep(expression.left, Vector({Dim(expression.left)}));
  if (expression.operation == kAxis)
    return keep(Dim::Axis(expression.left, program_.axes[expression.left]), Axis(expression.left));
  auto [left_dim, left] = expressions_[expression.left];
  const auto [right_dim, right] = expressions_[expression.right];
  // Div rounds toward zero, and the remainder of Mod has the divisor's sign.
  if (expression.operation == kFloorDivide &&
      (left_dim.range().min < 0 || right_dim.range().min < 0))
    left = Add("Sub", {left, Add("Mod", {left, right})});
  static const std::map<Expression::Operation, const char*> kTypes = {{kAdd, "Add"},
                                                                      {kMultiply, "Mul"},
                                                                      {kFloorDivide, "Div"},
                                                                      {kMinimum, "Min"},
                                                                      {kMaximum, "Max"}};
  return keep(Apply(expression.operation, left_dim, right_dim),
              Add(kTypes.at(expression.operation), {left, right}));
}

}  // namespace octavo::onnx_export
