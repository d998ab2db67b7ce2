#include "runtime/open/pack_table.h"

#include <algorithm>

namespace octavo {

bool PackTable::Create(const Model& model, BumpAllocator& allocator) {
  // The entries cannot come with the bytes, since measuring needs them too. A kernel makes a few
  // for each matrix of weights.
  size_t capacity = 0;
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    capacity += node.op().family->macs != nullptr ? 8 * node.input_count() : 1;
  }
  auto* entries = allocator.Allocate<Entry>(capacity);
  first_ = allocator.Allocate<const Entry*>(model.node_count());
  if (first_ == nullptr) return false;
  std::fill_n(first_, model.node_count(), nullptr);
  entries_ = entries;
  unused_ = {entries, capacity};
  allocator_ = &allocator;
  is_packing_ = true;
  return true;
}

const PackTable::Entry* PackTable::Find(int node, const PackKey& key) const {
  const Entry* entry = first_[node];
  while (entry != nullptr && (entry->key.kind != key.kind || entry->key.layout != key.layout ||
                              entry->key.part != key.part))
    entry = entry->next;
  return entry;
}

PackStore::Found PackTable::Get(int node, const PackKey& key, uint64_t bytes) {
  if (const Entry* entry = Find(node, key)) return {entry->memory, false};
  if (!is_packing_ || unused_.empty()) return {nullptr, false};
  Entry& entry = unused_.front();
  unused_ = unused_.subspan(1);
  entry = {key, allocator_->Allocate<std::byte>(bytes, kArenaAlignment), first_[node]};
  first_[node] = &entry;
  return {entry.memory, true};
}

}  // namespace octavo
