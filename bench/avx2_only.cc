// A library to preload, which hides every x86 vector extension after AVX2 from a process. All
// contenders then choose their AVX2 kernels, though some have no switch for that.
//
// Linux can make the instruction CPUID fault, and the signal's handler answers in its place.

#if defined(__x86_64__) && defined(__linux__)

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool AllowCpuid(bool allow) {
  return ::syscall(SYS_arch_prctl, ARCH_SET_CPUID, allow ? 1 : 0) == 0;
}

void AnswerCpuid(int signal, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const void* instruction = nullptr;
  std::memcpy(static_cast<void*>(&instruction), &registers[REG_RIP], sizeof(instruction));
  if (info->si_code != SI_KERNEL || std::memcmp(instruction, "\x0F\xA2", 2) != 0) {
    std::signal(signal, SIG_DFL);  // A real fault, which now happens again.
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  AllowCpuid(true);
  __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  AllowCpuid(false);
  // Leaf 7 lists AVX2 in EBX, and otherwise only later extensions that kernels ask about.
  if (leaf == 7) {
    eax = ecx = edx = 0;
    ebx &=
        ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void HideExtensions() {
  struct sigaction action = {};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  if (::sigaction(SIGSEGV, &action, nullptr) == 0 && AllowCpuid(false)) return;
  std::fputs("this processor or kernel cannot make CPUID fault\n", stderr);
  std::_Exit(2);
}

}  // namespace

#endif
