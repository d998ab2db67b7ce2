// The back end "cuda". Each run of nodes that it supports becomes one step, which replays CUDA
// graphs.
//
// A step takes its device memory when it first runs, since only a run can report a failure. The
// interpreters of one model take turns with that memory.

#pragma once

#include <memory>

#include "runtime/backend.h"
#include "runtime/interpreter.h"
#include "runtime/open/open_model.h"
#include "runtime/prepared_model.h"

namespace octavo::cuda {

struct Choice {
  const Backend* backend;   // Null in a build without CUDA.
  const char* unavailable;  // Null if it can be used.
};

// For any ordinal from 0 up. The first call starts the driver, which can take a second.
Choice Probe(int ordinal);

// Frees all that a model's steps hold on the device. No interpreter of it may be running.
void Release(const PreparedModel& prepared);
void Release(const OpenModel& open);

// Pages are pinned whole, so an interpreter's memory needs this much of its own at each end.
inline constexpr size_t kPinMargin = size_t{64} << 10;

class Pins;
bool IsGpu(const Backend& backend);
// Calls Pins::Cover for a back end that IsGpu. `pins` starts null.
void PinTensors(const Backend& backend, const Interpreter& interpreter,
                std::shared_ptr<Pins>& pins);

// Where one run finds its inputs and leaves its outputs, in device memory. A null pointer, or an
// empty list, stands for the interpreter's own tensors.
struct DeviceBuffers {
  Span<const void* const> inputs;
  Span<void* const> outputs;
  void* stream;  // A cudaStream_t.
};

// Runs in the order of the stream. It returns before the run has finished only if the host has no
// part in it.
Status InvokeOnDevice(Interpreter& interpreter, const DeviceBuffers& buffers);

}  // namespace octavo::cuda
