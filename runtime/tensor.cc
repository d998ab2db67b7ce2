#include "runtime/tensor.h"

#include <algorithm>

namespace octavo {
namespace {

struct TypeTraits {
  const char* name;
  int bits;
  CodeRange range;
};

constexpr std::array<TypeTraits, kDataTypeCount> kTypeTraits = {{
    {"float32", 32, {}},
    {"int8", 8, {INT8_MIN, INT8_MAX}},
    {"uint8", 8, {0, UINT8_MAX}},
    {"int16", 16, {INT16_MIN, INT16_MAX}},
    {"int32", 32, {INT32_MIN, INT32_MAX}},
    {"int64", 64, {INT32_MIN, INT32_MAX}},
    {"bool", 8, {0, 1}},
    {"int4", 4, {-8, 7}},
    {"float16", 16, {}},
}};

const TypeTraits& TraitsOf(DataType type) { return kTypeTraits[static_cast<size_t>(type)]; }

}  // namespace

const char* Name(DataType type) { return TraitsOf(type).name; }
int ElementBits(DataType type) { return TraitsOf(type).bits; }
CodeRange RangeOf(DataType type) { return TraitsOf(type).range; }

int64_t Shape::elements(int first, int end) const {
  constexpr int64_t kSaturated = int64_t{1} << 32;  // Times any extent, this still fits.
  int64_t product = 1;
  for (int axis = first; axis < end; ++axis) {
    product = std::min(product * std::max(extents_[axis], int32_t{0}), kSaturated);
  }
  return product;
}

size_t QuantizationView::BlockOf(const Shape& shape, size_t element) const {
  const auto inner = static_cast<size_t>(shape.elements(axis + 1, shape.rank()));
  const size_t extent = shape[axis];
  const size_t line = element / inner;
  return (line / extent * ((extent + block - 1) / block) + line % extent / block) * inner +
         element % inner;
}

int64_t ByteSize(DataType type, const Shape& shape) {
  return (shape.elements() * ElementBits(type) + 7) / 8;
}

}  // namespace octavo
