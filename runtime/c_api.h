// What the files behind the C interface share.

#pragma once

#include <span>

#include "runtime/backend.h"
#include "runtime/include/octavo/octavo.h"
#include "runtime/prepared_model.h"

// It lies at the start of its caller's memory.
struct octavo_model {
  octavo::PreparedModel prepared;
};

// Some operators and the back ends that run them. A model gets all that its list of these has.
struct octavo_kernel {
  octavo::OperatorList operators;
  std::span<const octavo::Backend* const> backends;
  // True of the hosted back ends. A header's kernels reuse the inputs' memory, to fit its arena.
  bool keep_inputs = false;
};

namespace octavo {

// Copies a failure into `error`, which may be null.
octavo_status Report(const Status& status, octavo_error* error);

}  // namespace octavo
