// Yardsticks: how many 8-bit operations one core's vector units can do in a second, and how fast
// some cores can read memory.
//
//   octavo-peak                       prints an instruction and its GOP/s, or nothing on a
//                                     processor that it does not know
//   octavo-peak --read BYTES THREADS  prints "read" and GB/s, for a buffer read again and again

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "hosted/features.h"
#include "hosted/thread_pool.h"
#include "runtime/backend.h"

namespace {

template <typename Run>
double LeastNanoseconds(int times, const Run& run) {
  using Clock = std::chrono::steady_clock;
  auto best = std::chrono::duration<double, std::nano>::max();
  for (int i = 0; i < times; ++i) {
    const auto start = Clock::now();
    run();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

constexpr size_t kLine = 64;
constexpr size_t kFarthestPrefetch = 8192;

// One load brings a whole line to the core. The parts are read side by side.
template <size_t kParts>
void ReadLines(const char* start, size_t lines, size_t ahead) {
  const size_t part = lines / kParts * kLine;
  for (const char* line = start; line != start + part; line += kLine) {
    for (size_t i = 0; i < kParts; ++i) {
      if (ahead != 0) __builtin_prefetch(line + i * part + ahead);
      (void)*static_cast<const volatile char*>(line + i * part);
    }
  }
}

// The best of several ways to read, on huge pages if the system has them.
int ReportBandwidth(long long bytes, long long threads) {
  constexpr size_t kMostParts = 8;
  if (threads < 1 || threads > 1024 || bytes < threads << 16) {
    std::fputs("octavo-peak: --read takes 1 to 1024 threads, and 65536 bytes for each\n", stderr);
    return 2;
  }
  const size_t lines = bytes / threads / kLine / kMostParts * kMostParts;  // For each thread.
  const size_t size = bytes + kFarthestPrefetch;
  void* buffer = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED) {
    std::perror("octavo-peak: cannot map the buffer");
    return 2;
  }
#ifdef MADV_HUGEPAGE
  ::madvise(buffer, size, MADV_HUGEPAGE);
#endif
  std::memset(buffer, 1, size);
  octavo::ThreadPool pool(static_cast<int>(threads));
  const octavo::Frame frame{.executor = &pool};
  double best = 0;
  for (const auto read : {ReadLines<1>, ReadLines<2>, ReadLines<4>, ReadLines<kMostParts>}) {
    for (const size_t ahead : {size_t{0}, size_t{1024}, size_t{4096}, kFarthestPrefetch}) {
      const double time = LeastNanoseconds(12, [&] {
        frame.ParallelFor(static_cast<int>(threads), [&](int thread) {
          read(static_cast<const char*>(buffer) + thread * lines * kLine, lines, ahead);
        });
      });
      best = std::max(best, static_cast<double>(threads * lines * kLine) / time);
    }
  }
  std::printf("read %f\n", best);
  return 0;
}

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
  std::printf("%s %f\n", instruction, 2.0 * products * 12 * kTurns / LeastNanoseconds(500, run));
}

#endif

}  // namespace

int main(int argc, char** argv) {
  if (argc == 4 && std::string_view(argv[1]) == "--read")
    return ReportBandwidth(std::strtoll(argv[2], nullptr, 10), std::strtoll(argv[3], nullptr, 10));
  if (argc != 1) {
    std::fputs("usage: octavo-peak [--read BYTES THREADS]\n", stderr);
    return 2;
  }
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
