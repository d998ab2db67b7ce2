#include "runtime/ops/matmul.h"

#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/reference/sum_arithmetic.h"

namespace octavo::reference {
namespace {

template <typename Arithmetic>
struct MatMulCall {
  Operand left_input;
  Operand right_input;
  ops::MatMul shape;
  Arithmetic arithmetic;

  void Run(const Frame& frame) const {
    const auto& [left, right, depth] = shape;
    const auto* data = frame.Read<typename Arithmetic::Data>(left_input);
    const auto* weights = frame.Read<typename Arithmetic::Weight>(right_input);
    const auto channel = arithmetic.ForChannel(frame, 0);
    size_t index = 0;
    for (int32_t matrix = 0; matrix < left.matrices.size(); ++matrix) {
      const int32_t left_start = left.matrices[matrix] * left.count * depth;
      const int32_t right_start = right.matrices[matrix] * right.count * depth;
      for (int32_t row = 0; row < left.count; ++row) {
        for (int32_t column = 0; column < right.count; ++column) {
          typename Arithmetic::Sum sum = channel.Start(index);
          for (int32_t i = 0; i < depth; ++i) {
            sum = channel.Add(
                sum, data[left_start + row * left.step + i * left.depth_step],
                LoadElement(weights, right_start + column * right.step + i * right.depth_step));
          }
          channel.Store(index++, sum);
        }
      }
    }
  }
};

}  // namespace

bool PrepareMatMul(PrepareContext& context) {
  const NodeView& node = context.node();
  return VisitSumArithmetic(node, [&](const auto& arithmetic) {
    using Arithmetic = std::decay_t<decltype(arithmetic)>;
    return context.Bind(MatMulCall<Arithmetic>{node.input(0), node.input(ops::kRight),
                                               ops::ReadMatMul(node), arithmetic});
  });
}

}  // namespace octavo::reference
