// Arithmetic and comparison of two broadcast operands, and selection.

#include "runtime/ops/binary.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/broadcast.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/walk.h"
#include "runtime/strict_math.h"

namespace octavo::reference {
namespace {

using ops::BinaryKind;

template <typename In, typename Out, typename Function>
struct BinaryCall {
  Operand left;
  Operand right;
  Operand output;
  ops::Broadcast broadcast;
  Function function;

  void Run(const Frame& frame) const {
    const Function local = function;  // The results cannot alias this copy.
    const int32_t length = broadcast.row_length();
    const int32_t left_step = broadcast.left_step();
    const int32_t right_step = broadcast.right_step();
    Out* result = frame.Write<Out>(output);
    for (int32_t row = 0; row < broadcast.rows(); ++row, result += length) {
      const auto start = broadcast.RowStart(row);
      const In* a = frame.Read<In>(left) + start.left;
      const In* b = frame.Read<In>(right) + start.right;
      for (int32_t i = 0; i < length; ++i) {
        result[i] = static_cast<Out>(local(a[i * left_step], b[i * right_step]));
      }
    }
  }
};

template <typename In, typename Out = In, typename Function>
bool Bind(PrepareContext& context, const Function& function) {
  const NodeView& node = context.node();
  const TensorView left = node.input(0);
  const TensorView right = node.input(ops::kRight);
  return context.Bind(BinaryCall<In, Out, Function>{
      left, right, node.output(0), ops::Broadcast(left.shape, right.shape), function});
}

float Apply(BinaryKind kind, bool strict, float a, float b) {
  if (kind != BinaryKind::kPow) return ops::ApplyExactly(kind, a, b);
  return strict ? StrictMath::Pow(a, b) : std::pow(a, b);
}

// SaturatingCast of a number, from its bits, so that integer firmware links no floating point.
template <typename T>
T Truncate(float value) {
  const auto bits = BitCast<uint32_t>(value);
  const int exponent = static_cast<int>(bits >> 23 & 255) - 127;
  const bool negative = (bits >> 31) != 0;
  if (exponent < 0) return 0;
  if (exponent >= std::numeric_limits<T>::digits || (negative && std::is_unsigned_v<T>)) {
    return negative ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  }
  const int64_t mantissa = (bits & 0x7FFFFF) | 0x800000;
  const int64_t magnitude =
      exponent < 23 ? mantissa >> (23 - exponent) : mantissa << (exponent - 23);
  return static_cast<T>(negative ? -magnitude : magnitude);
}

template <typename Word>
struct SelectCall {
  Operand inputs[3];
  ops::Walk walks[3];
  Operand output;

  void Run(const Frame& frame) const {
    for (int32_t i = 0; i < walks[0].size(); ++i) {
      const int side = frame.Read<uint8_t>(inputs[0])[walks[0][i]] != 0 ? 1 : 2;
      frame.Write<Word>(output)[i] = frame.Read<Word>(inputs[side])[walks[side][i]];
    }
  }
};

}  // namespace

bool PrepareBinary(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  if (input.is_quantized()) {
    return VisitCodeType(input.type, [&](auto in_tag) {
      using In = decltype(in_tag);
      return VisitCodeType(node.output(0).type, [&](auto out_tag) {
        using Out = decltype(out_tag);
        return Bind<In, Out>(context, ops::ReadQuantizedBinary(node));
      });
    });
  }
  const BinaryKind kind = ops::BinaryKindOf(node);
  const ops::RealRange clamp = ops::ReadClamp(node);
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    if constexpr (std::is_floating_point_v<T>) {
      return Bind<T>(context, [kind, clamp, strict = node.get(kStrict)](T a, T b) {
        return clamp.Apply(Apply(kind, strict, a, b));
      });
    } else {
      return Bind<T>(context,
                     [kind, low = Truncate<T>(clamp.min), high = Truncate<T>(clamp.max)](T a, T b) {
                       return Clamp(static_cast<T>(ops::ApplyWrapping(kind, a, b)), low, high);
                     });
    }
  });
}

bool PrepareCompare(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const auto* op = static_cast<const ops::CompareOperator*>(&node.op());
  if (input.is_quantized()) {
    const auto compare = [op, left = ops::ReadOperandScaling(node, 0),
                          right = ops::ReadOperandScaling(node, 1)](int32_t a, int32_t b) {
      return op->Holds(left(a), right(b));
    };
    return VisitCodeType(input.type, [&](auto tag) {
      using T = decltype(tag);
      return Bind<T, uint8_t>(context, compare);
    });
  }
  if (Is<DataType::kBool>(input.type)) {
    return Bind<uint8_t>(context, [op](uint8_t a, uint8_t b) { return op->Holds(a != 0, b != 0); });
  }
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    return Bind<T, uint8_t>(context, [op](T a, T b) { return op->Holds(a, b); });
  });
}

bool PrepareSelect(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView output = node.output(0);
  const auto walk = [&](int i) { return ops::BroadcastWalk(node.input(i).shape, output.shape); };
  return VisitWord(output.type, [&](auto word_tag) {
    using Word = decltype(word_tag);
    return context.Bind(
        SelectCall<Word>{{node.input(0), node.input(ops::kIfTrue), node.input(ops::kIfFalse)},
                         {walk(0), walk(1), walk(2)},
                         output});
  });
}

}  // namespace octavo::reference
