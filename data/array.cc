#include "data/array.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "runtime/half.h"
#include "support/error.h"

namespace octavo {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
void Widen(const std::byte* bytes, std::span<double> numbers) {
  for (double& number : numbers) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    number = static_cast<double>(value);
    bytes += sizeof(T);
  }
}

template <typename Signed>
void WidenIntegers(char kind, const std::byte* bytes, std::span<double> numbers) {
  kind == 'i' ? Widen<Signed>(bytes, numbers) : Widen<std::make_unsigned_t<Signed>>(bytes, numbers);
}

void Widen(ElementType type, const std::byte* bytes, std::span<double> numbers) {
  const bool real = type.kind == 'f';
  switch (type.bytes) {
    case 1: return WidenIntegers<int8_t>(type.kind, bytes, numbers);
    case 2:
      WidenIntegers<int16_t>(type.kind, bytes, numbers);
      if (!real) return;
      for (double& number : numbers) number = HalfToFloat(static_cast<uint16_t>(number));
      return;
    case 4:
      return real ? Widen<float>(bytes, numbers)
                  : WidenIntegers<int32_t>(type.kind, bytes, numbers);
    case 8:
      return real ? Widen<double>(bytes, numbers)
                  : WidenIntegers<int64_t>(type.kind, bytes, numbers);
    default: return Widen<long double>(bytes, numbers);
  }
}

}  // namespace

ElementType ElementType::Of(DataType type) {
  return {Name(type)[0], ElementBits(type) / 8};  // NumPy's names start with the kind.
}

bool ElementType::valid() const {
  const bool usual = bytes == 2 || bytes == 4 || bytes == 8;
  if (kind == 'f') return usual || bytes == sizeof(long double);
  if (kind == 'i' || kind == 'u') return usual || bytes == 1;
  return kind == 'b' && bytes == 1;
}

std::string ElementType::name() const {
  if (kind == 'b') return "bool";
  return fmt::format("{}{}", kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", 8 * bytes);
}

std::string ToString(const Extents& extents) {
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

Extents Squeezed(Extents extents) {
  std::erase(extents, 1);
  return extents;
}

Extents Stacked(int64_t count, const Shape& shape) {
  Extents extents(shape.begin(), shape.end());
  extents.insert(extents.begin(), count);
  return extents;
}

Array::Array(DataFile file, uint64_t offset, ElementType type, Extents shape, bool big_endian)
    : file_(std::move(file)),
      offset_(offset),
      type_(type),
      shape_(std::move(shape)),
      big_endian_(big_endian) {
  const uint64_t present = file_.size() - std::min(offset_, file_.size());
  bool overflow = false;
  for (const int64_t extent : shape_) {
    overflow |= __builtin_mul_overflow(elements_, extent, &elements_);
  }
  if (overflow || static_cast<uint64_t>(elements_) > present / type_.bytes) {
    throw Error("{}: the file is cut short: its {} bytes of data are too few for {} {}", name(),
                present, type_.name(), ToString(shape_));
  }
}

void Array::Read(int64_t first, std::span<std::byte> elements) const {
  file_.Read(offset_ + first * type_.bytes, elements);
  if (!big_endian_) return;
  for (size_t i = 0; i < elements.size(); i += type_.bytes) {
    std::ranges::reverse(elements.subspan(i, type_.bytes));
  }
}

std::vector<double> Array::ReadNumbers(int64_t first, int64_t count) const {
  std::vector<std::byte> bytes(count * type_.bytes);
  Read(first, bytes);
  std::vector<double> numbers(count);
  Widen(type_, bytes.data(), numbers);
  return numbers;
}

// The innermost axis becomes the outermost, so each pass gathers a few whole rows of the result
// from short runs all over the file.
Array Array::Transposed() const {
  const Extents shape(shape_.rbegin(), shape_.rend());
  if (shape.size() < 2 || elements_ == 0) return {file_, offset_, type_, shape, big_endian_};
  constexpr int64_t kPassBytes = 4 << 20;
  const int64_t size = type_.bytes;
  const int64_t rows = shape[0];
  const int64_t row_elements = elements_ / rows;
  const int64_t rows_per_pass = std::clamp<int64_t>(kPassBytes / (row_elements * size), 1, rows);
  DataFile result = DataFile::Scratch(name());
  for (int64_t first_row = 0; first_row < rows; first_row += rows_per_pass) {
    const int64_t count = std::min(rows_per_pass, rows - first_row);
    std::vector<std::byte> run(count * size);
    std::vector<std::byte> pass(count * row_elements * size);
    for (int64_t from = 0; from < row_elements; ++from) {
      Read(from * rows + first_row, run);
      int64_t to = 0;
      int64_t rest = from;
      for (size_t axis = 1; axis < shape.size(); rest /= shape[axis++]) {
        to = to * shape[axis] + rest % shape[axis];
      }
      for (int64_t row = 0; row < count; ++row) {
        std::memcpy(&pass[(row * row_elements + to) * size], &run[row * size], size);
      }
    }
    result.Append(pass);
  }
  return {result, 0, type_, shape};
}

}  // namespace octavo
