// What lies behind the C interface's opaque types.
//
// A model is either loaded from a file (runtime/loaded_api.h) or a plan that the converter made
// (runtime/plan/). The interface reaches each only through its ModelCalls, so that firmware links
// the code of the kind that it has.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/backend.h"
#include "runtime/include/octavo/octavo.h"

namespace octavo {

struct CallMemory;
struct OpenCalls;

enum class Side : uint8_t { kInputs, kOutputs };

// The functions of octavo.h, once no argument that they need is null.
struct ModelCalls {
  octavo_status (*measure)(const octavo_config& config, size_t& bytes, octavo_error* error);
  octavo_status (*create)(const octavo_config& config, void* memory, size_t bytes,
                          const octavo_model*& model, octavo_error* error);
  size_t (*count)(const octavo_model& model, Side side);
  octavo_status (*find)(const octavo_model& model, Side side, const char* name, size_t& index,
                        octavo_error* error);
  size_t (*interpreter_bytes)(const octavo_model& model);
  octavo_status (*start)(const octavo_model& model, void* memory, size_t bytes,
                         const octavo_executor* executor, octavo_interpreter*& interpreter,
                         octavo_error* error);
  octavo_status (*describe)(const octavo_interpreter& interpreter, Side side, size_t index,
                            octavo_tensor& tensor, octavo_error* error);
  octavo_status (*invoke)(octavo_interpreter& interpreter, octavo_hook hook, void* context,
                          octavo_error* error);
  void (*reset)(octavo_interpreter& interpreter);
};

// These copy a failure into `error`, which may be null, and give its status.
octavo_status Refuse(octavo_status status, const char* message, octavo_error* error);
inline octavo_status Report(const Status& status, octavo_error* error) {
  if (status.ok()) return OCTAVO_OK;
  return Refuse(static_cast<octavo_status>(status.code()), status.message(), error);
}

// That it has a model and kernels.
octavo_status CheckConfig(const octavo_config* config, octavo_error* error);

}  // namespace octavo

// Each kind derives from these two, in its caller's memory.

struct octavo_model {
  const octavo::ModelCalls* calls;
};

struct octavo_interpreter {
  const octavo::ModelCalls* calls;
};

// One entry of a configuration's list. Only the first one's `calls` and `open` count.
struct octavo_kernel {
  const octavo::ModelCalls* calls;

  // For a plan: runs one step.
  octavo_status (*run)(const void* call, const octavo::CallMemory& memory,
                       octavo_error* error) = nullptr;

  // For the loader: some operators, and the back ends that run them. A model gets all of the
  // list's.
  octavo::OperatorList operators = {};
  octavo::Span<const octavo::Backend* const> backends = {};
  // True of the hosted back ends. A header's kernels reuse the inputs' memory, to fit its arena.
  bool keep_inputs = false;
  const octavo::OpenCalls* open = nullptr;
};
