// What a list of kernels needs to take models with open shapes.

#pragma once

#include "runtime/loaded_api.h"

// A header names it beside its kernels.
extern "C" OCTAVO_API const octavo_kernel octavo_open_shapes;

namespace octavo {

class OpenModel;

// These take models with fixed shapes too.
Status MeasureOpenModel(const octavo_config* config, OpenCalls::WithMemory with_memory,
                        size_t& bytes);
Status CreateOpenModel(const octavo_config* config, Span<std::byte> memory,
                       const octavo_model*& result);

// What octavo_bounded_model_create does, for a configuration of the loader. The observer hears of
// steps only if the shapes are fixed.
Status CreateBoundedModel(const octavo_config* config, Span<const octavo_extent> bounds,
                          Span<std::byte> memory, StepObserver* observer,
                          const octavo_model*& result);

// Null if the model was prepared for fixed shapes.
const OpenModel* OpenModelOf(const LoadedModel& model);

}  // namespace octavo
