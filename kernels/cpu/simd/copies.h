// Runs a CopyPlan. Pieces are often a few bytes, so the loop is chosen by their size.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V>
struct CopiesCall {
  CopyPlan plan;

  // For pieces of at least kSize bytes. The last part of each overlaps the one before.
  template <int kSize>
  static void Pieces(const Copy& copy, const std::byte* from, std::byte* to) {
    const Copy::Loop loop = copy.loops[0];
    const ptrdiff_t last = copy.bytes - kSize;
    for (ptrdiff_t i = 0; last == 0 && i < loop.count; ++i)
      std::memcpy(to + i * loop.to_step, from + i * loop.from_step, kSize);
    for (ptrdiff_t i = 0; last != 0 && i < loop.count; ++i) {
      const std::byte* source = from + i * loop.from_step;
      std::byte* target = to + i * loop.to_step;
      Move<kSize>(source, target);
      for (ptrdiff_t at = kSize; kSize == V::kBytes && at < last; at += kSize)
        Move<kSize>(source + at, target + at);
      Move<kSize>(source + last, target + last);
    }
  }

  template <int kSize>
  static OCTAVO_INLINE void Move(const std::byte* from, std::byte* to) {
    if constexpr (kSize == V::kBytes) {
      Store<V>(to, V::Opaque(Load<V>(from)));  // Or the loop around it would become a call.
    } else {
      std::memcpy(to, from, kSize);
    }
  }

  template <int kSize = V::kBytes>
  static auto PiecesFor(int32_t bytes) {
    if constexpr (kSize > 1) {
      if (bytes < kSize) return PiecesFor<kSize / 2>(bytes);
    }
    return &Pieces<kSize>;
  }

  using Function = void (*)(const Copy&, const std::byte*, std::byte*);
  static void Loops(const Copy& copy, Function pieces, int level, const std::byte* from,
                    std::byte* to) {
    if (level <= 0) return pieces(copy, from, to);
    const Copy::Loop loop = copy.loops[level];
    for (ptrdiff_t i = 0; i < loop.count; ++i)
      Loops(copy, pieces, level - 1, from + i * loop.from_step, to + i * loop.to_step);
  }

  void Run(const Frame& frame) const {
    auto* output = frame.Write<std::byte>(plan.output);
    const auto pattern = (typename V::I32)(typename V::U32{} + plan.pattern);
    for (size_t at = 0, end = plan.filled_bytes; at < end; at += V::kBytes)
      StoreUpTo<V>(output + at, pattern, static_cast<int>(std::min<size_t>(end - at, V::kBytes)));
    for (const Copy& copy : std::span(plan.copies, plan.count)) {
      Loops(copy, PiecesFor(copy.bytes), copy.depth - 1,
            frame.Read<std::byte>(copy.input) + copy.from, output + copy.to);
    }
  }
};

template <typename V>
bool PrepareCopies(PrepareContext& context) {
  const std::optional<CopyPlan> plan = PlanCopies(context);
  return plan && context.Bind(CopiesCall<V>{*plan});
}

}  // namespace octavo::simd
