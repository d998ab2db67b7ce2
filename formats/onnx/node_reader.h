// One ONNX node as its translator sees it: operands, attributes, and a builder for its equivalent.
// It notes what was asked for, so that no input or attribute is silently ignored.

#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/importer.h"

namespace octavo::onnx {

// In ONNX quantized values are plain integers, whose scale each reader states. Ours carry theirs,
// and lose it on the way into a translator unless that `takes_codes`.
class NodeReader : public Builder {
 public:
  NodeReader(Importer& importer, StoredNode& node, bool takes_codes)
      : Builder(importer.graph(), node.name, [&importer] { importer.Charge(); }),
        importer_(importer),
        node_(node),
        takes_codes_(takes_codes) {}

  Importer& importer() const { return importer_; }
  int64_t opset() const { return importer_.opset(); }

  size_t input_count() const { return node_.inputs.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  TensorId Input(size_t index);
  TensorId OptionalInput(size_t index);  // kNoTensor if it is omitted.
  std::vector<TensorId> Inputs();
  bool HasOutput(size_t index) const {
    return index < node_.outputs.size() && !node_.outputs[index].empty();
  }
  void SetOutput(TensorId id, size_t index = 0);
  TensorId output(size_t index) const {
    return index < outputs_.size() ? outputs_[index] : kNoTensor;
  }

  bool Has(const std::string& name) const { return node_.attributes.contains(name); }
  void Ignore(const std::string& name) { asked_.insert(name); }  // It cannot affect the result.
  // Without `otherwise` the attribute is required. Integers saturate at 32 bits.
  int32_t Int(const std::string& name, std::optional<int32_t> otherwise = {});
  float Real(const std::string& name, std::optional<float> otherwise = {});
  std::string Text(const std::string& name, const std::string& otherwise);
  Ints IntList(const std::string& name);  // Empty if it is absent.
  // The index of its text among `choices`, whose first is the default. Any other is refused.
  size_t Choice(const std::string& name, std::initializer_list<std::string_view> choices);
  // Refuses any value but this one, which is the default.
  void Require(const std::string& name, int32_t value);
  using Builder::Require;
  // For a list that later opsets moved from an attribute to a constant input.
  Ints IntListOrInput(const std::string& name, size_t index);
  Dims DimsOrInput(const std::string& name, size_t index);  // It may follow the open axes.

  // Null if it is absent.
  template <typename T>
  T* Find(const std::string& name) {
    asked_.insert(name);
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return nullptr;
    if (T* value = std::get_if<T>(&found->second)) return value;
    throw Error("attribute '{}' has the wrong type", name);
  }

  void CheckAllRead() const;

  // The same stored integers under another scale, or none.
  TensorId Rescaled(TensorId codes, const Quantization& quantization);
  TensorId Int64s(const Shape& shape, const std::vector<int64_t>& values) {
    return Constant(DataType::kInt64, shape, MakeData(values));
  }
  TensorId MoveAxis(TensorId input, int from, int to);
  TensorId ChannelsLast(TensorId input) { return MoveAxis(input, 1, -1); }
  TensorId ChannelsFirst(TensorId input) { return MoveAxis(input, -1, 1); }
  // Between ONNX's [batch, channels, (height,) width] and our images. `rank` is the former's.
  TensorId ToImage(TensorId input);
  TensorId FromImage(TensorId image, int rank);

 private:
  Importer& importer_;
  StoredNode& node_;
  bool takes_codes_;
  std::vector<TensorId> outputs_;
  std::set<std::string> asked_;
  std::set<size_t> inputs_read_;
};

}  // namespace octavo::onnx
