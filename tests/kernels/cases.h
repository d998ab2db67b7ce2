// Seeded models, mostly of one node, for comparing a back end with the reference. They take in
// sizes either side of every tile, extreme zero points, weights and inputs at their limits, and
// scales that make ties.

#pragma once

#include <string>
#include <vector>

#include "graph/compile/runner.h"
#include "hosted/backends.h"

namespace octavo::testing {

enum class KernelFamily : uint8_t {
  kConv,
  kDepthwise,
  kFullyConnected,
  kTransposeConv,
  kMatMul,
  kRawSums,
  kElementwise,
  kImage,
  kRows,
  kCopies,
  // These 8-bit layers may have kernels of their own.
  kThreeByThree,
  kOneRow,
  kCachedAttention,
  // See transformer_cases.h.
  kAttention,
  kRowGroup,
  kWide,
  kInPlace,
};
inline constexpr KernelFamily kKernelFamilies[] = {
    KernelFamily::kConv,           KernelFamily::kDepthwise,
    KernelFamily::kFullyConnected, KernelFamily::kTransposeConv,
    KernelFamily::kMatMul,         KernelFamily::kRawSums,
    KernelFamily::kElementwise,    KernelFamily::kImage,
    KernelFamily::kRows,           KernelFamily::kCopies,
    KernelFamily::kThreeByThree,   KernelFamily::kOneRow,
    KernelFamily::kAttention,      KernelFamily::kRowGroup,
    KernelFamily::kWide,           KernelFamily::kCachedAttention,
    KernelFamily::kInPlace};

// Whether it has the kernels of kernels/cpu/simd.
inline bool IsTuned(const BackendChoice& backend) {
  const std::string_view name = backend.name;
  return name.starts_with("avx") || name == "amx" || name == "neon";
}

struct KernelCase {
  std::string description;
  OwnedModel model;
  std::vector<Bytes> inputs;
  bool exact = false;  // In floats too.
};

KernelCase MakeKernelCase(KernelFamily family, uint32_t seed);

// Empty if the outputs are the reference's: exactly for integers, and for floats to within the
// rounding of a sum in another order. Otherwise it says where they differ.
std::string CompareWithReference(const KernelCase& test, const std::vector<Bytes>& outputs);

}  // namespace octavo::testing
