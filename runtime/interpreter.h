// The third stage of the runtime: the arena, scratch and state of one running model.
//
// It works in memory that the caller owns and allocates nothing. One thread uses it at a time.
// The prepared model and the executor must outlive it.

#pragma once

#include <cstddef>

#include "runtime/backend.h"
#include "runtime/executor.h"
#include "runtime/prepared_model.h"
#include "runtime/status.h"

namespace octavo {

class Interpreter {
 public:
  // `memory` holds prepared.interpreter_bytes() and is aligned to kArenaAlignment. With a null
  // executor everything runs on the calling thread. State starts reset.
  static Status Create(const PreparedModel& prepared, Span<std::byte> memory, Executor* executor,
                       Interpreter& interpreter);

  const Model& model() const { return prepared_->model(); }

  // Without PrepareOptions::keep_inputs, a run reuses the memory of its inputs.
  Span<std::byte> input(size_t index) const { return mutable_tensor(model().inputs()[index]); }
  // Valid from the end of a run until an input is written.
  Span<const std::byte> output(size_t index) const { return tensor(model().outputs()[index]); }

  Status Invoke();
  void ResetState();

  // For profilers and observers. Running every step in order is the same as Invoke. After a step,
  // the tensors that it wrote may be read or replaced; a fused step does not write its inner ones.
  Span<const Step> steps() const { return prepared_->steps(); }
  Status RunStep(size_t index);
  Span<const std::byte> tensor(TensorId id) const;
  Span<std::byte> mutable_tensor(TensorId id) const;  // Not for constants.

 private:
  const PreparedModel* prepared_ = nullptr;
  Frame frame_;
};

// Between two interpreters of one model.
Status CopyState(const Interpreter& from, const Interpreter& to);

}  // namespace octavo
