// Element types, shapes, and a non-owning description of one tensor.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "runtime/cxx17.h"

namespace octavo {

// The values are those of the file format.
enum class DataType : uint8_t {
  kFloat32,
  kInt8,
  kUInt8,
  kInt16,
  kInt32,
  kInt64,
  kBool,     // One byte; any nonzero value is true.
  kInt4,     // Constants only. Two's complement, two to a byte, low nibble first.
  kFloat16,  // Constants and inputs only, for `dequantize` to read.
};
inline constexpr int kDataTypeCount = 9;

// Firmware may leave out the kernels for element types that its models lack: OCTAVO_TYPES has a
// bit for each DataType to keep. The loader refuses the others, so kernels never meet them.
#ifndef OCTAVO_TYPES
#define OCTAVO_TYPES (~0U)
#endif
inline constexpr auto kStatedTypes = static_cast<uint32_t>(OCTAVO_TYPES);
// A plan has its bits this far up. If only those are set, no operator's checks are linked.
inline constexpr int kPlanTypesShift = 20;
inline constexpr uint32_t kTypeBits = (1U << kDataTypeCount) - 1;
inline constexpr uint32_t kPlanTypes = (kStatedTypes >> kPlanTypesShift) & kTypeBits;
inline constexpr bool kBuildsLoader = (kStatedTypes & kTypeBits) != 0 || kPlanTypes == 0;
inline constexpr uint32_t kBuiltTypes = kStatedTypes | kPlanTypes;

constexpr bool IsBuilt(DataType type) { return ((kBuiltTypes >> static_cast<int>(type)) & 1) != 0; }

// One more bit keeps the code for open shapes.
inline constexpr uint32_t kOpenShapesBit = 1U << 16;
inline constexpr bool kBuildsOpenShapes = (kBuiltTypes & kOpenShapesBit) != 0;

// And one the code for scales that are per block or per row.
inline constexpr uint32_t kFineScalesBit = 1U << 17;
inline constexpr bool kBuildsFineScales = (kBuiltTypes & kFineScalesBit) != 0;

// `type == kWanted`, in a form that lets the compiler drop the branch of a type that is left out.
template <DataType kWanted>
[[gnu::always_inline]] constexpr bool Is(DataType type) {
  constexpr bool kBuilt = IsBuilt(kWanted);
  return kBuilt && type == kWanted;
}

// The name as NumPy spells it.
const char* Name(DataType type);
int ElementBits(DataType type);

// The types that quantized activations are stored in.
constexpr bool IsCodeType(DataType type) {
  return type == DataType::kInt8 || type == DataType::kUInt8 || type == DataType::kInt16;
}

// An inclusive range of stored integers.
struct CodeRange {
  int32_t min = 0;
  int32_t max = 0;

  constexpr bool operator==(const CodeRange& other) const {
    return min == other.min && max == other.max;
  }
  constexpr bool operator!=(const CodeRange& other) const { return !(*this == other); }
};

// All that an integer type can hold; for int64, the part that fits 32 bits.
CodeRange RangeOf(DataType type);

inline constexpr int kMaxRank = 8;
// Every element index and byte offset within one tensor fits an int32_t.
inline constexpr int64_t kMaxTensorBytes = INT32_MAX;

// Row-major extents. Callers keep the rank within kMaxRank.
class Shape {
 public:
  constexpr Shape() = default;
  constexpr Shape(std::initializer_list<int32_t> extents) {
    for (const int32_t extent : extents) push_back(extent);
  }
  constexpr explicit Shape(Span<const int32_t> extents) {
    for (const int32_t extent : extents) push_back(extent);
  }

  constexpr int rank() const { return rank_; }
  constexpr int32_t operator[](int axis) const { return extents_[axis]; }
  constexpr int32_t& operator[](int axis) { return extents_[axis]; }
  // The innermost extent; 1 for a scalar.
  constexpr int32_t last() const { return rank_ == 0 ? 1 : extents_[rank_ - 1]; }
  constexpr const int32_t* begin() const { return extents_.data(); }
  constexpr const int32_t* end() const { return extents_.data() + rank_; }
  constexpr void push_back(int32_t extent) { extents_[rank_++] = extent; }

  // The product of the extents of axes [first, end). It saturates far above kMaxTensorBytes, so
  // it is safe on a shape that has not been checked yet.
  int64_t elements(int first, int end) const;
  int64_t elements() const { return elements(0, rank_); }

  bool operator==(const Shape& other) const {
    return extents_ == other.extents_ && rank_ == other.rank_;
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  std::array<int32_t, kMaxRank> extents_{};
  int32_t rank_ = 0;
};

int64_t ByteSize(DataType type, const Shape& shape);

// The values are those of the file format.
enum class TensorKind : uint8_t { kActivation, kConstant, kState };

// Which elements share a scale and a zero point. The values are those of the file format.
enum class Granularity : uint8_t {
  kTensorOrAxis,  // All of them, or with several scales those at one index of `axis`.
  kBlock,         // `block` neighbours along `axis`. The scales are laid out as the blocks are.
  kRow,           // Those at one index of the axes before `axis`: see ops/row_scales.h.
  // For weights: a scale for each row of a matrix, times a small whole factor for each `block` of
  // that row. So sums stay exact integers, in any order. There is no zero point.
  kTwoLevel,
};
// Times a 4-bit code, each gives an int8.
inline constexpr CodeRange kBlockFactors{-15, 16};
// A two-level block is a multiple of this, and divides its row.
inline constexpr int kLeastBlock = 32;
inline constexpr int64_t kRowScaleBytes = 8;

// real = scale * (code - zero_point). Empty if no scale is stored.
struct QuantizationView {
  Span<const float> scales;
  Span<const int32_t> zero_points;  // One, or one per scale.
  int32_t axis = 0;
  Granularity granularity = Granularity::kTensorOrAxis;
  uint16_t block = 0;
  Span<const int8_t> factors = {};  // [row, block]

  bool empty() const { return scales.empty(); }
  bool per_block() const { return kBuildsFineScales && granularity == Granularity::kBlock; }
  bool per_row() const { return kBuildsFineScales && granularity == Granularity::kRow; }
  bool two_level() const { return kBuildsFineScales && granularity == Granularity::kTwoLevel; }
  // Only operators that say so take the three above. To all others, several scales are per channel.
  bool per_channel() const { return scales.size() > 1; }
  // The index of an element's scale, where that is per block.
  size_t BlockOf(const Shape& shape, size_t element) const;
  float scale(size_t channel = 0) const { return scales[per_channel() ? channel : 0]; }
  int32_t zero_point(size_t channel = 0) const {
    return zero_points.empty() ? 0 : zero_points[zero_points.size() > 1 ? channel : 0];
  }
};

// An index into a model's or a graph's tensors.
enum class TensorId : int32_t {};
inline constexpr TensorId kNoTensor{-1};
constexpr size_t Index(TensorId id) { return static_cast<size_t>(id); }

// Valid for as long as the model or graph that it came from is unchanged.
struct TensorView {
  TensorId id = kNoTensor;
  const char* name = "";
  DataType type = DataType::kFloat32;
  TensorKind kind = TensorKind::kActivation;
  uint8_t open_axes = 0;  // A bit for each axis whose extent may be another in a later run.
  Shape shape;
  QuantizationView quantization;
  Span<const std::byte> data;  // A constant's values, or a state's initial ones.

  // False for an omitted operand.
  bool present() const { return id != kNoTensor; }
  bool is_constant() const { return kind == TensorKind::kConstant; }
  // By stored scales, so not if it has one for each row.
  bool is_quantized() const { return !quantization.empty(); }
  int32_t zero_point() const { return quantization.zero_point(); }
  // These two are for tensors that passed CheckTensor.
  int32_t elements() const { return static_cast<int32_t>(shape.elements()); }
  size_t bytes() const { return static_cast<size_t>(ByteSizeWithScales()); }
  // Safe on a shape that has not been checked yet.
  int64_t ByteSizeWithScales() const {
    const int64_t codes = ByteSize(type, shape);
    if (!quantization.per_row()) return codes;
    return (codes + 3) / 4 * 4 + kRowScaleBytes * shape.elements(0, quantization.axis);
  }

  template <typename T>
  const T* values() const {
    return reinterpret_cast<const T*>(data.data());
  }
};

// The element type of kInt4 storage, which only LoadElement can read.
struct PackedInt4 {
  uint8_t nibbles;
};

template <typename T>
constexpr T LoadElement(const T* data, size_t index) {
  return data[index];
}
constexpr int8_t LoadElement(const PackedInt4* data, size_t index) {
  const int nibble = (data[index / 2].nibbles >> (index % 2 * 4)) & 15;
  return static_cast<int8_t>((nibble ^ 8) - 8);
}

// Calls `function` with a value of the C++ type that stores `type`, which satisfies IsCodeType.
template <typename Function>
constexpr auto VisitCodeType(DataType type, const Function& function) {
  if (Is<DataType::kInt8>(type)) return function(int8_t{});
  if (Is<DataType::kUInt8>(type) || Is<DataType::kBool>(type)) return function(uint8_t{});
  if constexpr (!IsBuilt(DataType::kInt16)) __builtin_trap();
  return function(int16_t{});
}

// The same for any type that an activation can have. A bool is visited as uint8_t.
template <typename Function>
constexpr auto VisitType(DataType type, const Function& function) {
  if (Is<DataType::kFloat32>(type)) return function(float{});
  if (Is<DataType::kInt32>(type)) return function(int32_t{});
  if (Is<DataType::kInt64>(type)) return function(int64_t{});
  return VisitCodeType(type, function);
}

// For kernels that only move elements: an unsigned integer of the same size.
template <typename Function>
constexpr auto VisitWord(DataType type, const Function& function) {
  if (Is<DataType::kInt64>(type)) return function(uint64_t{});
  if (Is<DataType::kFloat32>(type) || Is<DataType::kInt32>(type)) return function(uint32_t{});
  if (Is<DataType::kInt16>(type) || Is<DataType::kFloat16>(type)) return function(uint16_t{});
  return function(uint8_t{});
}

}  // namespace octavo
