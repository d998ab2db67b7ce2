// Conversions between a tensor's stored elements and the real values that they stand for.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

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

}  // namespace octavo
