// The process's heap.

#pragma once

namespace octavo {

// Gives freed pages back to the system, where the C library would keep them. After work in many
// small blocks, the large ones that follow cannot reuse those pages, and would add to them.
void ReleaseFreeMemory();

}  // namespace octavo
