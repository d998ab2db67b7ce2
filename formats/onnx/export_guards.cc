// Steers ONNX Runtime's optimizer around patterns that it gets wrong. No guard changes a value.

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>

#include "formats/onnx/export_program.h"

namespace octavo::onnx_export {
namespace {

bool IsOneOf(const Operation& operation, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, operation.type) > 0;
}

// The optimizer moves conversions past these.
bool IsTransparent(const Operation& operation) {
  return IsOneOf(operation, {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"});
}

// The type of a conversion's codes.
DataType CodeType(const Program& program, const Operation& conversion) {
  return conversion.inputs.size() > 2 ? program[conversion.inputs[2]].type : DataType::kInt32;
}

// The values that go on to an activation or to 16-bit codes. It takes a Gemm before those for a
// float one, though its integer kernel can give floats.
std::set<Value> FindWideResults(const Program& program) {
  std::set<Value> found;
  for (const Operation& own : std::views::reverse(program.body.operations)) {
    if (IsOneOf(own, {"Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Softplus",
                      "Tanh"}) ||
        (own.type == "QuantizeLinear" && CodeType(program, own) == DataType::kInt16) ||
        (IsTransparent(own) && found.contains(own.outputs[0])))
      found.insert(own.inputs[0]);
  }
  return found;
}

// The values that the optimizer holds as constants, once it has folded all but the conversions.
std::set<Value> FindConstants(const Program& program) {
  std::set<Value> found;
  for (const Operation& own : program.body.operations) {
    for (const Value input : own.inputs) {
      if (input == kNoValue || program[input].is_constant()) found.insert(input);
    }
    if (own.type != "DequantizeLinear" &&
        std::ranges::all_of(own.inputs, [&](Value input) { return found.contains(input); }))
      found.insert(own.outputs.begin(), own.outputs.end());
  }
  return found;
}

// Appends the operation under its own name, so that another can go on to write its output.
Value AddWithNewOutput(Program& program, ProgramBuilder& builder, const Operation& operation) {
  const Value output = builder.Add(operation.type, operation.inputs, operation.options);
  program.body.operations.back().name = operation.name;
  return output;
}

}  // namespace

// The optimizer repeats a conversion after an operator that only moves its values. From opset 21 on
// that copy names its type, which on x86 contradicts a later change from int8 to uint8, and the
// model fails to load. So the copy is written here.
void GuardSignedCodes(Program& program) {
  if (program.opset < 21) return;
  std::vector<Operation>& operations = program.body.operations;
  std::set<Value> read_as_floats(program.body.outputs.begin(), program.body.outputs.end());
  for (const Operation& own : operations) {
    if (own.type != "QuantizeLinear") read_as_floats.insert(own.inputs.begin(), own.inputs.end());
  }
  std::map<Value, Values> conversions;  // The operands that gave each, if from int8 with one scale.
  ProgramBuilder builder(program);
  for (Operation& operation : std::exchange(operations, {})) {
    if (IsTransparent(operation) && conversions.contains(operation.inputs[0]) &&
        read_as_floats.contains(operation.outputs[0])) {
      builder.set_prefix(operation.name);
      Values operands = conversions[operation.inputs[0]];
      operands[0] = AddWithNewOutput(program, builder, operation);
      operands[0] = builder.Add("QuantizeLinear", operands);
      operation = {operation.name + "/DequantizeLinear", "DequantizeLinear", operands,
                   operation.outputs};
    }
    if (operation.type == "DequantizeLinear" && operation.options.empty() &&
        CodeType(program, operation) == DataType::kInt8)
      conversions[operation.outputs[0]] = operation.inputs;
    operations.push_back(std::move(operation));
  }
}

// A Sum of one term hides the neighbour that misleads the optimizer.
void GuardLayers(Program& program) {
  const std::set<Value> wide = FindWideResults(program);
  const std::set<Value> constants = FindConstants(program);
  std::map<Value, DataType> dequantized;  // With the type of the codes.
  ProgramBuilder builder(program);
  std::vector<Operation>& operations = program.body.operations;
  for (Operation& operation : std::exchange(operations, {})) {
    builder.set_prefix(operation.name);
    const auto source = dequantized.find(operation.inputs[0]);
    const bool reads_codes = source != dequantized.end();
    if (operation.type == "DequantizeLinear")
      dequantized[operation.outputs[0]] = CodeType(program, operation);
    if (reads_codes && IsTransparent(operation)) dequantized[operation.outputs[0]] = source->second;

    // It would quantize these float weights by itself.
    if (reads_codes && IsOneOf(operation, {"Conv", "ConvTranspose", "Gemm"}) &&
        constants.contains(operation.inputs[1])) {
      operation.inputs[0] = builder.Add("Sum", {operation.inputs[0]});
    } else if (reads_codes && operation.type == "Gemm" && source->second == DataType::kUInt8 &&
               wide.contains(operation.outputs[0])) {
      const Value sums = AddWithNewOutput(program, builder, operation);
      operation = {operation.name + "/Sum", "Sum", {sums}, operation.outputs};
    }
    operations.push_back(std::move(operation));
  }
}

}  // namespace octavo::onnx_export
