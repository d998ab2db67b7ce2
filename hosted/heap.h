// The process's heap.

#pragma once

#include "runtime/loaded_api.h"

namespace octavo {

// Gives freed pages back to the system, where the C library would keep them. After work in many
// small blocks, the large ones that follow cannot reuse those pages, and would add to them.
void ReleaseFreeMemory();

// An OpenCalls::WithMemory.
Status WithHeapMemory(uint64_t bytes, OpenCalls::Use use, void* context);

}  // namespace octavo
