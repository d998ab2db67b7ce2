#include "kernels/cpu/tuned/in_place.h"

#include <cstdlib>
#include <utility>

#include "runtime/ops/weighted_sum.h"

namespace octavo::tuned {
namespace {

// The sum of term(factor) * term(code) over a channel.
template <typename Term>
int32_t AddUpChannel(const StoredWeights& weights, int32_t channel, const Term& term) {
  const int32_t blocks = std::max(weights.blocks, 1);
  const size_t bytes = weights.row_bytes() / blocks;
  const auto* codes = reinterpret_cast<const int8_t*>(weights.Codes(channel));
  int32_t total = 0;
  for (int32_t block = 0; block < blocks; ++block, codes += bytes) {
    int32_t sum = 0;
    // In pieces of a fixed size, which the compiler makes vectors of.
    constexpr size_t kPiece = kUnit / 2;
    for (const int8_t* piece = codes; piece != codes + bytes; piece += kPiece) {
      int16_t own = 0;
      if (weights.nibbles) {
        for (size_t k = 0; k < kPiece; ++k)
          own = static_cast<int16_t>(own + term(((piece[k] & 15) ^ 8) - 8) + term(piece[k] >> 4));
      } else {
        for (size_t k = 0; k < kPiece; ++k) own = static_cast<int16_t>(own + term(piece[k]));
      }
      sum += own;
    }
    total += sum * (weights.factors != nullptr ? term(weights.Factors(channel)[block]) : 1);
  }
  return total;
}

// Data less its zero point spans this.
constexpr int64_t kDataSpan = 255;

}  // namespace

std::optional<StoredWeights> StoredWeights::Of(const NodeView& node) {
  if (&node.op() != &ops::kFullyConnected || !node.input(0).quantization.per_row()) return {};
  const TensorView filter = node.input(ops::kFilter);
  const QuantizationView& scales = filter.quantization;
  const int32_t depth = filter.shape[1];
  if (!filter.is_constant() || depth % kUnit != 0 || kDataSpan * 128 * depth > INT32_MAX ||
      std::ssize(scales.scales) != filter.shape[0] ||
      std::ranges::count(scales.zero_points, 0) != std::ssize(scales.zero_points))
    return {};
  return StoredWeights{.codes = filter.data.data(),
                       .factors = scales.two_level() ? scales.factors.data() : nullptr,
                       .channels = filter.shape[0],
                       .depth = depth,
                       .blocks = scales.two_level() ? depth / scales.block : 0,
                       .nibbles = filter.type == DataType::kInt4};
}

bool StoredWeights::AnySumsFit() const {
  return factors == nullptr || nibbles || kDataSpan * 128 * kBlockFactors.max * depth <= INT32_MAX;
}

bool StoredWeights::SumsFit() const {
  for (int32_t c = 0; c < channels; ++c) {
    if (kDataSpan * AddUpChannel(*this, c, [](int value) { return std::abs(value); }) > INT32_MAX)
      return false;
  }
  return true;
}

void StoredWeights::AddUp(int32_t* sums) const {
  for (int32_t c = 0; c < channels; ++c)
    sums[c] = AddUpChannel(*this, c, [](int value) { return value; });
}

InPlaceScratch::InPlaceScratch(int32_t depth, int32_t rows) : bytes(0) {
  const auto take = [&](size_t count) {
    return std::exchange(bytes, AlignUp(bytes + count, kArenaAlignment));
  };
  // Values may be widened to pairs, and a vector holds up to 128 of them.
  const size_t row = sizeof(int16_t) * AlignUp(depth, 128);
  steps = take(row);
  dot_data = take(row * std::min(rows, kMostDotRows));
  factors = take(sizeof(int32_t) * kPanel * depth / kUnit);
  panel = take(row * kPanel);
  tile_sums = take(sizeof(int32_t) * kPanel * kWidestTile);
  row_terms = take(sizeof(int32_t) * AlignUp(rows, 16));
  tile_data = take(row * AlignUp(rows, 16));
}

}  // namespace octavo::tuned
