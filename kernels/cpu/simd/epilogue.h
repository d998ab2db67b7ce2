// From vectors of sums to stored results. tuned/layer.cc makes the constants, and shows why the
// bits are the reference's.

#pragma once

#include "kernels/cpu/simd/prelude.h"

namespace octavo::simd {

template <typename V, typename T = typename V::I32>
OCTAVO_INLINE T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename V>
OCTAVO_INLINE void Store(void* to, typename V::I32 value) {
  std::memcpy(to, &value, sizeof(value));
}

// Stores `bytes` of it, which may be any number, even a negative one.
template <typename V>
OCTAVO_INLINE void StoreUpTo(std::byte* to, typename V::I32 value, int bytes) {
  if (bytes >= V::kBytes) {
    Store<V>(to, value);
  } else if (bytes > 0) {
    V::StorePartial(to, value, bytes);
  }
}

template <typename V>
[[gnu::noinline]] void CopyPieces(std::byte* to, size_t stride, typename V::I32 value, int size,
                                  int count, int bytes) {
  for (int i = 0; i < count; ++i)
    std::memcpy(to + i * stride, reinterpret_cast<const std::byte*>(&value) + i * size, bytes);
}

// StorePieces, for a target without masked stores.
template <typename V, int kPieces>
OCTAVO_INLINE void StorePiecesByCopy(std::byte* to, size_t stride, typename V::I32 value, int count,
                                     int bytes) {
  constexpr int kSize = V::kBytes / kPieces;
  if (bytes != kSize) return CopyPieces<V>(to, stride, value, kSize, count, bytes);
  OCTAVO_UNROLL
  for (int i = 0; i < count; ++i)
    std::memcpy(to + i * stride, reinterpret_cast<const std::byte*>(&value) + i * kSize, kSize);
}

// The same pointer, which the compiler now cannot load through any earlier. Otherwise it loads
// constants before the loop of products, and pushes the sums out of their registers.
template <typename T>
OCTAVO_INLINE T* Unforeseen(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Wraps around, which a signed sum may not.
template <typename V>
OCTAVO_INLINE typename V::I32 Add(typename V::I32 a, typename V::I32 b) {
  return (typename V::I32)((typename V::U32)a + (typename V::U32)b);
}

template <typename V, typename T>
OCTAVO_INLINE typename V::I32 ClampAs(typename V::I32 bits, T low, T high) {
  T value = (T)bits;
  value = value < low ? low : value;
  return (typename V::I32)(value > high ? high : value);
}

template <typename V, Word kWord>
OCTAVO_INLINE typename V::I32 Accumulate(typename V::I32 sums, typename V::I32 data,
                                         typename V::I32 weights) {
  if constexpr (kWord == Word::kBytes) {
    return V::DotBytes(sums, data, weights);
  } else if constexpr (kWord == Word::kPairs) {
    return V::DotPairs(sums, data, weights);
  } else {
    return V::DotFloats(sums, data, weights);
  }
}

// The 64-bit sums of kWide.
template <typename V>
struct LongSums {
  typename V::U64 even;
  typename V::U64 odd;
};

template <typename V, Epilogue kEpilogue>
struct VectorEpilogue {
  using I32 = typename V::I32;
  using I16 = typename V::I16;
  using I8 = typename V::I8;
  using F32 = typename V::F32;
  static constexpr int kConstantBytes = ConstantCount(kEpilogue) * V::kBytes;

  OCTAVO_INLINE explicit VectorEpilogue(const OutputStage& stage)
      : zero_point((I32)(I16{} + stage.zero_point)), flip((I32)(typename V::U8{} + stage.flip)) {
    if constexpr (kEpilogue == Epilogue::kFloat) {
      min = (I32)(F32{} + stage.float_min);
      max = (I32)(F32{} + stage.float_max);
    } else if constexpr (kEpilogue == Epilogue::kWide) {
      min = (I32)(I16{} + stage.min);
      max = (I32)(I16{} + stage.max);
    } else {
      min = (I32)(I8{} + static_cast<int8_t>(stage.min));
      max = (I32)(I8{} + static_cast<int8_t>(stage.max));
    }
  }

  static OCTAVO_INLINE I32 Get(const std::byte* constants, Constant which) {
    return Load<V>(constants + which * V::kBytes);
  }

  static OCTAVO_INLINE I32 Start(const std::byte* constants, int32_t start_factor) {
    if constexpr (kEpilogue == Epilogue::kWide) return I32{};
    if constexpr (kEpilogue == Epilogue::kSums)
      return (I32)((typename V::U32)Get(constants, kStart) * static_cast<uint32_t>(start_factor));
    return Get(constants, kStart);
  }

  static OCTAVO_INLINE LongSums<V> StartLong(const std::byte* constants) {
    return {(typename V::U64)Get(constants, kOffset), (typename V::U64)Get(constants, kThreshold)};
  }
  static OCTAVO_INLINE LongSums<V> Spill(LongSums<V> total, I32 sums, const std::byte* constants) {
    return {total.even + V::MultiplyEvenSigned(sums, Get(constants, kFactor)),
            total.odd + V::MultiplyEvenSigned(V::OddToEven(sums), Get(constants, kOddFactor))};
  }
  static OCTAVO_INLINE I32 Scale(LongSums<V> total, const std::byte* constants) {
    return V::HighWords(total.even, total.odd) >> Get(constants, kShift);
  }

  // Takes sums to the output's scale.
  template <bool kGeneral>
  static OCTAVO_INLINE I32 Scale(I32 sums, const std::byte* constants) {
    if constexpr (kEpilogue == Epilogue::kNarrow) {
      return Scale<kGeneral>(sums, constants, Get(constants, kFactor), Get(constants, kOddFactor));
    } else if constexpr (kEpilogue == Epilogue::kWide) {
      return Scale(Spill(StartLong(constants), sums, constants), constants);
    } else {
      return sums;
    }
  }

  // kNarrow, for a caller that has the factors at hand.
  template <bool kGeneral>
  static OCTAVO_INLINE I32 Scale(I32 sums, const std::byte* constants, I32 even, I32 odd) {
    if constexpr (kGeneral)
      sums = (I32)((typename V::U32)sums << (typename V::U32)Get(constants, kLeftShift));
    I32 value =
        Add<V>(V::HighWords(V::MultiplyEven(sums, even), V::MultiplyEven(V::OddToEven(sums), odd)),
               Get(constants, kOffset));
    if constexpr (kGeneral) value = V::DecrementBelow(value, Get(constants, kThreshold));
    return value >> Get(constants, kShift);
  }

  // For results of four bytes.
  OCTAVO_INLINE I32 Clamp(I32 value) const {
    return kEpilogue == Epilogue::kFloat ? (I32)V::ClampFloats((F32)value, (F32)min, (F32)max)
                                         : value;
  }

  // Both keep to each 128 bits, as the packing instructions do.
  OCTAVO_INLINE I32 ToHalves(I32 a, I32 b) const {
    const I32 halves = V::PackWords(a, b);
    return kEpilogue == Epilogue::kWide ? ClampAs<V>(halves, (I16)min, (I16)max)
                                        : V::AddHalves(halves, zero_point);
  }
  OCTAVO_INLINE I32 ToBytes(I32 a, I32 b, I32 c, I32 d) const {
    return ClampAs<V>(V::PackHalves(ToHalves(a, b), ToHalves(c, d)), (I8)min, (I8)max) ^ flip;
  }

  I32 zero_point;
  I32 flip;
  I32 min;
  I32 max;
};

}  // namespace octavo::simd
