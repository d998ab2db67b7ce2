#include "runtime/ops/binary.h"

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/broadcast.h"

namespace octavo::reference {
namespace {

template <typename T, typename Function>
struct BinaryCall {
  Operand left;
  Operand right;
  Operand output;
  ops::Broadcast broadcast;
  Function function;

  void Run(const Frame& frame) const {
    T* result = frame.Write<T>(output);
    for (int32_t row = 0; row < broadcast.rows(); ++row) {
      const auto start = broadcast.RowStart(row);
      const T* a = frame.Read<T>(left) + start.left;
      const T* b = frame.Read<T>(right) + start.right;
      for (int32_t i = 0; i < broadcast.row_length(); ++i) {
        *result++ =
            static_cast<T>(function(a[i * broadcast.left_step()], b[i * broadcast.right_step()]));
      }
    }
  }
};

template <typename T, typename Function>
bool Bind(PrepareContext& context, const Function& function) {
  const NodeView& node = context.node();
  const TensorView left = node.input(0);
  const TensorView right = node.input(1);
  return context.Bind(BinaryCall<T, Function>{left, right, node.output(0),
                                              ops::Broadcast(left.shape, right.shape), function});
}

}  // namespace

bool PrepareBinary(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (type == DataType::kFloat32) {
    return Bind<float>(
        context, [clamp = ops::ReadClamp(node)](float a, float b) { return clamp.Finish(a + b); });
  }
  return VisitCodeType(
      type, [&]<typename Code>(Code) { return Bind<Code>(context, ops::ReadQuantizedAdd(node)); });
}

}  // namespace octavo::reference
