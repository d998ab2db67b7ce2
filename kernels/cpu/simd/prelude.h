// Everything that the files of this folder use from outside it.
//
// They are templates over a target: a struct of the few instructions that differ. A target's source
// file includes this first, and only then turns on its instruction set and includes them. So shared
// inline functions and templates are always compiled for the baseline, and the linker cannot hand a
// wide copy of one to an older processor.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kernels/cpu/reference/attention.h"
#include "kernels/cpu/reference/cached_attention.h"
#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/tuned/copy_plan.h"
#include "kernels/cpu/tuned/drivers.h"
#include "kernels/cpu/tuned/gate_product.h"
#include "kernels/cpu/tuned/row_groups.h"
#include "kernels/cpu/tuned/split_words.h"
#include "runtime/groups/table_run.h"
#include "runtime/ops/all.h"
#include "runtime/ops/broadcast.h"
#include "runtime/strict_math.h"

#define OCTAVO_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define OCTAVO_BEGIN_TARGET(features) \
  OCTAVO_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define OCTAVO_END_TARGET OCTAVO_PRAGMA(clang attribute pop)
#else
#define OCTAVO_BEGIN_TARGET(features) \
  OCTAVO_PRAGMA(GCC push_options) OCTAVO_PRAGMA(GCC target(features))
#define OCTAVO_END_TARGET OCTAVO_PRAGMA(GCC pop_options)
#endif

// Tiles live in registers only if their loops unroll and their helpers inline.
#define OCTAVO_UNROLL OCTAVO_PRAGMA(GCC unroll 32)
#define OCTAVO_INLINE inline __attribute__((always_inline))

namespace octavo::simd {

// This folder is the other half of that one.
using namespace tuned;  // NOLINT(google-build-using-namespace)

template <typename T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));  // GCC drops the attribute from an alias.
};
template <typename T, int kBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

// The base of a target. Bits move between these types by a C-style cast.
template <int kVectorBytes>
struct Vectors {
  static constexpr int kBytes = kVectorBytes;
  static constexpr int kLanes = kBytes / 4;
  using I8 = Vector<int8_t, kBytes>;
  using U8 = Vector<uint8_t, kBytes>;
  using I16 = Vector<int16_t, kBytes>;
  using U16 = Vector<uint16_t, kBytes>;
  using I32 = Vector<int32_t, kBytes>;
  using U32 = Vector<uint32_t, kBytes>;
  using U64 = Vector<uint64_t, kBytes>;
  using F32 = Vector<float, kBytes>;
};

}  // namespace octavo::simd
