#include "hosted/backends.h"

#include <array>
#include <charconv>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <string>

#include "hosted/features.h"
#include "hosted/self_test.h"
#include "kernels/cpu/portable/eigen_backend.h"
#include "kernels/cpu/portable/gemmlowp_backend.h"
#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/small/small.h"
#include "kernels/cpu/targets/targets.h"
#include "kernels/cuda/backend.h"

namespace octavo {
namespace {

using Chain = std::span<const Backend* const>;

// A CPU back end, which is tried when it is first asked for.
class Candidate {
 public:
  // kEmulated ones have run only in emulation, so they must pass the self-test on each processor.
  enum class Tested : uint8_t { kOnHardware, kEmulated };

  Candidate(const char* name, Chain chain, const char* (*why_not)() = nullptr,
            Tested tested = Tested::kOnHardware)
      : choice_{name, nullptr, chain}, why_not_(why_not), tested_(tested) {}

  const char* name() const { return choice_.name; }

  const BackendChoice& Try() {
    std::call_once(tried_, [this] {
      if (why_not_ != nullptr) choice_.unavailable = why_not_();
      if (choice_.unavailable == nullptr && tested_ == Tested::kEmulated &&
          !PassesSelfTest(choice_.chain)) {
        choice_.unavailable = "it gives wrong results in its self-test on this processor";
      }
    });
    return choice_;
  }

 private:
  BackendChoice choice_;
  const char* (*why_not_)();
  Tested tested_;
  std::once_flag tried_;
};

std::span<Candidate> Candidates() {
  static constexpr std::array kReference = {&reference::kBackend};
  static constexpr std::array kSmall = {&small::kBackend, &reference::kBackend};
  static constexpr std::array kGemmlowp = {&portable::kGemmlowp, &portable::kEigen,
                                           &reference::kBackend};
#ifdef __x86_64__
  static constexpr std::array kAvx2 = {&targets::kAvx2, &portable::kEigen, &reference::kBackend};
  static constexpr std::array kAvxVnni = {&targets::kAvxVnni, &targets::kAvx2, &portable::kEigen,
                                          &reference::kBackend};
  static constexpr std::array kAvx512Bw = {&targets::kAvx512Bw, &targets::kAvx2, &portable::kEigen,
                                           &reference::kBackend};
  static constexpr std::array kAvx512 = {&targets::kAvx512, &portable::kEigen,
                                         &reference::kBackend};
  static constexpr std::array kAmx = {&targets::kAmx, &targets::kAvx512, &portable::kEigen,
                                      &reference::kBackend};
#else
  constexpr Chain kAvx2, kAvxVnni, kAvx512Bw, kAvx512, kAmx;
#endif
#ifdef __aarch64__
  static const std::array kNeon = {HasNeonDotProduct() ? &targets::kNeonDot : &targets::kNeon,
                                   &portable::kEigen, &reference::kBackend};
#else
  constexpr Chain kNeon;
#endif
  static Candidate candidates[] = {{"reference", kReference},
                                   {"small", kSmall},
                                   {"gemmlowp", kGemmlowp},
                                   {"avx2", kAvx2, WhyNoAvx2},
                                   {"avx512bw", kAvx512Bw, WhyNoAvx512Bw},
                                   {"avxvnni", kAvxVnni, WhyNoAvxVnni},
                                   {"avx512", kAvx512, WhyNoAvx512},
                                   {"amx", kAmx, WhyNoAmx, Candidate::Tested::kEmulated},
                                   {"neon", kNeon, WhyNoNeon, Candidate::Tested::kEmulated}};
  return candidates;
}

// It has a self-test of its own, and leaves what it declines to the fastest CPU back end.
const BackendChoice& CudaChoice(int ordinal) {
  struct Entry {
    std::string name;
    std::vector<const Backend*> chain;
    BackendChoice choice;
  };
  static std::map<int, Entry> entries;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  auto& [name, chain, choice] = entries[ordinal];
  if (!name.empty()) return choice;
  const cuda::Choice gpu = cuda::Probe(ordinal);
  const Chain fastest = FindBackend("auto")->chain;
  chain.assign(fastest.begin(), fastest.end());
  if (gpu.backend != nullptr) chain.insert(chain.begin(), gpu.backend);
  name = ordinal == 0 ? "cuda" : "cuda:" + std::to_string(ordinal);
  return choice = {name.c_str(), gpu.unavailable, chain};
}

// Of "cuda" or "cuda:N".
std::optional<uint8_t> GpuOrdinal(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) return {};
  uint8_t ordinal = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + name.find(':') + 1, end, ordinal);
  return error == std::errc() && stop == end ? std::optional(ordinal) : std::nullopt;
}

}  // namespace

std::vector<const char*> BackendNames() {
  std::vector<const char*> names;
  for (const Candidate& candidate : Candidates()) names.push_back(candidate.name());
  names.push_back("cuda");
  return names;
}

std::span<const BackendChoice> BackendChoices() {
  static const std::vector kChoices = [] {
    std::vector<BackendChoice> choices;
    for (const char* name : BackendNames()) choices.push_back(*FindBackend(name));
    return choices;
  }();
  return kChoices;
}

const BackendChoice* FindBackend(std::string_view name) {
  if (const auto ordinal = GpuOrdinal(name)) return &CudaChoice(*ordinal);
  for (Candidate& candidate : std::views::reverse(Candidates())) {
    if (name == "auto" ? candidate.Try().unavailable == nullptr : name == candidate.name())
      return &candidate.Try();
  }
  return nullptr;
}

}  // namespace octavo
