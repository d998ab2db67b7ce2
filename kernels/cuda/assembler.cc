#include "kernels/cuda/assembler.h"

#include <bit>

namespace octavo::cuda {

std::shared_ptr<void> Assembler::Allocate(size_t bytes, MemoryKind kind) {
  std::shared_ptr<void> memory;
  if (status_.ok() && bytes > 0) status_ = device_.Allocate(bytes, kind, memory);
  return memory;
}

Assembler::Shared Assembler::Share(Cache::Entry& entry, size_t bytes, MemoryKind kind) {
  std::shared_ptr<void> memory = entry.thing.lock();
  const bool is_new = !memory || entry.bytes < bytes;
  if (is_new) {
    // Rounding up spares an allocation for each length, when an open axis grows step by step.
    entry.bytes = memory ? std::bit_ceil(bytes) : bytes;
    entry.thing = memory = Allocate(entry.bytes, kind);
  }
  return {held_.emplace_back(memory).get(), is_new && memory};
}

void* Assembler::Reserve(size_t bytes) {
  return held_.emplace_back(Allocate(bytes, MemoryKind::kDevice)).get();
}

void* Assembler::Workspace(const char* purpose, size_t bytes, MemoryKind kind) {
  return Share(cache_[Cache::Key(purpose, slice_)].second, bytes, kind).memory;
}

void* Assembler::Scratch(size_t bytes, const char* purpose) {
  return traits_.packs_tensors ? Workspace(purpose, bytes) : Reserve(bytes);
}

// The bytes are their own key, which also keeps them until they have been copied.
void* Assembler::UploadBytes(std::span<const std::byte> bytes) {
  std::string text = "=";
  text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  auto& [key, entry] = cache_[std::move(text)];
  const auto [copy, is_new] = Share(entry, bytes.size(), MemoryKind::kDevice);
  if (is_new) Add(Transfer{copy, key.data() + 1, bytes.size()}, /*once=*/true);
  return copy;
}

Elements Assembler::operator[](const TensorView& tensor) {
  if (!tensor.present()) return {};
  if (!tensor.is_constant()) return {addresses_.at(tensor.id), tensor.type};
  const auto copy = [&](void* to) {
    Add(Transfer{to, tensor.data.data(), tensor.data.size()}, /*once=*/true);
  };
  return {Pack(Cache::Key("constant", tensor.id), tensor.data.size(), copy), tensor.type};
}

Elements Assembler::ForSetUp(const TensorView& tensor) {
  if (!tensor.present()) return {};
  std::shared_ptr<void>& copy = for_set_up_[tensor.id];
  if (!copy) {
    copy = Allocate(tensor.data.size(), MemoryKind::kDevice);
    Add(Transfer{copy.get(), tensor.data.data(), tensor.data.size()}, /*once=*/true);
  }
  return {copy.get(), tensor.type};
}

}  // namespace octavo::cuda
