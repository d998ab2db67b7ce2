// The work for one slice of a batch on a device: its arena and its recorded commands.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/cuda/assembler.h"
#include "kernels/cuda/work.h"

namespace octavo::cuda {

// All that the programs of one step share.
struct Resources {
  Device& device;
  DeviceTraits traits;
  Cache cache = {};
  std::vector<std::unique_ptr<Queue>> queues = {};  // By slice.
};

class Program {
 public:
  // A tensor that enters or leaves. State does both, so that the interpreter stays its one owner.
  struct Crossing {
    TensorId id;
    size_t bytes;
    std::byte* device = nullptr;
    std::byte* pinned = nullptr;  // For the way to and from the host.
  };

  // It keeps nothing of `work`.
  Status Build(Resources& resources, int slice, const Work& work);

  const std::vector<Crossing>& inputs() const { return inputs_; }
  const std::vector<Crossing>& outputs() const { return outputs_; }
  const Recording& recording() const { return *recording_; }
  size_t commands() const { return commands_; }

  // A word that a run takes as -1, and leaves as that or a Fault's node. It has no bytes unless
  // some kernel can meet bad data.
  const Crossing& fault() const { return fault_; }
  Status Explain(int32_t node) const;

 private:
  void FindCrossings(const Work& work);
  void PlaceTensors(const Work& work, Assembler& assembler);
  void PlaceCrossings(Assembler& assembler);
  void Translate(const Work& work, Assembler& assembler);

  std::vector<Crossing> inputs_;
  std::vector<Crossing> outputs_;
  Crossing fault_ = {kNoTensor, 0};
  std::map<int32_t, std::string> faults_;  // By node.
  Assembler::Held held_;
  std::unique_ptr<Recording> recording_;
  size_t commands_ = 0;
};

}  // namespace octavo::cuda
