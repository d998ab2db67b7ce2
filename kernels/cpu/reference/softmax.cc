#include "runtime/ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

template <typename In, typename Out, typename RowFunction>
struct RowsCall {
  Operand input;
  Operand output;
  int32_t elements;
  int32_t length;
  RowFunction function;

  void Run(const Frame& frame) const {
    for (int32_t start = 0; start < elements; start += length) {
      function(std::span(frame.Read<In>(input) + start, length), frame.Write<Out>(output) + start);
    }
  }
};

template <typename In, typename Out, typename RowFunction>
bool BindRows(PrepareContext& context, const RowFunction& function) {
  const TensorView input = context.node().input(0);
  return context.Bind(RowsCall<In, Out, RowFunction>{
      input, context.node().output(0), input.elements(), input.shape.last(), function});
}

struct FloatSoftmax {
  float beta;

  void operator()(std::span<const float> row, float* result) const {
    const float peak = beta < 0 ? std::ranges::min(row) : std::ranges::max(row);
    float sum = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      result[i] = std::exp((row[i] - peak) * beta);
      sum += result[i];
    }
    for (size_t i = 0; i < row.size(); ++i) result[i] /= sum;
  }
};

struct ByteSoftmax {
  const int32_t* exponentials;

  template <typename In, typename Out>
  void operator()(std::span<const In> row, Out* result) const {
    using Limits = std::numeric_limits<Out>;
    const int32_t peak = std::ranges::max(row);
    int64_t sum = 0;
    for (const In code : row) sum += ops::SoftmaxSummand(exponentials[peak - code]);
    const Reciprocal reciprocal = ReciprocalOf(sum);
    for (const In code : row) {
      const int64_t share =
          ops::SoftmaxShare(exponentials[peak - code], reciprocal, 8 * sizeof(Out));
      *result++ = static_cast<Out>(std::min<int64_t>(Limits::min() + share, Limits::max()));
    }
  }
};

template <typename In>
bool BindBytes(PrepareContext& context) {
  const ByteSoftmax softmax{context.node().ints(ops::kExponentials.name).data()};
  return VisitCodeType(context.node().output(0).type,
                       [&]<typename Out>(Out) { return BindRows<In, Out>(context, softmax); });
}

}  // namespace

bool PrepareSoftmax(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (type == DataType::kFloat32) {
    return BindRows<float, float>(context, FloatSoftmax{node.real(ops::kBeta.name, 1)});
  }
  return type == DataType::kInt8 ? BindBytes<int8_t>(context) : BindBytes<uint8_t>(context);
}

}  // namespace octavo::reference
