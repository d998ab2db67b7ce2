// Functions of one element: conversions, tables and float activations.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

// `Block` converts four vectors' worth: Run(input, output, count).
template <typename V, typename In, typename Out, typename Block>
struct BlockCall {
  Operand input;
  Operand output;
  int32_t elements;
  Block block;

  void Run(const Frame& frame) const {
    const BlockReader<V, In> from(frame.Read<In>(input), 1, elements);
    Out* to = frame.Write<Out>(output);
    const Block local = block;  // The results cannot alias this copy.
    for (int32_t at = 0, end = elements; at < end; at += 4 * V::kLanes)
      local.Run(from[at], to + at, std::min(end - at, 4 * V::kLanes));
  }
};

template <typename V, typename In, typename Out, typename Block>
bool BindBlocks(PrepareContext& context, const Block& block) {
  const TensorView input = context.node().input(0);
  return context.Bind(
      BlockCall<V, In, Out, Block>{input, context.node().output(0), input.elements(), block});
}

template <typename V, typename Code>
struct QuantizeBlock {
  float scale;
  OutputCodes codes;
  Ties ties;

  OCTAVO_INLINE void Run(const float* from, Code* to, int count) const {
    using F32 = typename V::F32;
    using I32 = typename V::I32;
    I32 values[4];
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      F32 steps = Load<V, F32>(from + j * V::kLanes) / scale;
      steps = steps > -1e5F ? steps : F32{} - 1e5F;  // A NaN too.
      steps = steps < 1e5F ? steps : F32{} + 1e5F;
      // A float this large has no fraction, so the sum rounds as IEEE does: halves to even.
      if (ties == Ties::kToEven) steps = (steps + 0x1.8p23F) - 0x1.8p23F;
      // Twice the value, cut toward zero, tells exactly which side of a half it is on.
      const I32 halves = __builtin_convertvector(steps + steps, I32);
      values[j] = (halves + 1 + (halves >> 31)) >> 1;
      if constexpr (sizeof(Code) == 2) values[j] += codes.zero_point;  // The writer adds none.
    }
    CodeWriter<V, Code>{codes}(values, to, count);
  }
};

template <typename V, typename Code>
struct DequantizeBlock {
  float scale;
  int32_t zero_point;

  OCTAVO_INLINE void Run(const Code* from, float* to, int count) const {
    OCTAVO_UNROLL
    for (int j = 0; j < 4 * V::kLanes; j += V::kLanes) {
      const auto real =
          __builtin_convertvector(LoadCodes<V>(from + j) - zero_point, typename V::F32) * scale;
      StoreUpTo<V>(reinterpret_cast<std::byte*>(to + j), (typename V::I32)real, 4 * (count - j));
    }
  }
};

template <typename V, typename In, typename Out>
struct RequantizeBlock {
  int32_t zero_point;
  Multiplier multiplier;
  OutputCodes codes;

  OCTAVO_INLINE void Run(const In* from, Out* to, int count) const {
    const VectorMultiplier<V> rescale(multiplier);
    typename V::I32 values[4];
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j)
      values[j] = rescale(LoadCodes<V>(from + j * V::kLanes) - zero_point);
    CodeWriter<V, Out>{codes}(values, to, count);
  }
};

template <typename V>
struct TableBlock {
  std::array<uint8_t, 256> table;  // By stored byte.

  OCTAVO_INLINE void Run(const uint8_t* from, uint8_t* to, int count) const {
    StoreUpTo<V>(reinterpret_cast<std::byte*>(to), V::LookUp(table.data(), Load<V>(from)), count);
  }
};

template <typename V, const ops::UnaryOperator& kOperator>
struct FloatBlock {
  using F32 = typename V::F32;

  float alpha;
  ops::RealRange clamp;

  OCTAVO_INLINE F32 Apply(F32 x) const {
    constexpr std::string_view kName = kOperator.name;
    if constexpr (kName == "logistic") return Logistic<V>(x);
    if constexpr (kName == "tanh") return Tanh<V>(x);
    if constexpr (kName == "silu") return Silu<V>(x);
    if constexpr (kName == "leaky_relu") return x < 0 ? x * alpha : x;
    if constexpr (kName == "hard_swish") return x * V::ClampFloats(x + 3, F32{}, F32{} + 6) / 6;
    if constexpr (kName == "gelu") return x * NormalDistribution<V>(x);
    if constexpr (kName == "gelu_tanh")
      return x < -10 ? F32{} : x * Logistic<V>(1.59576912F * (x + 0.044715F * x * x * x));
    if constexpr (kName == "hard_sigmoid")
      return V::ClampFloats(x * alpha + 0.5F, F32{}, F32{} + 1);
    return x;
  }

  OCTAVO_INLINE void Run(const float* from, float* to, int count) const {
    for (int j = 0; j < count; j += V::kLanes) {
      const F32 value =
          V::ClampFloats(Apply(Load<V, F32>(from + j)), F32{} + clamp.min, F32{} + clamp.max);
      StoreUpTo<V>(reinterpret_cast<std::byte*>(to + j), (typename V::I32)value, 4 * (count - j));
    }
  }
};

template <typename V, const ops::UnaryOperator&... kOperators>
bool BindFloatUnary(PrepareContext& context) {
  const NodeView& node = context.node();
  return ((&node.op() == &kOperators &&
           BindBlocks<V, float, float>(
               context, FloatBlock<V, kOperators>{node.get(ops::kAlpha), ops::ReadClamp(node)})) ||
          ...);
}

template <typename V>
bool PrepareTable(PrepareContext& context) {
  const std::optional<TableRun> run = FindTableRun(context);
  if (!run) return false;
  context.FuseFollowers(run->followers);
  return context.Bind(BlockCall<V, uint8_t, uint8_t, TableBlock<V>>{
      run->input, run->output, run->elements, {run->table}});
}

template <typename V>
bool PrepareFloatUnary(PrepareContext& context) {
  if (context.node().input(0).type != DataType::kFloat32) return false;
  // The first four take the very steps of their definitions.
  return BindFloatUnary<V, ops::kClip, ops::kHardSigmoid, ops::kHardSwish, ops::kLeakyRelu>(
             context) ||
         (!context.node().get(kStrict) && !context.node().get(kFloat32Steps) &&
          BindFloatUnary<V, ops::kGelu, ops::kGeluTanh, ops::kLogistic, ops::kSilu, ops::kTanh>(
              context));
}

template <typename V>
bool PrepareQuantize(PrepareContext& context) {
  const TensorView output = context.node().output(0);
  const OutputCodes codes = ops::ReadOutputCodes(context.node());
  return output.is_quantized() && VisitCodeType(output.type, [&]<typename Code>(Code) {
           return BindBlocks<V, float, Code>(
               context, QuantizeBlock<V, Code>{output.quantization.scale(), codes,
                                               context.node().get(ops::kTies)});
         });
}

template <typename V>
bool PrepareDequantize(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  return IsCodeType(input.type) && input.quantization.scales.size() == 1 &&
         VisitCodeType(input.type, [&]<typename Code>(Code) {
           return BindBlocks<V, Code, float>(
               context, DequantizeBlock<V, Code>{input.quantization.scale(), input.zero_point()});
         });
}

template <typename V>
bool PrepareRequantize(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const Multiplier multiplier = ops::Multipliers(node)[0];
  const OutputCodes codes = ops::ReadOutputCodes(node);
  if (!IsCodeType(input.type) || !IsCodeType(node.output(0).type) ||
      !VectorMultiplier<V>::Fits(multiplier, ElementBits(input.type)))
    return false;
  return VisitCodeType(input.type, [&]<typename In>(In) {
    return VisitCodeType(node.output(0).type, [&]<typename Out>(Out) {
      return CodeWriter<V, Out>::Fits(codes) &&
             BindBlocks<V, In, Out>(
                 context, RequantizeBlock<V, In, Out>{input.zero_point(), multiplier, codes});
    });
  });
}

}  // namespace octavo::simd
