#include "kernels/cpu/backends.h"

#include <array>
#include <vector>

#include "kernels/cpu/features.h"
#include "kernels/cpu/portable/eigen_backend.h"
#include "kernels/cpu/portable/gemmlowp_backend.h"
#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/small/small.h"
#include "kernels/cpu/targets/targets.h"
#include "kernels/cuda/backend.h"

namespace octavo {
namespace {

std::span<const BackendChoice> CpuChoices() {
  static constexpr std::array kReference = {&reference::kBackend};
  static constexpr std::array kSmall = {&small::kBackend, &reference::kBackend};
  static constexpr std::array kGemmlowp = {&portable::kGemmlowp, &portable::kEigen,
                                           &reference::kBackend};
#ifdef __x86_64__
  static constexpr std::array kAvx2 = {&targets::kAvx2, &portable::kEigen, &reference::kBackend};
  static constexpr std::array kAvxVnni = {&targets::kAvxVnni, &targets::kAvx2, &portable::kEigen,
                                          &reference::kBackend};
  static constexpr std::array kAvx512 = {&targets::kAvx512, &portable::kEigen,
                                         &reference::kBackend};
  static constexpr std::array kAmx = {&targets::kAmx, &targets::kAvx512, &portable::kEigen,
                                      &reference::kBackend};
#else
  constexpr std::span<const Backend* const> kAvx2, kAvxVnni, kAvx512, kAmx;
#endif
#ifdef __aarch64__
  static const std::array kNeon = {HasNeonDotProduct() ? &targets::kNeonDot : &targets::kNeon,
                                   &portable::kEigen, &reference::kBackend};
#else
  constexpr std::span<const Backend* const> kNeon;
#endif
  static const std::array kChoices = {BackendChoice{"reference", nullptr, kReference},
                                      BackendChoice{"small", nullptr, kSmall},
                                      BackendChoice{"gemmlowp", nullptr, kGemmlowp},
                                      BackendChoice{"avx2", WhyNoAvx2(), kAvx2},
                                      BackendChoice{"avxvnni", WhyNoAvxVnni(), kAvxVnni},
                                      BackendChoice{"avx512", WhyNoAvx512(), kAvx512},
                                      BackendChoice{"amx", WhyNoAmx(), kAmx},
                                      BackendChoice{"neon", WhyNoNeon(), kNeon}};
  return kChoices;
}

// It is apart from the others because finding out whether it is available starts the driver.
const BackendChoice& CudaChoice() {
  static const cuda::Choice kGpu = cuda::Probe();
  static const std::vector kChain = [] {
    const auto fastest = FindBackend("auto")->chain;
    std::vector chain(fastest.begin(), fastest.end());
    if (kGpu.backend != nullptr) chain.insert(chain.begin(), kGpu.backend);
    return chain;
  }();
  static const BackendChoice kChoice{"cuda", kGpu.unavailable, kChain};
  return kChoice;
}

}  // namespace

std::span<const BackendChoice> BackendChoices() {
  static const std::vector kChoices = [] {
    std::vector choices(CpuChoices().begin(), CpuChoices().end());
    choices.push_back(CudaChoice());
    return choices;
  }();
  return kChoices;
}

const BackendChoice* FindBackend(std::string_view name) {
  if (name == "cuda") return &CudaChoice();
  const BackendChoice* found = nullptr;
  for (const BackendChoice& choice : CpuChoices()) {
    if (name == "auto" ? choice.unavailable == nullptr : name == choice.name) found = &choice;
  }
  return found;
}

}  // namespace octavo
