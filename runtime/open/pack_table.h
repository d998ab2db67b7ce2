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
  void SetExtents(Span<const int32_t> extents) { extents_ = extents; }

  // Null if nothing was packed under that key.
  std::byte* Packed(int node, const PackKey& key) const {
    const Entry* entry = first_ != nullptr ? Find(node, key) : nullptr;
    return entry != nullptr ? entry->memory : nullptr;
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
  Span<Entry> unused_;
  BumpAllocator* allocator_ = nullptr;
};

}  // namespace octavo
