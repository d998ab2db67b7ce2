// A run of nodes on a device: its weights, its arena and its recorded commands.
//
// Only the tensors at its ends cross to the host, through one pinned buffer. State is among
// those, so that the interpreter stays its one owner.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/assembler.h"

namespace octavo::cuda {

class Program {
 public:
  // Every node passes IsSupported, and outlives the program. `results` are those of their outputs
  // that the host needs.
  static Status Build(Device& device, std::span<const NodeView* const> nodes,
                      std::span<const TensorId> results, std::unique_ptr<Program>& program);

  // `host` gives the place of a tensor that is not constant. One thread calls it at a time.
  Status Run(const std::function<std::byte*(TensorId)>& host);

 private:
  struct Crossing {
    TensorId id;
    size_t bytes;
    size_t offset = 0;  // In the pinned buffer.
  };

  void PlaceTensors(Assembler& assembler, std::span<const TensorId> results);
  Status Assemble(Assembler& assembler);

  std::vector<const NodeView*> nodes_;
  std::vector<Crossing> inputs_;
  std::vector<Crossing> outputs_;
  std::byte* pinned_ = nullptr;  // It starts with the word for faults.
  bool can_fault_ = false;
  Assembler::Owned memory_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace octavo::cuda
