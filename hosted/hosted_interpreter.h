// An interpreter for hosted programs: it owns the memory and threads that the runtime borrows.

#pragma once

#include <memory>
#include <string_view>

#include "hosted/aligned_buffer.h"
#include "hosted/thread_pool.h"
#include "runtime/interpreter.h"
#include "runtime/prepared_model.h"

namespace octavo {

inline constexpr int kMaxThreads = 256;

// Sets the back ends of `options` from a name of BackendNames(), or "auto".
Status ResolveBackend(std::string_view name, PrepareOptions& options);

class HostedInterpreter {
 public:
  HostedInterpreter() = default;
  ~HostedInterpreter();
  HostedInterpreter(const HostedInterpreter&) = delete;  // The interpreter points into this object.
  HostedInterpreter& operator=(const HostedInterpreter&) = delete;

  // Call it once, before anything else. The model's bytes must outlive this object.
  Status Create(const Model& model, const PrepareOptions& options);

  const PreparedModel& prepared() const { return prepared_; }
  Interpreter& interpreter() { return interpreter_; }
  const Interpreter& interpreter() const { return interpreter_; }
  // All that the runtime asked for: packed weights, arena and scratch.
  size_t memory_bytes() const { return prepared_memory_.size() + interpreter_memory_.size(); }

 private:
  AlignedBuffer prepared_memory_;
  AlignedBuffer interpreter_memory_;
  std::unique_ptr<ThreadPool> pool_;
  PreparedModel prepared_;
  Interpreter interpreter_;
};

}  // namespace octavo
