// A model made ready to run on a host: it owns the memory and threads that the runtime borrows.

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "kernels/cpu/thread_pool.h"
#include "quantizer/model/aligned_buffer.h"
#include "quantizer/model/owned_model.h"
#include "runtime/interpreter.h"
#include "runtime/prepared_model.h"

namespace octavo {

inline constexpr int kMaxThreads = 256;

struct RunOptions {
  std::string backend = "auto";
  int threads = 1;
  bool observe = false;  // Fuse nothing, so that step i is node i and every tensor can be seen.
};

// Every failure is an Error.
class Runner {
 public:
  explicit Runner(OwnedModel model, const RunOptions& options = {});
  Runner(OwnedModel model, const PrepareOptions& options);
  Runner(const Runner&) = delete;  // The interpreter points into this object.
  Runner& operator=(const Runner&) = delete;

  const Model& model() const { return *model_; }
  const PreparedModel& prepared() const { return prepared_; }
  Interpreter& interpreter() { return interpreter_; }
  // The first of the back ends in use: what "auto" stood for.
  const char* backend_name() const { return backend_name_; }
  // All that the runtime asked for: packed weights, arena and scratch.
  size_t memory_bytes() const { return prepared_memory_.size() + interpreter_memory_.size(); }

  std::span<std::byte> input(size_t index) { return interpreter_.input(index); }
  std::span<const std::byte> output(size_t index) const { return interpreter_.output(index); }
  void Invoke();

 private:
  OwnedModel model_;
  const char* backend_name_;
  AlignedBuffer prepared_memory_;
  AlignedBuffer interpreter_memory_;
  std::unique_ptr<ThreadPool> pool_;
  PreparedModel prepared_;
  Interpreter interpreter_;
};

}  // namespace octavo
