#include "data/samples.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/ir/values.h"

namespace octavo {

std::vector<size_t> SpreadIndices(size_t count, size_t limit) {
  std::vector<size_t> indices(std::min(count, limit));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = i * count / indices.size();
  return indices;
}

void RandomSamples::Read(size_t sample, size_t input, const TensorView& tensor,
                         std::span<std::byte> stored) const {
  std::seed_seq seed{sample, input};
  std::mt19937 random(seed);
  if (IsCodeType(tensor.type) && tensor.is_quantized()) {
    for (std::byte& byte : stored) byte = static_cast<std::byte>(random());
    return;
  }
  const bool whole = tensor.type != DataType::kFloat32 && tensor.type != DataType::kFloat16;
  const Range range = input < ranges_.size() ? ranges_[input] : (whole ? Range() : Range{-1, 1});
  std::vector<float> real(tensor.elements());
  for (float& value : real) {
    const float share = static_cast<float>(random() >> 8) * 0x1p-24F;
    value = whole ? std::min(std::floor(range.min + (range.max - range.min + 1) * share), range.max)
                  : range.min + (range.max - range.min) * share;
  }
  FromReal(tensor, real, stored);
}

}  // namespace octavo
