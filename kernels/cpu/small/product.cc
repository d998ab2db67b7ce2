#include "kernels/cpu/small/product.h"

namespace octavo::small {
namespace {

EpilogueKind KindOf(const Product& product, int32_t rows) {
  const CallMemory absolute{};
  const int32_t room = INT32_MAX - product.depth * kLargestProduct;
  EpilogueKind kind = EpilogueKind::kUsual;
  for (int32_t row = 0; row < rows; ++row) {
    const int32_t bias = *product.Biases(absolute, row);
    const OneLane::Factor factor = OneLane::LoadFactors(product.Pairs(absolute, row));
    if (bias > room || bias < -room || factor.fraction < 0) return EpilogueKind::kWide;
    if (kind == EpilogueKind::kNarrow || OneLane::IsUsual(factor)) continue;
    const bool unshifted = factor.shift == 0 && factor.fraction < (1 << 30);
    kind = unshifted ? EpilogueKind::kUnshifted : EpilogueKind::kNarrow;
  }
  return kind;
}

}  // namespace

const int32_t Product::kNoBias[] = {};

bool IsSupported(const TensorView& data, const TensorView& weights, const TensorView& bias,
                 int32_t depth) {
  for (const int32_t code : weights.quantization.zero_points) {
    if (code != 0) return false;
  }
  if ((weights.type != DataType::kInt8 && !Is<DataType::kInt4>(weights.type)) ||
      !weights.is_constant() || (bias.present() && !bias.is_constant()) || !data.is_quantized()) {
    return false;
  }
  if (Is<DataType::kInt16>(data.type)) return data.zero_point() == 0;
  return Is<DataType::kInt8>(data.type) && depth <= INT32_MAX / kLargestProduct;
}

Product Product::Of(const TensorView& data, const TensorView& matrix, const TensorView& addends,
                    const int32_t* pairs, bool per_row, int32_t rows, int32_t products) {
  Product product{};
  product.weights = Constant<int8_t>::At(matrix.data.data());
  product.bias = Constant<int32_t>::At(addends.data.data());
  product.multipliers = Constant<int32_t>::At(pairs);
  product.depth = product.stride = products;
  product.offset = static_cast<int16_t>(-data.zero_point());
  product.nibbles = matrix.type == DataType::kInt4;
  product.per_row = per_row;
  product.wide_bias = addends.type == DataType::kInt64;
  const bool narrow = data.type == DataType::kInt8 && pairs != nullptr;
  product.epilogue = narrow ? KindOf(product, rows) : EpilogueKind::kWide;
  return product;
}

int64_t Product::BiasOf(const CallMemory& memory, int32_t row) const {
  constexpr int64_t kLimit = int64_t{1} << 61;  // As in the reference.
  if (!bias.present()) return 0;
  if (!IsBuilt(DataType::kInt16) || !wide_bias) return memory.Read(bias)[row];
  return Clamp(memory.Read(Constant<int64_t>{bias.offset})[row], -kLimit, kLimit);
}

int32_t Product::RescaleExactly(const CallMemory& memory, int32_t row, int64_t sum) const {
  const int32_t* pair = Pairs(memory, row);
  const Multiplier multiplier{pair[0], pair[1]};
  sum += BiasOf(memory, row);
  return IsBuilt(DataType::kInt16) && wide_rounding ? RescaleWide(sum, multiplier)
                                                    : RescaleLong(sum, multiplier);
}

Rows Product::Unpack(const CallMemory& memory, int32_t first, int32_t count, int8_t* to) const {
  const int32_t step = (depth + 3) & ~3;
  for (int32_t row = 0; row < count; ++row)
    UnpackNibbles(memory.Read(weights), (first + row) * stride, depth, to + row * step);
  return {to, step, count, 0, depth};
}

void UnpackNibbles(const int8_t* packed, int32_t first, int32_t count, int8_t* to) {
  const auto low = [](int8_t both) __attribute__((always_inline)) {
    return static_cast<int8_t>(static_cast<int8_t>(static_cast<uint8_t>(both) << 4) >> 4);
  };
  packed += first / 2;
  if (first % 2 != 0) {
    *to++ = static_cast<int8_t>(*packed++ >> 4);
    --count;
  }
#if defined(OCTAVO_HELIUM)
  for (; count >= 16; count -= 16, packed += 8, to += 16) {
    // Each byte's nibbles go to the tops of two bytes, from where a shift extends their signs.
    const uint16x8_t both = vldrbq_u16(reinterpret_cast<const uint8_t*>(packed));
    const uint16x8_t tops = vsliq_n_u16(vshlq_n_u16(both, 4), both, 8);
    vstrbq_s8(to, vshrq_n_s8(vreinterpretq_s8_u16(tops), 4));
  }
#elif defined(OCTAVO_CORTEX_DSP)
  for (; count >= 8 && CanLoadWords(packed, to); count -= 8, packed += 4, to += 8) {
    // Nibbles in the low halves of four bytes. Their sign bits, times 30, fill the high halves.
    const auto extend = [](uint32_t bytes) __attribute__((always_inline)) {
      bytes = (bytes | bytes << 4) & 0x0F0F0F0F;
      return bytes + (bytes & 0x08080808) * 30;
    };
    const uint32_t word = LoadWord(packed);
    const uint32_t even = word & 0x00FF00FF;
    const uint32_t odd = word >> 8 & 0x00FF00FF;
    StoreWord(to, extend((even & 0xFFFF) | odd << 16));
    StoreWord(to + 4, extend(even >> 16 | (odd & 0xFFFF0000)));
  }
#endif
  for (; count >= 2; count -= 2, to += 2) {
    const int8_t both = *packed++;
    to[0] = low(both);
    to[1] = static_cast<int8_t>(both >> 4);
  }
  if (count > 0) *to = low(*packed);
}

}  // namespace octavo::small
