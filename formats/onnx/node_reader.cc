#include "formats/onnx/node_reader.h"

#include <algorithm>

#include "runtime/arithmetic.h"
#include "runtime/ops/conversion.h"

namespace octavo::onnx {
namespace {

template <typename T>
T Single(const std::string& name, const std::vector<T>* values, const std::optional<T>& otherwise) {
  if (values == nullptr && otherwise) return *otherwise;
  if (values == nullptr) throw Error("attribute '{}' is missing", name);
  if (values->size() == 1) return values->front();
  throw Error("attribute '{}' has {} values, expected 1", name, values->size());
}

}  // namespace

TensorId NodeReader::OptionalInput(size_t index) {
  if (index >= node_.inputs.size() || node_.inputs[index].empty()) return kNoTensor;
  inputs_read_.insert(index);
  const TensorId id = importer_.Find(node_.inputs[index]);
  return takes_codes_ ? id : Rescaled(id, {});
}

TensorId NodeReader::Input(size_t index) {
  const TensorId id = OptionalInput(index);
  if (id == kNoTensor) throw Error("input {} is missing", index);
  return id;
}

std::vector<TensorId> NodeReader::Inputs() {
  std::vector<TensorId> ids = {Input(0)};
  while (ids.size() < input_count()) ids.push_back(Input(ids.size()));
  return ids;
}

void NodeReader::SetOutput(TensorId id, size_t index) {
  if (index >= outputs_.size()) outputs_.resize(index + 1, kNoTensor);
  outputs_[index] = id;
}

int32_t NodeReader::Int(const std::string& name, std::optional<int32_t> otherwise) {
  const Ints values = IntList(name);
  return Single(name, Has(name) ? &values : nullptr, otherwise);
}

float NodeReader::Real(const std::string& name, std::optional<float> otherwise) {
  return Single(name, Find<Floats>(name), otherwise);
}

std::string NodeReader::Text(const std::string& name, const std::string& otherwise) {
  return Single<std::string>(name, Find<std::vector<std::string>>(name), otherwise);
}

Ints NodeReader::IntList(const std::string& name) {
  Ints values;
  if (const auto* stored = Find<std::vector<int64_t>>(name)) {
    for (const int64_t value : *stored) values.push_back(SaturateToInt32(value));
  }
  return values;
}

size_t NodeReader::Choice(const std::string& name,
                          std::initializer_list<std::string_view> choices) {
  const std::string text = Text(name, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) throw Error("{} '{}' is not supported", name, text);
  return found - choices.begin();
}

void NodeReader::Require(const std::string& name, int32_t value) {
  if (Int(name, value) != value) throw Error("{} {} is not supported", name, Int(name));
}

Ints NodeReader::IntListOrInput(const std::string& name, size_t index) {
  if (Has(name)) return IntList(name);
  const TensorId id = OptionalInput(index);
  return id == kNoTensor ? Ints() : Integers(id, name.c_str());
}

Dims NodeReader::DimsOrInput(const std::string& name, size_t index) {
  if (Has(name)) return IntList(name);
  const TensorId id = OptionalInput(index);
  return id == kNoTensor ? Dims() : Values(id, name.c_str());
}

void NodeReader::CheckAllRead() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!asked_.contains(name)) throw Error("attribute '{}' is not supported", name);
  }
  for (size_t i = 0; i < node_.inputs.size(); ++i) {
    if (!node_.inputs[i].empty() && !inputs_read_.contains(i)) {
      throw Error("its input {} ('{}') is not supported", i, node_.inputs[i]);
    }
  }
}

TensorId NodeReader::Rescaled(TensorId codes, const Quantization& quantization) {
  if (graph()[codes].quantization == quantization) return codes;
  const TensorId result = Temporary(type(codes), quantization);
  if (!graph()[codes].is_constant()) return Add(ops::kCast, {codes}, {}, result);
  return Constant(type(codes), shape(codes), graph()[codes].data, result);
}

TensorId NodeReader::MoveAxis(TensorId input, int from, int to) {
  from = ResolveAxis(from, rank(input));
  to = ResolveAxis(to, rank(input));
  if (from == to) return input;
  return Transpose(input, MovingAxis(rank(input), from, to));
}

TensorId NodeReader::ToImage(TensorId input) {
  const TensorId moved = ChannelsLast(input);
  return rank(input) == 4 ? moved : Reshape(moved, WithAxis(dims(moved), 1));
}

TensorId NodeReader::FromImage(TensorId image, int rank) {
  return ChannelsFirst(rank == 4 ? image : Reshape(image, WithoutAxis(dims(image), 1)));
}

}  // namespace octavo::onnx
