#include "formats/onnx/export_constants.h"

#include <algorithm>

#include "graph/ir/values.h"

namespace octavo::onnx_export {

Ints Unpack(const Tensor& constant) {
  Ints words(constant.shape.elements());
  const auto load = [&]<typename T>(T) {
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = LoadElement(reinterpret_cast<const T*>(constant.data->data()), i);
  };
  if (constant.type == DataType::kInt4) {
    load(PackedInt4{});
  } else if (ElementBits(constant.type) == 32) {
    load(int32_t{});
  } else {
    VisitCodeType(constant.type, load);
  }
  return words;
}

ConstantData Pack(DataType type, const Ints& words) {
  if (type == DataType::kInt4) return PackInt4(words);
  return VisitWord(
      type, [&]<typename T>(T) { return MakeData(std::vector<T>(words.begin(), words.end())); });
}

Tensor Rearrange(Tensor constant, const Shape& shape, int axis,
                 const std::function<int64_t(const Ints& position)>& source) {
  const Ints from = Unpack(constant);
  Ints to(shape.elements());
  Ints position(shape.rank());
  for (int32_t& word : to) {
    const int64_t index = source(position);
    word = index < 0 ? 0 : from[index];
    for (int i = shape.rank() - 1; i >= 0 && ++position[i] == shape[i]; --i) position[i] = 0;
  }
  constant.shape = shape;
  constant.quantization.axis = axis;
  constant.data = Pack(constant.type, to);
  return constant;
}

Tensor Transpose(const Tensor& constant, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return constant;
  Shape shape;
  std::vector<int64_t> steps;
  for (const int32_t axis : permutation) {
    shape.push_back(constant.shape[axis]);
    steps.push_back(constant.shape.elements(axis + 1, constant.shape.rank()));
  }
  const auto axis =
      std::ranges::find(permutation, constant.quantization.axis) - permutation.begin();
  return Rearrange(constant, shape, static_cast<int>(axis), [&](const Ints& position) {
    int64_t index = 0;
    for (size_t i = 0; i < steps.size(); ++i) index += position[i] * steps[i];
    return index;
  });
}

}  // namespace octavo::onnx_export
