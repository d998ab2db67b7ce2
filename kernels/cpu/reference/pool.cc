#include "runtime/ops/pool.h"

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

template <typename T>
struct PoolCall {
  static constexpr bool kFloat = std::is_floating_point_v<T>;
  using Wide = std::conditional_t<kFloat, float, int64_t>;

  Operand input;
  Operand output;
  ops::Pool shape;
  bool average;
  Wide min;
  Wide max;

  // `plane` points at one channel of one image.
  Wide Reduce(const T* plane, ops::PoolExtent ys, ops::PoolExtent xs) const {
    const auto at = [&](int32_t y, int32_t x) -> Wide {
      return plane[(y * shape.window.columns.input + x) * shape.channels];
    };
    Wide result = average ? 0 : at(ys.begin, xs.begin);
    for (int32_t y = ys.begin; y < ys.end; ++y) {
      for (int32_t x = xs.begin; x < xs.end; ++x) {
        result = average ? result + at(y, x) : std::max(result, at(y, x));
      }
    }
    if (!average) return result;
    const int32_t cells = (ys.end - ys.begin) * (xs.end - xs.begin);
    if constexpr (kFloat) {
      return result / static_cast<float>(cells);
    } else {
      return RoundingDivide(result, cells);
    }
  }

  void Run(const Frame& frame) const {
    const auto& [rows, columns] = shape.window;
    T* result = frame.Write<T>(output);
    for (int32_t n = 0; n < shape.batch; ++n) {
      const T* image = frame.Read<T>(input) + n * rows.input * columns.input * shape.channels;
      for (int32_t y = 0; y < rows.output; ++y) {
        for (int32_t x = 0; x < columns.output; ++x) {
          for (int32_t channel = 0; channel < shape.channels; ++channel) {
            const Wide value = Reduce(image + channel, ExtentAt(rows, y), ExtentAt(columns, x));
            *result++ = static_cast<T>(Clamp(value, min, max));
          }
        }
      }
    }
  }
};

template <typename T, typename Bounds>
bool Bind(PrepareContext& context, const Bounds& bounds) {
  const NodeView& node = context.node();
  return context.Bind(PoolCall<T>{node.input(0), node.output(0), ops::ReadPool(node),
                                  &node.op() == &ops::kAveragePool, bounds.min, bounds.max});
}

}  // namespace

bool PreparePool(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (Is<DataType::kFloat32>(type)) return Bind<float>(context, ops::ReadClamp(node));
  return VisitCodeType(type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    return Bind<Code>(context, ops::ReadOutputCodes(node).range);
  });
}

}  // namespace octavo::reference
