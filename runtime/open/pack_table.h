// What the kernels have packed for a model with open shapes, by node and key.

#pragma once

#include "runtime/backend.h"

namespace octavo {

// Its tables are in the caller's memory, and copies share them. Once sealed it only reads those.
class PackTable final : public PackStore {
 public:
  // False if the allocator ran out. Packed bytes come from it too, until Seal.
  bool Create(const Model& model, BumpAllocator& allocator);
  void Seal() { is_packing_ = false; }

  // Calls visit(memory) for all that has been packed of one kind. It does not read the model.
  template <typename Visit>
  void ForEach(const void* kind, const Visit& visit) const {
    for (const Entry* entry = entries_; entry != unused_.data(); ++entry) {
      if (entry->key.kind == kind && entry->memory != nullptr) visit(entry->memory);
    }
  }

  bool CanGet(int node, const PackKey& key) const override {
    return (is_packing_ && !unused_.empty()) || Find(node, key) != nullptr;
  }
  Found Get(int node, const PackKey& key, uint64_t bytes) override;

 private:
  struct Entry {
    PackKey key;
    std::byte* memory;
    const Entry* next;
  };

  const Entry* Find(int node, const PackKey& key) const;

  const Entry** first_ = nullptr;  // By node.
  const Entry* entries_ = nullptr;
  Span<Entry> unused_;
  BumpAllocator* allocator_ = nullptr;
};

}  // namespace octavo
