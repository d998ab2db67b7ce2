#include "kernels/cpu/features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace octavo {

#ifdef __x86_64__

const char* WhyNoAvx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
             ? nullptr
             : "the processor lacks AVX2 or FMA";
}

const char* WhyNoAvxVnni() {
  constexpr unsigned kAvxVnni = 1U << 4;
  unsigned registers[4] = {};
  if (WhyNoAvx2() == nullptr)
    __get_cpuid_count(7, 1, &registers[0], &registers[1], &registers[2], &registers[3]);
  return (registers[0] & kAvxVnni) != 0 ? nullptr : "the processor lacks AVX-VNNI";
}

const char* WhyNoAvx512() {
  const bool present = WhyNoAvx2() == nullptr && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                       __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("bmi2");
  return present ? nullptr : "the processor lacks AVX-512 with VNNI";
}

const char* WhyNoAmx() {
  constexpr unsigned kTileAndInt8 = 3U << 24;
  unsigned registers[4] = {};
  if (WhyNoAvx512() == nullptr)
    __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
  if ((registers[3] & kTileAndInt8) != kTileAndInt8) return "the processor lacks AMX";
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
