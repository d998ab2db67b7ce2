#include <algorithm>
#include <type_traits>

#include "kernels/cpu/small/elementwise.h"

namespace octavo::small {
namespace {

// An operand that stays the same along a row is read from this many copies.
constexpr int32_t kCopies = 32;

// With kUsual, OneLane::IsUsual holds for every multiplier.
template <typename Code, bool kUsual>
[[gnu::noinline, gnu::flatten]] void AddRow(const BinaryCall& call, const Code* a, const Code* b,
                                            int32_t count, Code* to) {
  const ops::OperandScaling left = call.left;
  const ops::OperandScaling right = call.right;
  const Multiplier result = call.result;
  const int32_t sign = call.sign;
  const int32_t zero_point = call.limits.zero_point;
  ForLanes(count, [=](auto lanes, int32_t i) {
    using Lanes = decltype(lanes);
    const auto rescale = [](auto value, Multiplier multiplier) {
      return kUsual ? Lanes::RescaleUsual(value, Lanes::Splat(multiplier))
                    : Lanes::Rescale(value, Lanes::Splat(multiplier));
    };
    const auto scale = [&](const Code* codes, const ops::OperandScaling& scaling) {
      return rescale((Lanes::Load(codes + i) - scaling.zero_point) * (1 << scaling.headroom),
                     scaling.multiplier);
    };
    StoreCode<Lanes>(to + i, rescale(scale(a, left) + scale(b, right) * sign, result), zero_point);
  });
}

template <typename Code>
[[gnu::noinline, gnu::flatten]] void MultiplyRow(const BinaryCall& call, const Code* a,
                                                 const Code* b, int32_t count, Code* to) {
  const int32_t left = call.left.zero_point;
  const int32_t right = call.right.zero_point;
  const Multiplier result = call.result;
  const int32_t zero_point = call.limits.zero_point;
  ForLanes(count, [=](auto lanes, int32_t i) {
    using Lanes = decltype(lanes);
    const auto product = (Lanes::Load(a + i) - left) * (Lanes::Load(b + i) - right);
    StoreCode<Lanes>(to + i, Lanes::Rescale(product, Lanes::Splat(result)), zero_point);
  });
}

bool IsUsual(Multiplier multiplier) { return OneLane::IsUsual(OneLane::Splat(multiplier)); }

template <typename Code>
void Combine(const BinaryCall& call, const CallMemory& memory) {
  const bool usual =
      IsUsual(call.left.multiplier) && IsUsual(call.right.multiplier) && IsUsual(call.result);
  const auto run_row =
      call.sign == 0 ? MultiplyRow<Code> : (usual ? AddRow<Code, true> : AddRow<Code, false>);
  const ops::Broadcast& broadcast = call.broadcast;
  const int32_t length = broadcast.row_length();
  Code* to = memory.Write<Code>(call.output);
  for (int32_t row = 0; row < broadcast.rows(); ++row, to += length) {
    const auto start = broadcast.RowStart(row);
    const Code* a = memory.Read<Code>(call.input) + start.left;
    const Code* b = memory.Read<Code>(call.second) + start.right;
    if (broadcast.left_step() == broadcast.right_step()) {
      run_row(call, a, b, length, to);
      continue;
    }
    const bool left_stays = broadcast.left_step() == 0;
    Code copies[kCopies];
    std::fill_n(copies, kCopies, left_stays ? *a : *b);
    for (int32_t i = 0; i < length; i += kCopies) {
      run_row(call, left_stays ? copies : a + i, left_stays ? b + i : copies,
              std::min(kCopies, length - i), to + i);
    }
  }
  call.limits.Apply(memory.Write<Code>(call.output), call.elements);
}

// The largest magnitude of a code, less the zero point.
int64_t Reach(DataType type, int32_t zero_point) {
  const CodeRange range = RangeOf(type);
  return std::max(range.max - zero_point, zero_point - range.min);
}

// Whether the scaled operand is sure to stay below 2^30, as lowering always has it. The larger
// operand is multiplied by a half, which is exact, and so the same as a usual quarter of its
// double.
bool FitScaling(DataType type, ops::OperandScaling& scaling) {
  constexpr Multiplier kHalf{1 << 30, 0};
  const int64_t reach = Reach(type, scaling.zero_point) << scaling.headroom;
  if (reach > (1 << 30) || scaling.multiplier.fraction < 0 || scaling.multiplier.shift > 0)
    return false;
  const bool lowest_only = reach < (1 << 30) || scaling.zero_point == 0;
  if (scaling.multiplier.fraction == kHalf.fraction && scaling.multiplier.shift == 0 &&
      scaling.headroom > 0 && lowest_only) {
    ++scaling.headroom;
    scaling.multiplier.shift = -1;
  }
  return reach < (1 << 30) || scaling.multiplier.shift < 0;
}

}  // namespace

bool BinaryCall::Describe(const NodeView& node, BinaryCall& call) {
  const ops::BinaryKind kind = ops::BinaryKindOf(node);
  const TensorView first = node.input(0);
  const TensorView second = node.input(ops::kRight);
  if (!first.is_quantized() || first.type != node.output(0).type) return false;
  const ops::QuantizedBinary binary = ops::ReadQuantizedBinary(node);
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.second = Source::Of(second);
  call.broadcast = ops::Broadcast(first.shape, second.shape);
  call.left = binary.left;
  call.right = binary.right;
  call.result = binary.result;
  call.sign = int32_t{kind == ops::BinaryKind::kAdd} - int32_t{kind == ops::BinaryKind::kSub};
  if (call.result.fraction < 0) return false;
  if (call.sign != 0)
    return FitScaling(first.type, call.left) && FitScaling(first.type, call.right);
  return kind == ops::BinaryKind::kMul &&
         Reach(first.type, first.zero_point()) * Reach(first.type, second.zero_point()) <=
             INT32_MAX;
}

void BinaryCall::RunInt8(const CallMemory& memory) const { Combine<int8_t>(*this, memory); }

void BinaryCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type, [&](auto code) { Combine<decltype(code)>(*this, memory); });
}

}  // namespace octavo::small
