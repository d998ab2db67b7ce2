#include "runtime/ops/transpose_conv.h"

#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/reference/sum_arithmetic.h"

namespace octavo::reference {
namespace {

// The input position whose window has `tap` at output position `at`, or -1.
int32_t SourceOf(const ops::WindowAxis& axis, int32_t at, int32_t tap) {
  const int32_t scaled = at + axis.padding - tap * axis.dilation;
  if (scaled < 0 || scaled % axis.stride != 0 || scaled / axis.stride >= axis.output) return -1;
  return scaled / axis.stride;
}

template <typename Arithmetic>
struct TransposeConvCall {
  using Data = typename Arithmetic::Data;

  Operand input;
  Operand filter;
  ops::Convolution shape;
  Arithmetic arithmetic;

  void Run(const Frame& frame) const {
    const auto& [rows, columns] = shape.window;
    const auto* weights = frame.Read<typename Arithmetic::Weight>(filter);
    const int32_t depth = shape.group_inputs();
    for (int32_t output = 0; output < shape.output_channels; ++output) {
      const auto channel = arithmetic.ForChannel(frame, output);
      const Data* group = frame.Read<Data>(input) + output / shape.group_outputs() * depth;
      for (int32_t pixel = 0; pixel < shape.batch * rows.input * columns.input; ++pixel) {
        const int32_t line = pixel / columns.input;
        const size_t index = pixel * shape.output_channels + output;
        typename Arithmetic::Sum sum = channel.Start(index);
        for (int32_t row = 0; row < rows.taps; ++row) {
          const int32_t y = SourceOf(rows, line % rows.input, row);
          for (int32_t column = 0; y >= 0 && column < columns.taps; ++column) {
            const int32_t x = SourceOf(columns, pixel % columns.input, column);
            if (x < 0) continue;
            const int32_t source = (line / rows.input * rows.output + y) * columns.output + x;
            const size_t first = shape.FilterIndex(output, row, column, 0);
            for (int32_t i = 0; i < depth; ++i) {
              sum = channel.Add(sum, group[source * shape.input_channels + i],
                                LoadElement(weights, first + i));
            }
          }
        }
        channel.Store(index, sum);
      }
    }
  }
};

}  // namespace

bool PrepareTransposeConv(PrepareContext& context) {
  const NodeView& node = context.node();
  return VisitSumArithmetic(node, [&](const auto& arithmetic) {
    using Arithmetic = std::decay_t<decltype(arithmetic)>;
    return context.Bind(TransposeConvCall<Arithmetic>{node.input(0), node.input(ops::kFilter),
                                                      ops::ReadTransposeConv(node), arithmetic});
  });
}

}  // namespace octavo::reference
