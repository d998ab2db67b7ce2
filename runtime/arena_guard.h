// Under AddressSanitizer, lets a step touch only its own operands and the scratch memory. The arena
// is one allocation, so a kernel that overran a tensor would otherwise go unseen.

#pragma once

#include "runtime/prepared_model.h"

#if defined(__SANITIZE_ADDRESS__)
#define OCTAVO_POISONS_ARENA
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define OCTAVO_POISONS_ARENA
#endif
#endif

#ifdef OCTAVO_POISONS_ARENA
#include <sanitizer/asan_interface.h>
#endif

namespace octavo {

// It lasts for one step, since between steps the memory is the caller's.
class ArenaGuard {
#ifdef OCTAVO_POISONS_ARENA
 public:
  ArenaGuard(const PreparedModel& prepared, const Step& step, const Frame& frame)
      : arena_(frame.arena, frame.scratch) {
    ASAN_POISON_MEMORY_REGION(arena_.data(), arena_.size());
    const Model& model = prepared.model();
    const int32_t end = step.first_node + step.node_count;
    for (int32_t index = step.first_node; index < end; ++index) {
      const ModelNode node = model.node(index);
      for (const auto ids : {node.input_ids(), node.output_ids()}) {
        for (const TensorId id : ids) {
          if (id == kNoTensor || model.tensor(id).is_constant()) continue;
          // What passes between fused nodes has no memory.
          const Placement life = model.placement(id);
          if (life.first_use >= step.first_node && life.first_use < life.last_use &&
              life.last_use < end)
            continue;
          ASAN_UNPOISON_MEMORY_REGION(frame.arena + frame.offsets[Index(id)],
                                      model.tensor(id).bytes());
        }
      }
    }
  }
  ~ArenaGuard() { ASAN_UNPOISON_MEMORY_REGION(arena_.data(), arena_.size()); }
  // For a step that reads other nodes' conditions, or changes its own extents.
  static void Lift(const Frame& frame) {
    ASAN_UNPOISON_MEMORY_REGION(frame.arena, frame.scratch - frame.arena);
  }
  ArenaGuard(const ArenaGuard&) = delete;
  ArenaGuard& operator=(const ArenaGuard&) = delete;

 private:
  Span<std::byte> arena_;
#else
 public:
  ArenaGuard(const PreparedModel& /*prepared*/, const Step& /*step*/, const Frame& /*frame*/) {}
  static void Lift(const Frame& /*frame*/) {}
#endif
};

}  // namespace octavo
