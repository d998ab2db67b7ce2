#include "runtime/ops/unary.h"

#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {

bool PrepareUnary(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (Is<DataType::kFloat32>(type)) {
    if (const auto steps = ops::Float32StepsOf(node); steps != float32_steps::Function::kNone) {
      return BindMap<float, float>(context, [steps, clamp = ops::ReadClamp(node)](float x) {
        return clamp.Apply(float32_steps::Apply(steps, x));
      });
    }
    const auto& op = static_cast<const ops::UnaryOperator&>(node.op());
    return BindMap<float, float>(
        context, [function = node.get(kStrict) ? op.strict_function : op.function,
                  alpha = node.get(ops::kAlpha), clamp = ops::ReadClamp(node)](float x) {
          return clamp.Apply(function(x, alpha));
        });
  }
  return VisitCodeType(type, [&](auto in_tag) {
    using In = decltype(in_tag);
    return VisitCodeType(node.output(0).type, [&](auto out_tag) {
      using Out = decltype(out_tag);
      return BindMap<In, Out>(context, ops::ReadQuantizedUnary(node));
    });
  });
}

}  // namespace octavo::reference
