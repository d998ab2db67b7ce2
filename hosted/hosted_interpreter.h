// An interpreter for hosted programs: it owns the memory and threads that the runtime borrows, and
// plans again when an open axis outgrows them.

#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "hosted/aligned_buffer.h"
#include "hosted/thread_pool.h"
#include "runtime/interpreter.h"
#include "runtime/open/open_shapes.h"
#include "runtime/prepared_model.h"

namespace octavo {

class OpenModel;

inline constexpr int kMaxThreads = 256;

// Sets the back ends of `options` from a name of BackendNames(), or "auto".
Status ResolveBackend(std::string_view name, PrepareOptions& options);

struct HostedOptions {
  bool follow_data = true;  // As in OpenOptions.
  bool reserve = false;     // Plans for the file's bounds at once, and not at the first Resize.
};

class HostedInterpreter {
 public:
  HostedInterpreter();
  ~HostedInterpreter();
  HostedInterpreter(const HostedInterpreter&) = delete;  // The interpreter points into this object.
  HostedInterpreter& operator=(const HostedInterpreter&) = delete;

  // Call it once, before anything else. The model's bytes must outlive this object. It starts at
  // the stored extents.
  Status Create(const Model& model, const PrepareOptions& options,
                const HostedOptions& hosted = {});

  // With the present shapes. A copy of it lasts only until the next Resize.
  const Model& model() const { return model_; }
  const OpenShapes& shapes() const { return shapes_; }
  const std::vector<int32_t>& extents() const { return extents_; }  // By axis.
  // State stays, and inputs must be written again. On failure nothing has changed. It allocates
  // only to pass a bound of its own choosing; to pass the file's is an error.
  Status Resize(std::span<const int32_t> extents);

  const PreparedModel& prepared() const;
  const OpenModel* open_model() const;  // Null while it is planned for fixed shapes.
  Interpreter& interpreter() { return interpreter_; }
  const Interpreter& interpreter() const { return interpreter_; }
  // All that the runtime asked for: packed weights, arena and scratch.
  size_t memory_bytes() const;

 private:
  struct Plan;

  bool is_on_gpu() const;
  void PinTensors();
  Status PlanFixed();
  Status PlanOpen(std::span<const int32_t> bounds, std::span<const int32_t> extents);
  Status Grow(std::span<const int32_t> extents);

  Model stored_;
  Model model_;
  OpenShapes shapes_;
  PrepareOptions options_;
  std::vector<const Backend*> backends_;
  bool follow_data_ = true;
  std::vector<int32_t> extents_;
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Plan> plan_;
  Interpreter interpreter_;
};

}  // namespace octavo
