// Conversions between a tensor's stored elements and the real values that they stand for, and from
// one way of storing them to another.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/ir/graph.h"
#include "runtime/tensor.h"

namespace octavo {

// `stored` holds the elements of `tensor`, and `real` has one value for each.
// An integer or bool tensor with no scale stands for its own numbers.
void ToReal(const TensorView& tensor, std::span<const std::byte> stored, std::span<float> real);

std::vector<float> ToReal(const TensorView& tensor, std::span<const std::byte> stored);

// Rounds as the quantize operator does, and saturates. Not for int4.
void FromReal(const TensorView& tensor, std::span<const float> real, std::span<std::byte> stored);

// Copies `stored`, converting real values if the two tensors differ in type or scale.
void Convert(const TensorView& from, std::span<const std::byte> stored, const TensorView& to,
             std::span<std::byte> result);

// Whole numbers that fit int4, as that type stores them.
ConstantData PackInt4(const auto& codes) {
  Bytes packed((codes.size() + 1) / 2);
  for (size_t i = 0; i < codes.size(); ++i)
    packed[i / 2] |= static_cast<std::byte>((codes[i] & 15) << (i % 2 * 4));
  return MakeData(std::move(packed));
}

// The same real values in uint8 from int8, or in int8 from uint8.
Tensor WithOtherSign(Tensor tensor);

template <typename T>
std::vector<T> TransposeMatrix(const std::vector<T>& matrix, size_t rows) {
  const size_t columns = matrix.size() / rows;
  std::vector<T> result(matrix.size());
  for (size_t i = 0; i < matrix.size(); ++i) result[i % columns * rows + i / columns] = matrix[i];
  return result;
}

}  // namespace octavo
