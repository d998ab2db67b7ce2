// Collects TensorFlow Lite operators over a graph's tensors, and encodes them as a file.

#pragma once

#include <functional>
#include <map>
#include <vector>

#include "formats/tflite/runtime.h"
#include "graph/edit/builder.h"
#include "schema/tflite_generated.h"

namespace octavo::tflite {

struct OperatorRecord {
  using Options = std::function<std::pair<BuiltinOptions, flatbuffers::Offset<void>>(
      flatbuffers::FlatBufferBuilder&)>;

  BuiltinOperator code;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Options options = {};
  std::vector<TensorId> intermediates = {};
  std::vector<uint8_t> custom_options = {};
};

// Makes the options with `create`, one of the generated functions, and these arguments.
template <typename Create, typename... Arguments>
OperatorRecord::Options MakeOptions(Create create, const Arguments&... arguments) {
  return [=](flatbuffers::FlatBufferBuilder& builder) {
    const auto table = create(builder, arguments...);
    using Table = std::remove_cvref_t<decltype(*flatbuffers::GetTemporaryPointer(builder, table))>;
    // A copy, since the member has no definition that a reference could bind to.
    const BuiltinOptions kind = BuiltinOptionsTraits<Table>::enum_value;
    return std::pair(kind, table.Union());
  };
}

// Its Builder only makes tensors. State that an operator lists becomes a variable tensor.
class ModelWriter : public Builder {
 public:
  ModelWriter(Graph& graph, TfliteRuntime runtime) : Builder(graph, "export"), runtime_(runtime) {}

  bool is_for_micro() const { return runtime_ == TfliteRuntime::kMicro; }
  // For an operator that TensorFlow Lite has for this type: whether the runtime does too.
  bool Has(BuiltinOperator code, DataType type) const;

  // Gives the first output. An Error of kind kUnsupported if it is for a runtime that lacks it.
  TensorId Write(OperatorRecord record);
  TensorId Write(BuiltinOperator code, std::vector<TensorId> inputs, TensorId output,
                 OperatorRecord::Options options = {}) {
    return Write({code, std::move(inputs), {output}, std::move(options)});
  }

  TensorId Like(TensorId id, const Dims& shape);
  TensorId Like(TensorId id) { return Like(id, dims(id)); }
  TensorId Unquantized(DataType type, const Dims& shape);
  // Those that follow open axes are computed from the inputs' shapes.
  TensorId Table(const Shape& shape, const Dims& values);
  TensorId Vector(const Dims& values) { return Table({values.rank()}, values); }
  TensorId WriteReshape(TensorId input, TensorId output);
  // The handle of the resource variable that stands for some state.
  TensorId Handle(TensorId state);

  Bytes Finish();

 private:
  TensorId WriteExpression(const Expression& expression);

  TfliteRuntime runtime_;
  std::map<uint64_t, int32_t> made_;  // For Dim::Build.
  std::vector<OperatorRecord> operators_;
  std::vector<OperatorRecord> initializers_;
  std::map<TensorId, TensorId> handles_;
};

}  // namespace octavo::tflite
