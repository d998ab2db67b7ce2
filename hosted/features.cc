#include "hosted/features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#ifdef __MINGW32__
#include "hosted/fused_multiply_add.h"

// It is in a file that every program links, so the linker never looks for the C library's.
extern "C" float fmaf(float a, float b, float c) { return octavo::FusedMultiplyAdd(a, b, c); }
#endif

namespace octavo {

#ifdef __x86_64__

namespace {

struct Registers {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// Zeros for a leaf that the processor lacks.
Registers Cpuid(unsigned leaf, unsigned subleaf) {
  Registers found;
  __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

TilePalette ReadTilePalette() {
  constexpr unsigned kTileLeaf = 0x1D;
  constexpr unsigned kProductLeaf = 0x1E;
  if (Cpuid(kTileLeaf, 0).eax < 1) return {};
  const Registers palette = Cpuid(kTileLeaf, 1);
  const Registers product = Cpuid(kProductLeaf, 0);
  return {.tiles = palette.ebx >> 16,
          .rows = palette.ecx & 0xFFFF,
          .row_bytes = palette.ebx & 0xFFFF,
          .product_rows = product.ebx & 0xFF,
          .product_row_bytes = product.ebx >> 8 & 0xFFFF};
}

}  // namespace

const char* WhyNoAvx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
             ? nullptr
             : "the processor lacks AVX2 or FMA";
}

const char* WhyNoAvxVnni() {
  constexpr unsigned kAvxVnni = 1U << 4;
  const bool present = WhyNoAvx2() == nullptr && (Cpuid(7, 1).eax & kAvxVnni) != 0;
  return present ? nullptr : "the processor lacks AVX-VNNI";
}

const char* WhyNoAvx512Bw() {
  const bool present = WhyNoAvx2() == nullptr && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                       __builtin_cpu_supports("bmi2");
  return present ? nullptr : "the processor lacks AVX-512";
}

const char* WhyNoAvx512() {
  const bool present = WhyNoAvx512Bw() == nullptr && __builtin_cpu_supports("avx512vnni");
  return present ? nullptr : "the processor lacks AVX-512 with VNNI";
}

const char* WhyNoAmx() {
  constexpr unsigned kTileAndInt8 = 3U << 24;
  if (WhyNoAvx512() != nullptr || (Cpuid(7, 0).edx & kTileAndInt8) != kTileAndInt8)
    return "the processor lacks AMX";
  if (!ReadTilePalette().Suffices()) return "the processor's AMX tiles are too few or too small";
#ifdef __linux__
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  if (::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return nullptr;
#endif
  return "the operating system does not grant the use of AMX";
}

#else

const char* WhyNoAvx2() { return "it needs an x86-64 processor"; }
const char* WhyNoAvxVnni() { return WhyNoAvx2(); }
const char* WhyNoAvx512Bw() { return WhyNoAvx2(); }
const char* WhyNoAvx512() { return WhyNoAvx2(); }
const char* WhyNoAmx() { return WhyNoAvx2(); }

#endif

#ifdef __aarch64__
const char* WhyNoNeon() { return nullptr; }
#else
const char* WhyNoNeon() { return "it needs a 64-bit Arm processor"; }
#endif

bool HasNeonDotProduct() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace octavo
