// An .octavo file that is mapped while its weights are packed, and then cut loose from the disk.
//
// Its bytes keep their addresses throughout. Truncating a file takes away even the pages that a
// private mapping has copied, so Detach puts anonymous memory in their place.

#pragma once

#include <map>
#include <span>

#include "runtime/prepared_model.h"

namespace octavo {

class MappedFile final : public StepObserver {
 public:
  MappedFile() = default;
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // Call it once. The message of a failure does not name the file.
  Status Open(const char* path);
  std::span<const std::byte> bytes() const { return bytes_; }

  // As PrepareOptions::observer, it lets go of each weight as soon as that is packed.
  void Bound(const ModelNode& first, const BoundCall& call) override;

  // Afterwards no change to the file has any effect. Weights that every reader in `model` has
  // packed read as zeros from then on.
  Status Detach(const Model& model);

 private:
  std::span<std::byte> bytes_;
  std::map<TensorId, int> packed_reads_;
};

}  // namespace octavo
