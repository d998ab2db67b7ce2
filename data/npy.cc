#include "data/npy.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "support/error.h"

namespace octavo {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  if (start == std::string_view::npos) throw Error("the NumPy header has no '{}'", key);
  return header.substr(start);
}

ElementType ParseType(std::string_view value) {
  if (value.starts_with('[')) throw Error("it holds records, and a plain numeric array is needed");
  const std::string_view code = value.substr(0, value.find_first_of("'\""));
  const std::string_view rest = code.substr(std::min(code.find_first_not_of("<>|="), code.size()));
  ElementType type{rest.empty() ? '?' : rest[0], 0};
  if (!rest.empty()) std::from_chars(rest.data() + 1, rest.data() + rest.size(), type.bytes);
  if (type.valid()) return type;
  const char* found = "values of an unknown type";
  if (type.kind == 'O') found = "Python objects, as when samples differ in shape";
  if (type.kind == 'U' || type.kind == 'S') found = "text";
  if (type.kind == 'c') found = "complex numbers";
  throw Error("it holds {} ('{}'), and real numbers are needed", found, code.substr(0, 16));
}

Extents ParseShape(std::string_view value) {
  const size_t end = value.find(')');
  if (!value.starts_with('(') || end == std::string_view::npos) {
    throw Error("the NumPy header has a damaged shape");
  }
  Extents shape;
  constexpr const char* kBetween = " ,L";  // Python 2 wrote long integers as 3L.
  for (size_t at = value.find_first_not_of(kBetween, 1); at < end;) {
    const auto [next, error] =
        std::from_chars(value.data() + at, value.data() + end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) {
      throw Error("the NumPy header has a damaged shape");
    }
    at = value.find_first_not_of(kBetween, next - value.data());
  }
  return shape;
}

}  // namespace

bool IsNpyFile(const DataFile& file) { return file.ReadText(0, kMagic.size()) == kMagic; }

Array OpenNpy(const DataFile& file) {
  if (!IsNpyFile(file)) throw Error("{}: not a NumPy array", file.name());
  std::byte version{};
  file.Read(kMagic.size(), {&version, 1});
  if (version < std::byte{1} || version > std::byte{3}) {
    throw Error("{}: NumPy format version {} is not known", file.name(), static_cast<int>(version));
  }
  const size_t length_bytes = version == std::byte{1} ? 2 : 4;
  uint32_t length = 0;
  file.Read(kMagic.size() + 2, std::as_writable_bytes(std::span(&length, 1)).first(length_bytes));
  if (length > kMaxHeaderBytes) {
    throw Error("{}: the NumPy header has {} bytes, and the limit is {}", file.name(), length,
                kMaxHeaderBytes);
  }
  const size_t start = kMagic.size() + 2 + length_bytes;
  std::string header(length, '\0');
  file.Read(start, std::as_writable_bytes(std::span(header)));

  ElementType type;
  Extents shape;
  bool big_endian = false;
  bool column_major = false;
  WithContext(file.name(), [&] {
    type = ParseType(ValueOf(header, "descr"));
    big_endian = ValueOf(header, "descr").starts_with('>');
    column_major = ValueOf(header, "fortran_order").starts_with("True");
    shape = ParseShape(ValueOf(header, "shape"));
  });
  if (column_major) std::ranges::reverse(shape);
  const Array stored(file, start + length, type, shape, big_endian);
  return column_major ? stored.Transposed() : stored;
}

std::string NpyHeader(ElementType type, const Extents& shape) {
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': (",
                                 type.bytes == 1 ? '|' : '<', type.kind, type.bytes);
  for (const int64_t extent : shape) text += fmt::format("{}, ", extent);
  text += "), }";
  constexpr size_t kPrefixBytes = kMagic.size() + 4;
  constexpr size_t kAlignment = 64;
  text.append(kAlignment - 1 - (kPrefixBytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

// NumPy leaves no space before the bracket that closes the shape.
bool IsWrittenNpy(std::string_view start) {
  return start.starts_with(kMagic) && start.substr(0, start.find('}')).ends_with(", ), ");
}

}  // namespace octavo
