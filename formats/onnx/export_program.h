// An ONNX model in the making, as plain data. It knows nothing of quantization.

#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo::onnx_export {

// An index into a program's values.
enum class Value : int32_t {};
inline constexpr Value kNoValue{-1};  // An omitted operand.
using Values = std::vector<Value>;

// A DataType is written as ONNX's code for it.
using Options = std::map<std::string, std::variant<int, float, std::string, Ints, DataType>>;

struct Operation;

struct Body {
  std::vector<Operation> operations;
  Values outputs;
};

struct Operation {
  std::string name;
  std::string type;
  Values inputs;
  Values outputs;
  Options options = {};
  std::vector<Body> branches = {};  // Of an If: for true, and for false.
};

struct Program {
  Tensor& operator[](Value value) { return values[static_cast<size_t>(value)]; }
  const Tensor& operator[](Value value) const { return values[static_cast<size_t>(value)]; }

  int opset = 0;
  // Only inputs, outputs and constants have a type and a shape. Names need not be unique yet. An
  // input with data may be left out by the caller.
  std::vector<Tensor> values;
  Values inputs;
  Body body;
  std::vector<OpenAxis> axes;
  std::map<std::string, std::string> metadata;
};

// Stands for one result of an If, with the condition and the two candidates as inputs.
inline constexpr char kChoice[] = "Choice";

// Makes an If of each run of choices, and moves into its branches all that only one side needs.
// Drops the operations that nothing needs (export_branches.cc).
void NestBranches(Program& program);

// Keeps ONNX Runtime from changing the type that a layer computes in (export_guards.cc).
void GuardLayers(Program& program);

// Keeps ONNX Runtime from adding conversions that it then cannot load (export_guards.cc).
void GuardSignedCodes(Program& program);

// The file (export_file.cc, which alone sees protobuf).
Bytes Encode(Program program);

// Appends to a program.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Program& program) : program_(program) {}

  int opset() const { return program_.opset; }
  // New operations and values are named after it.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  Values AddMany(const std::string& type, Values inputs, int outputs, Options options = {});
  Value Add(const std::string& type, Values inputs, Options options = {}) {
    return AddMany(type, std::move(inputs), 1, std::move(options))[0];
  }
  Value Cast(Value value, DataType type) { return Add("Cast", {value}, {{"to", type}}); }
  // One of the Reduce operators, whose axes are an attribute or an operand by the opset.
  Value Reduce(const std::string& type, Value value, const Ints& axes, bool keep_dims);

  Value Constant(Tensor tensor);
  Value Constant(DataType type, const Shape& shape, ConstantData data);
  // Equal scalars are one value.
  Value Scalar(double number, DataType type = DataType::kFloat32);
  // An int64 vector. Entries that follow open axes are computed from the inputs' shapes.
  Value Vector(const Dims& numbers);
  // 0, 1, 2... in int64.
  Value Indices(const Dim& count);
  // Gives the int64 vector of one entry that a count axis stands for.
  void SetAxis(int axis, Value extent) { axes_.emplace(axis, extent); }

 protected:
  Value Declare(Tensor tensor);

  Program& program_;

 private:
  Value Axis(int axis);
  int32_t Compute(const Expression& expression);

  std::string prefix_;
  std::map<std::pair<DataType, double>, Value> scalars_;
  std::map<int, Value> axes_;
  std::vector<std::pair<Dim, Value>> expressions_;
  std::map<uint64_t, int32_t> made_;  // For Dim::Build.
};

}  // namespace octavo::onnx_export
