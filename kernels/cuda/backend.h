// The back end "cuda". Each run of nodes that it supports becomes one step and one CUDA graph.
//
// A step takes its device memory when it first runs, since only a run can report a failure. The
// interpreters of one prepared model take turns with that memory.

#pragma once

#include "runtime/backend.h"
#include "runtime/prepared_model.h"

namespace octavo::cuda {

class Device;

struct Choice {
  const Backend* backend;   // Null in a build without CUDA.
  const char* unavailable;  // Null if it can be used.
};

// The first call starts the driver, which can take a second.
Choice Probe();

// Frees all that a model's steps hold on the device. No interpreter of it may be running.
void Release(const PreparedModel& prepared);

}  // namespace octavo::cuda
