#include "runtime/ops/softmax.h"

#include <algorithm>
#include <limits>

#include "kernels/cpu/small/reductions.h"

namespace octavo::small {
namespace {

template <typename Code>
OCTAVO_INLINE int32_t PeakOf(const Code* row, int32_t length) {
  int32_t peak = INT32_MIN;
  ForLanes(length, [&](auto lanes, int32_t i) {
    peak = OneLane::Max(peak, lanes.Largest(lanes.Load(row + i)));
  });
  return peak;
}

// Apart, so that its 64-bit steps are not inlined into each row's.
[[gnu::noinline]] Reciprocal Invert(int64_t sum) { return ReciprocalOf(sum); }

template <typename In, typename Out>
[[gnu::noinline, gnu::flatten]] void RowOfBytes(const int32_t* exponentials, const In* row,
                                                int32_t length, Out* to) {
  const int32_t peak = PeakOf(row, length);
  const auto exponential = [&](auto lanes, int32_t i) {
    return lanes.LookUp(exponentials, peak - lanes.Load(row + i));
  };
  int64_t sum = 0;
  ForLanes(length, [&](auto lanes, int32_t i) {
    sum += lanes.Total(((exponential(lanes, i) >> 11) + 1) >> 1);  // SoftmaxSummand
  });
  const Reciprocal inverse = Invert(sum);
  // SoftmaxShare. A shift past 31 bits leaves nothing.
  const int32_t shift = inverse.bits + 11 - 8 * static_cast<int32_t>(sizeof(Out));
  const Multiplier share = shift > 31 ? Multiplier() : Multiplier{inverse.fraction, -shift};
  ForLanes(length, [&](auto lanes, int32_t i) {
    using Lanes = decltype(lanes);
    StoreCode<Lanes>(to + i, Lanes::Rescale(exponential(lanes, i), Lanes::Splat(share)),
                     std::numeric_limits<Out>::min());
  });
}

// The steps of WideSoftmax.
[[gnu::noinline, gnu::flatten]] void RowOfWords(const ops::WideSoftmax softmax, const int16_t* row,
                                                int32_t length, int16_t* to) {
  const int32_t peak = PeakOf(row, length);
  int64_t sum = 0;
  ForLanes(length, [&](auto lanes, int32_t i) {
    using Lanes = decltype(lanes);
    const auto at = Lanes::Rescale(Lanes::Load(row + i) - peak, Lanes::Splat(softmax.step));
    const auto exponential =
        Interpolate<Lanes>(softmax.curves, Lanes::template Saturate<int16_t>(at + INT16_MAX));
    Lanes::Store(to + i, exponential);
    sum += Lanes::Total(exponential);
  });
  const Reciprocal inverse = softmax.Invert(sum);
  const int32_t fraction = std::max<int32_t>(inverse.fraction, 0);
  const int32_t shift = std::min(inverse.bits - 2, 31);
  ForLanes(length, [&](auto lanes, int32_t i) {
    StoreCode<decltype(lanes)>(to + i, ((lanes.Load(to + i) * fraction >> shift) + 1) >> 1, 0);
  });
}

template <typename In, typename Out>
void RunRows(const SoftmaxCall& call, const CallMemory& memory) {
  const std::byte* table = memory.Read(call.table);
  for (int32_t start = 0; start < call.elements; start += call.length) {
    const In* row = memory.Read<In>(call.input) + start;
    Out* to = memory.Write<Out>(call.output) + start;
    if constexpr (sizeof(In) == 1) {
      RowOfBytes(reinterpret_cast<const int32_t*>(table), row, call.length, to);
    } else if constexpr (sizeof(Out) == 2) {
      RowOfWords({reinterpret_cast<const int16_t*>(table), call.step}, row, call.length, to);
    }
  }
}

}  // namespace

bool SoftmaxCall::Describe(const NodeView& node, SoftmaxCall& call) {
  const TensorView data = node.input(0);
  if (!IsCodeType(data.type)) return false;
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.length = data.shape.last();
  if (Is<DataType::kInt16>(data.type)) {
    call.table = Constant<std::byte>::At(node.get(ops::kTable).data());
    call.step = ops::Multipliers(node)[0];
  } else {
    call.table = Constant<std::byte>::At(node.get(ops::kExponentials).data());
  }
  return true;
}

void SoftmaxCall::RunInt8(const CallMemory& memory) const {
  RunRows<int8_t, int8_t>(*this, memory);
}

void SoftmaxCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type, [&](auto in) {
    VisitCodeType(output_type,
                  [&](auto out) { RunRows<decltype(in), decltype(out)>(*this, memory); });
  });
}

}  // namespace octavo::small
