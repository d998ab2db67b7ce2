// The process's heap.

#pragma once

#include "runtime/loaded_api.h"

namespace octavo {

// Gives freed pages back to the system, where the C library would keep them. After work in many
// small blocks, the large ones that follow cannot reuse those pages, and would add to them.
void ReleaseFreeMemory();

// For memory of which only scattered parts will be touched.
void AvoidHugePages(Span<std::byte> memory);

// The process's resident size, and the most that it has been. Both are 0 but on Linux.
int64_t ResidentBytes();
int64_t PeakResidentBytes();

// An OpenCalls::WithMemory.
Status WithHeapMemory(uint64_t bytes, OpenCalls::Use use, void* context);

}  // namespace octavo
