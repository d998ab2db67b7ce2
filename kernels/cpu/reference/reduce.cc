#include "runtime/ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

// `Function` takes the first element of one result and the walk over all of its elements.
template <typename T, typename Function>
struct ReduceCall {
  Operand input;
  Operand output;
  ops::Reduction reduction;
  Function function;

  void Run(const Frame& frame) const {
    T* result = frame.Write<T>(output);
    reduction.kept.ForEach([&](int32_t first) {
      *result++ = static_cast<T>(function(frame.Read<T>(input) + first, reduction.reduced));
    });
  }
};

template <typename T, typename Function>
bool Bind(PrepareContext& context, const Function& function) {
  const NodeView& node = context.node();
  return context.Bind(
      ReduceCall<T, Function>{node.input(0), node.output(0), ops::ReadReduction(node), function});
}

template <typename Code>
bool BindQuantizedSum(PrepareContext& context) {
  const NodeView& node = context.node();
  return Bind<Code>(
      context, [zero_point = node.input(0).zero_point(), multiplier = ops::Multipliers(node)[0],
                headroom = node.get(ops::kHeadroom),
                codes = ops::ReadOutputCodes(node)](const Code* x, const ops::Walk& walk) {
        int64_t sum = 0;
        walk.ForEach([&](int32_t i) { sum += x[i] - zero_point; });
        return codes.ToCode(RescaleLong(sum << headroom, multiplier));
      });
}

template <typename Code>
bool BindQuantizedProduct(PrepareContext& context) {
  const NodeView& node = context.node();
  return Bind<Code>(
      context, [zero_point = node.input(0).zero_point(), multiplier = ops::Multipliers(node)[0],
                codes = ops::ReadOutputCodes(node)](const Code* x, const ops::Walk& walk) {
        int64_t product = x[0] - zero_point;
        walk.ForEach([&](int32_t i) {
          if (i != 0) product = RescaleWide(product * (x[i] - zero_point), multiplier);
        });
        return codes.ToCode(RescaleWide(product, multiplier));
      });
}

template <typename T>
bool BindPlain(PrepareContext& context) {
  const Operator* op = &context.node().op();
  if (op->rule.output == OutputRange::kSameAsInputs) {
    return Bind<T>(context, [largest = op == &ops::kReduceMax](const T* x, const ops::Walk& walk) {
      return ops::ExtremeOf<T>(x, walk, largest);
    });
  }
  return Bind<T>(context, [op](const T* x, const ops::Walk& walk) {
    return ops::TotalOf<T>(x, walk, op == &ops::kProduct, op == &ops::kMean);
  });
}

template <typename T, typename Index>
struct ArgCall {
  Operand input;
  Operand output;
  ops::AxisSplit axis;
  bool largest;

  void Run(const Frame& frame) const {
    for (int32_t at = 0; at < axis.outer * axis.inner; ++at) {
      const T* x =
          frame.Read<T>(input) + at / axis.inner * axis.extent * axis.inner + at % axis.inner;
      int32_t index = 0;
      T best = x[0];
      for (int32_t i = 1; i < axis.extent; ++i) {
        const T value = x[i * axis.inner];
        if (largest ? value > best : value < best) {
          best = value;
          index = i;
        }
      }
      frame.Write<Index>(output)[at] = index;
    }
  }
};

template <typename T>
struct TopKCall {
  Operand input;
  Operand values;
  Operand indices;
  ops::AxisSplit axis;
  int32_t count;

  void Run(const Frame& frame) const {
    auto* order = reinterpret_cast<int32_t*>(frame.scratch);
    for (int32_t row = 0; row < axis.outer; ++row) {
      const T* x = frame.Read<T>(input) + row * axis.extent;
      std::iota(order, order + axis.extent, 0);
      // A heap sort stays within bounds even if a NaN breaks the order.
      std::partial_sort(order, order + count, order + axis.extent,
                        [&](int32_t a, int32_t b) { return x[a] == x[b] ? a < b : x[a] > x[b]; });
      for (int32_t i = 0; i < count; ++i) {
        frame.Write<T>(values)[row * count + i] = x[order[i]];
        frame.Write<int32_t>(indices)[row * count + i] = order[i];
      }
    }
  }
};

template <typename T>
struct CumulativeSumCall {
  explicit CumulativeSumCall(const NodeView& node)
      : input(node.input(0)),
        output(node.output(0)),
        axis(node.input(0).shape, node.get(ops::kAxis)),
        exclusive(node.get(ops::kExclusive)),
        from_end(node.get(ops::kFromEnd)) {}

  Operand input;
  Operand output;
  ops::AxisSplit axis;
  bool exclusive;
  bool from_end;

  void Run(const Frame& frame) const {
    for (int32_t line = 0; line < axis.outer * axis.inner; ++line)
      ops::AccumulateLine(frame.Read<T>(input), frame.Write<T>(output), axis, line, exclusive,
                          from_end);
  }
};

}  // namespace

bool PrepareReduce(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  if (input.is_quantized() && &context.node().op() == &ops::kProduct) {
    return VisitCodeType(input.type, [&](auto tag) {
      using T = decltype(tag);
      return BindQuantizedProduct<T>(context);
    });
  }
  if (input.is_quantized() && context.node().op().rule.output == OutputRange::kMeasured) {
    return VisitCodeType(input.type, [&](auto tag) {
      using T = decltype(tag);
      return BindQuantizedSum<T>(context);
    });
  }
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    return BindPlain<T>(context);
  });
}

bool PrepareArgExtreme(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const ops::AxisSplit axis(input.shape, node.get(ops::kAxis));
  const bool largest = &node.op() == &ops::kArgMax;
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    return node.output(0).type == DataType::kInt32
               ? context.Bind(ArgCall<T, int32_t>{input, node.output(0), axis, largest})
               : context.Bind(ArgCall<T, int64_t>{input, node.output(0), axis, largest});
  });
}

bool PrepareTopK(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  context.RequestScratch(uint64_t{sizeof(int32_t)} * input.shape.last());
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(TopKCall<T>{input,
                                    node.output(0),
                                    node.output(ops::kTopIndices),
                                    {input.shape, input.shape.rank() - 1},
                                    node.get(ops::kCount)});
  });
}

bool PrepareCumulativeSum(PrepareContext& context) {
  const NodeView& node = context.node();
  switch (node.input(0).type) {
    case DataType::kInt32: return context.Bind(CumulativeSumCall<int32_t>(node));
    case DataType::kInt64: return context.Bind(CumulativeSumCall<int64_t>(node));
    default: return context.Bind(CumulativeSumCall<float>(node));
  }
}

}  // namespace octavo::reference
