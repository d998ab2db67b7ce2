// Decides how the calls of a plan share the arena.
//
// A stage is one node, or a chain of them in patches. While it runs it has a region, which starts
// with its output. If its input dies there, the stage may first move it into the region, so far on
// that results never overtake what is still to be read:
//
//   | output ............ |
//   |- lead -| input .......... | buffers of the patches |

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "formats/plan/calls.h"
#include "runtime/planner.h"

namespace octavo::plan {

struct Stage {
  int first = 0;  // Its nodes.
  int last = 0;
  int32_t patch_rows = 0;       // 0 for a lone node.
  std::optional<int64_t> lead;  // If the input is moved into the region.
  int64_t buffers = 0;          // Where they start.
  int64_t region_bytes = 0;     // 0 if it is only the output.
  int64_t need = 0;             // Of the arena while it runs, if nothing is lost between blocks.
};

struct ArenaLayout {
  std::vector<Stage> stages;
  std::vector<uint32_t> offsets;  // By TensorId.
  int64_t bytes = 0;
};

// Of every offset and lead.
inline constexpr int64_t kBlockBytes = kModelAlignment;
inline int64_t Aligned(int64_t bytes) { return static_cast<int64_t>(AlignUp(bytes, kBlockBytes)); }

// The smallest arena without patches, with no more moves than it takes. Only if that is larger than
// `limit` are there patches, as few as will do. If none will, it is the smallest that was found.
ArenaLayout LayOutArena(const Model& model, std::span<const NodeCall> calls,
                        std::optional<int64_t> limit);

}  // namespace octavo::plan
