#include "hosted/heap.h"

#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "hosted/aligned_buffer.h"

namespace octavo {

void ReleaseFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

Status WithHeapMemory(uint64_t bytes, OpenCalls::Use use, void* context) try {
  AlignedBuffer memory(bytes);
  return use(context, memory.span());
} catch (const std::bad_alloc&) {
  return OutOfMemory("measuring the model takes {} bytes", bytes);
}

}  // namespace octavo
