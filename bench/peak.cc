// Measures how many 8-bit operations one core's vector units can do in a second, as a yardstick.

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "hosted/features.h"

namespace {

#ifdef __x86_64__

constexpr int kTurns = 100'000;

// Twelve independent sums hide the instruction's latency.
#define OCTAVO_TWELVE_TIMES(instruction) \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n\t" instruction "\n\t.endr"
#define OCTAVO_REGISTERS \
  "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11"

void Vnni() {
  for (int i = 0; i < kTurns; ++i)
    asm volatile(OCTAVO_TWELVE_TIMES("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n") : : : OCTAVO_REGISTERS);
}

void NarrowVnni() {
  for (int i = 0; i < kTurns; ++i) {
    asm volatile(OCTAVO_TWELVE_TIMES("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n")
                 :
                 :
                 : OCTAVO_REGISTERS);
  }
}

void WidePairs() {
  for (int i = 0; i < kTurns; ++i)
    asm volatile(OCTAVO_TWELVE_TIMES("vpmaddwd %%zmm14, %%zmm15, %%zmm\\n") : : : OCTAVO_REGISTERS);
}

void Avx2() {
  for (int i = 0; i < kTurns; ++i)
    asm volatile(OCTAVO_TWELVE_TIMES("vpmaddwd %%ymm14, %%ymm15, %%ymm\\n") : : : OCTAVO_REGISTERS);
}

void Report(const char* instruction, void (*run)(), int products) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::nano> best = std::chrono::seconds(1);
  for (int i = 0; i < 500; ++i) {
    const auto start = Clock::now();
    run();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  std::printf("%s %f\n", instruction, 2.0 * products * 12 * kTurns / best.count());
}

#endif

}  // namespace

// Prints an instruction and its GOP/s, or nothing on a processor that it does not know.
int main() {
#ifdef __x86_64__
  if (octavo::WhyNoAvx512() == nullptr) {
    Report("vpdpbusd", Vnni, 64);
  } else if (octavo::WhyNoAvxVnni() == nullptr) {
    Report("vpdpbusd", NarrowVnni, 32);
  } else if (octavo::WhyNoAvx512Bw() == nullptr) {
    Report("vpmaddwd", WidePairs, 32);
  } else if (octavo::WhyNoAvx2() == nullptr) {
    Report("vpmaddwd", Avx2, 16);
  }
#endif
}
