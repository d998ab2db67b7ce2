// The interface between the interpreter and its back ends.
//
// A back end is a list of kernels. Each node is offered to them in turn, until one binds a call
// for it. All choices, packing and memory requests happen then; the call only computes.
//
// Where shapes are open, a node is offered again whenever its extents change. What depends only on
// constants, such as packed weights, is made once, and later offers just find it.

#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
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
    executor->ForEach(count, body);
  }
};

// Hands out a buffer from its start. Once the buffer is used up it returns null but keeps
// counting, so that running over an empty buffer measures the need.
class BumpAllocator {
 public:
  explicit BumpAllocator(Span<std::byte> memory) : memory_(memory) {}

  template <typename T>
  T* Allocate(uint64_t count, size_t alignment = alignof(T)) {
    const uint64_t start = AlignUp(used_, alignment);
    used_ = start + count * sizeof(T);
    if (memory_.empty() || used_ > memory_.size()) return nullptr;
    return reinterpret_cast<T*>(memory_.data() + start);
  }

  uint64_t used() const { return used_; }

 private:
  Span<std::byte> memory_;
  uint64_t used_ = 0;
};

struct BoundCall {
  Status (*run)(const void* call, const Frame& frame) = nullptr;
  const void* call = nullptr;
  int32_t node_count = 1;
  uint32_t packed_inputs = 0;  // A bit for each input of the first node that the call never reads.
  uint64_t scratch_bytes = 0;
};

// Tells apart the things that kernels make from one node's constants.
struct PackKey {
  const void* kind;      // Any address that is particular to the code that makes it.
  uint64_t layout = 0;   // All of the choices that its bytes depend on.
  int32_t part = 0;      // Which of the node's matrices it is for.
  int32_t follower = 0;  // The node's distance from the one on offer.
};

// Keeps those for a model with open shapes.
class PackStore {
 public:
  struct Found {
    std::byte* memory;  // Null while the need is being measured, or if it is not available.
    bool is_new;
  };

  // False once the model is prepared. Only what was packed until then is available.
  bool is_packing() const { return is_packing_; }
  virtual bool CanGet(int node, const PackKey& key) const = 0;
  virtual Found Get(int node, const PackKey& key, uint64_t bytes) = 0;

 protected:
  ~PackStore() = default;
  bool is_packing_ = false;
};

// One offer of a node to a kernel. Whatever a kernel that declines has asked for is taken back.
class PrepareContext {
 public:
  PrepareContext(const Model& model, int node_index, int fusion_end, int threads,
                 const BumpAllocator& allocator, PackStore* store = nullptr)
      : model_(model),
        node_(model.node(node_index)),
        node_index_(node_index),
        fusion_end_(fusion_end),
        threads_(threads),
        allocator_(allocator),
        store_(store) {}

  const NodeView& node() const { return node_; }
  const Model& model() const { return model_; }
  int node_index() const { return node_index_; }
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

  // Memory that lasts as long as the call, for tables that depend on extents. It is null while the
  // need is being measured: skip filling it then, but decide and ask exactly as otherwise.
  template <typename T>
  T* Allocate(uint64_t count) {
    return allocator_.Allocate<T>(count, kArenaAlignment);
  }

  // Memory for what depends only on constants and `key`, which `fill(memory)` writes. It is null
  // likewise, and also unless CanPack.
  template <typename T, typename Fill>
  const T* Pack(const PackKey& key, uint64_t count, const Fill& fill) {
    const auto [memory, is_new] =
        !is_bound_again() ? PackStore::Found{Allocate<std::byte>(count * sizeof(T)), true}
                          : store_->Get(node_index_ + key.follower, key, count * sizeof(T));
    if (memory != nullptr && is_new) fill(reinterpret_cast<T*>(memory));
    return reinterpret_cast<const T*>(memory);
  }
  bool CanPack(const PackKey& key) const {
    return !is_bound_again() || store_->CanGet(node_index_ + key.follower, key);
  }
  // Whenever the extents change.
  bool is_bound_again() const { return kBuildsOpenShapes && store_ != nullptr; }
  // True when a kernel should also pack the layouts that other extents of open axes would need.
  bool is_packing_ahead() const { return is_bound_again() && store_->is_packing(); }

  // The result of `compute`, which is slow and depends only on constants and `key`.
  template <typename Compute, typename T = std::invoke_result_t<Compute>>
  T Remember(const PackKey& key, const Compute& compute) {
    static_assert(std::is_trivially_destructible_v<T>);
    const T* kept =
        !is_bound_again() ? nullptr : Pack<T>(key, 1, [&](T* to) { new (to) T(compute()); });
    return kept != nullptr ? *kept : compute();
  }

  // Says that the call has a packed form of this input, and never reads the model's.
  void MarkPacked(int input) { bound_.packed_inputs |= 1U << input; }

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
  PackStore* store_;
  BoundCall bound_;
};

struct Kernel {
  const Family* family;
  // Binds a call and returns true, or declines. The node has passed CheckNode.
  bool (*prepare)(PrepareContext& context);
};

struct Backend {
  const char* name;
  Span<const Kernel> kernels;
  // Its steps keep their inner tensors elsewhere, and read all inputs before they write an output.
  // So any plan of the arena serves them, however many nodes they take.
  bool has_own_memory = false;
};

}  // namespace octavo
