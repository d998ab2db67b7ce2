// The interface between the interpreter and its back ends.
//
// A back end is a list of kernels. Each node is offered to them in turn, until one binds a call
// for it. All choices, packing and memory requests happen then; the call only computes.

#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

#include "runtime/executor.h"
#include "runtime/model.h"
#include "runtime/planner.h"
#include "runtime/status.h"

namespace octavo {

// Refers to a tensor from a bound call. Arena addresses are known only when it runs.
struct Operand {
  Operand() = default;
  Operand(const TensorView& tensor)
      : constant(tensor.is_constant() ? tensor.data.data() : nullptr), id(tensor.id) {}

  bool present() const { return id != kNoTensor; }

  const std::byte* constant = nullptr;
  TensorId id = kNoTensor;
};

// What a call sees of the interpreter that runs it.
struct Frame {
  std::byte* arena = nullptr;
  const uint32_t* offsets = nullptr;  // By TensorId.
  std::byte* scratch = nullptr;       // Aligned to kArenaAlignment; holds nothing between calls.
  Executor* executor = nullptr;

  // Null for an omitted operand.
  template <typename T>
  const T* Read(const Operand& operand) const {
    if (operand.constant != nullptr || !operand.present()) {
      return reinterpret_cast<const T*>(operand.constant);
    }
    return Write<T>(operand);
  }

  // For outputs and state.
  template <typename T>
  T* Write(const Operand& operand) const {
    return reinterpret_cast<T*>(arena + offsets[Index(operand.id)]);
  }

  // Calls body(i) for each i in [0, count), in parallel if there is an executor.
  template <typename Body>
  void ParallelFor(int count, const Body& body) const {
    if (executor == nullptr || count == 1) {
      for (int i = 0; i < count; ++i) body(i);
      return;
    }
    executor->Run(
        count, [](const void* context, int i) { (*static_cast<const Body*>(context))(i); }, &body);
  }
};

// Hands out a buffer from its start. Once the buffer is used up it returns null but keeps
// counting, so that running over an empty buffer measures the need.
class BumpAllocator {
 public:
  explicit BumpAllocator(std::span<std::byte> memory) : memory_(memory) {}

  template <typename T>
  T* Allocate(uint64_t count, size_t alignment = alignof(T)) {
    const uint64_t start = AlignUp(used_, alignment);
    used_ = start + count * sizeof(T);
    if (memory_.empty() || used_ > memory_.size()) return nullptr;
    return reinterpret_cast<T*>(memory_.data() + start);
  }

  uint64_t used() const { return used_; }

 private:
  std::span<std::byte> memory_;
  uint64_t used_ = 0;
};

struct BoundCall {
  Status (*run)(const void* call, const Frame& frame) = nullptr;
  const void* call = nullptr;
  int32_t node_count = 1;
  uint64_t scratch_bytes = 0;
};

// One offer of a node to a kernel. Whatever a kernel that declines has asked for is taken back.
class PrepareContext {
 public:
  PrepareContext(const Model& model, int node_index, int fusion_end, int threads,
                 const BumpAllocator& allocator)
      : model_(model),
        node_(model.node(node_index)),
        node_index_(node_index),
        fusion_end_(fusion_end),
        threads_(threads),
        allocator_(allocator) {}

  const NodeView& node() const { return node_; }
  // The most tasks that are worth running at once.
  int threads() const { return threads_; }

  // Fusion. A kernel may take the nodes that directly follow its own. The inputs and outputs of
  // the whole run are then alive together, and tensors that die within it get no memory.
  int followers() const { return fusion_end_ - node_index_ - 1; }
  ModelNode follower(int distance) const { return model_.node(node_index_ + distance); }
  bool DiesWithin(const TensorView& tensor, int distance) const {
    return model_.placement(tensor.id).last_use <= node_index_ + distance;
  }
  void FuseFollowers(int count) { bound_.node_count = 1 + count; }

  // Memory that lasts as long as the prepared model, for packed weights. It is null while the
  // need is being measured: skip the packing then, but decide and ask exactly as otherwise.
  template <typename T>
  T* Allocate(uint64_t count) {
    return allocator_.Allocate<T>(count, kArenaAlignment);
  }

  void RequestScratch(uint64_t bytes) { bound_.scratch_bytes = bytes; }

  // Takes the node. Each run calls `call.Run(frame)`, which returns void or a Status, on a copy
  // that threads may share. Returns true, as a kernel that accepts does.
  template <typename Call>
  bool Bind(const Call& call) {
    static_assert(std::is_trivially_destructible_v<Call>);
    if (Call* stored = allocator_.Allocate<Call>(1)) bound_.call = new (stored) Call(call);
    bound_.run = [](const void* stored, const Frame& frame) -> Status {
      if constexpr (std::is_void_v<decltype(call.Run(frame))>) {
        static_cast<const Call*>(stored)->Run(frame);
        return {};
      } else {
        return static_cast<const Call*>(stored)->Run(frame);
      }
    };
    return true;
  }

  // For the interpreter, once a kernel has accepted.
  const BoundCall& bound() const { return bound_; }
  const BumpAllocator& allocator() const { return allocator_; }

 private:
  const Model& model_;
  ModelNode node_;
  int node_index_;
  int fusion_end_;
  int threads_;
  BumpAllocator allocator_;
  BoundCall bound_;
};

struct Kernel {
  const Family* family;
  // Binds a call and returns true, or declines. The node has passed CheckNode.
  bool (*prepare)(PrepareContext& context);
};

struct Backend {
  const char* name;
  std::span<const Kernel> kernels;
};

}  // namespace octavo
