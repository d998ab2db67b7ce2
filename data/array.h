// A row-major array of numbers that stays in its file and is read a piece at a time.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/data_file.h"
#include "runtime/tensor.h"

namespace octavo {

// A number's type as NumPy describes it. Data has more of them than tensors do.
struct ElementType {
  char kind = 'f';  // 'f'loat, 'i'nteger, 'u'nsigned or 'b'ool.
  int bytes = 4;

  static ElementType Of(DataType type);
  bool valid() const;
  std::string name() const;  // "float32"
  bool operator==(const ElementType&) const = default;
};

using Extents = std::vector<int64_t>;

std::string ToString(const Extents& extents);        // "[200, 32, 32, 3]"
Extents Squeezed(Extents extents);                   // Without the axes of length 1.
Extents Stacked(int64_t count, const Shape& shape);  // So many along a new first axis.

class Array {
 public:
  // The elements start at `offset`. Throws an Error if the file is too short for them.
  Array(DataFile file, uint64_t offset, ElementType type, Extents shape, bool big_endian = false);

  const std::string& name() const { return file_.name(); }
  ElementType type() const { return type_; }
  const Extents& shape() const { return shape_; }
  int64_t elements() const { return elements_; }

  // These read consecutive elements from index `first` on. Several threads may call them at once.
  void Read(int64_t first, std::span<std::byte> elements) const;  // In this machine's byte order.
  std::vector<double> ReadNumbers(int64_t first, int64_t count) const;

  // The same elements, of which `shape` has as many.
  Array Reshaped(Extents shape) const {
    return {file_, offset_, type_, std::move(shape), big_endian_};
  }
  // The same array with its axes reversed, in a scratch file.
  Array Transposed() const;

 private:
  DataFile file_;
  uint64_t offset_;
  ElementType type_;
  Extents shape_;
  bool big_endian_;
  int64_t elements_ = 1;
};

// Takes arrays a piece at a time.
class ArraySink {
 public:
  virtual ~ArraySink() = default;
  // Starts the next array. Its elements follow through Append, with its index.
  virtual void Add(const std::string& key, ElementType type, const Extents& shape) = 0;
  virtual void Append(size_t array, std::span<const std::byte> elements) = 0;

  // True to get each sample's arrays alone, as their shapes may differ. EndSample follows them,
  // and indices start again.
  virtual bool takes_samples_apart() const { return false; }
  virtual void EndSample() {}
};

}  // namespace octavo
