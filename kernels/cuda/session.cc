#include "kernels/cuda/session.h"

#include <algorithm>

namespace octavo::cuda {

Session::~Session() { Keep(0); }

// A run on a caller's stream may still be under way.
void Session::Keep(size_t count) {
  if (entries_.size() <= count) return;
  for (const auto& queue : resources_->queues) (void)queue->Wait();
  entries_.erase(std::next(entries_.begin(), static_cast<ptrdiff_t>(count)), entries_.end());
  resources_->cache.Prune();
}

Status Session::Build(const NodeRange& range, std::vector<int32_t> key) {
  const int end = range.first + range.count;
  std::vector<ModelNode> nodes;
  Work work;
  nodes.reserve(range.count);
  for (int i = range.first; i < end; ++i) {
    work.nodes.push_back(&nodes.emplace_back(range.model.node(i)));
    for (const TensorId id : nodes.back().output_ids()) {
      if (range.model.placement(id).last_use >= end) work.results.push_back(id);
    }
  }
  for (int i = range.first; i < end; i += work.units.back().nodes)
    work.units.push_back(FindUnit(PrepareContext(range.model, i, end, 1, BumpAllocator({}))));
  Entry entry{std::move(key)};
  OCTAVO_TRY(entry.pipeline.Build(*resources_, work));
  entries_.push_front(std::move(entry));
  size_t kept = 1;
  size_t commands = 0;
  for (auto older = std::next(entries_.begin()); older != entries_.end(); ++older)
    kept += (commands += older->pipeline.commands()) <= kMostCommands ? 1 : 0;
  Keep(std::min(kept, kMostPipelines));
  return {};
}

Status Session::Run(OpenDevice open, const NodeRange& range, const RunRequest& request) {
  const std::lock_guard lock(mutex_);
  if (!resources_) {
    Device* device = nullptr;
    OCTAVO_TRY(open(device));
    resources_.emplace(Resources{*device, device->traits()});
  }
  std::vector<int32_t> key(range.signature.begin(), range.signature.end());
  if (const auto found = std::ranges::find(entries_, key, &Entry::key); found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    Status status = Build(range, key);
    if (status.code() == StatusCode::kOutOfMemory && !entries_.empty()) {
      Keep(0);  // Those of other extents may hold smaller arenas.
      status = Build(range, key);
    }
    OCTAVO_TRY(status);
  }
  return entries_.front().pipeline.Run(*resources_, request);
}

}  // namespace octavo::cuda
