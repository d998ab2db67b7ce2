#include "hosted/heap.h"

#include <cstdlib>
#include <fstream>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "hosted/aligned_buffer.h"

namespace octavo {
namespace {

// A line of the kernel's account of this process, or 0 where there is none.
int64_t StatusBytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return 1024 * std::stoll(line.substr(key.size()));
  }
  return 0;
}

}  // namespace

void ReleaseFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void AvoidHugePages([[maybe_unused]] Span<std::byte> memory) {
#ifdef MADV_NOHUGEPAGE
  ::madvise(memory.data(), memory.size(), MADV_NOHUGEPAGE);
#endif
}

int64_t ResidentBytes() { return StatusBytes("VmRSS:"); }
int64_t PeakResidentBytes() { return StatusBytes("VmHWM:"); }

Status WithHeapMemory(uint64_t bytes, OpenCalls::Use use, void* context) try {
  AlignedBuffer memory(bytes);
  return use(context, memory.span());
} catch (const std::bad_alloc&) {
  return OutOfMemory("measuring the model takes {} bytes", bytes);
}

}  // namespace octavo
