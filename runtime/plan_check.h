// Proves a file's memory plan safe, using no memory of its own.

#pragma once

#include "runtime/model.h"
#include "runtime/status.h"

namespace octavo {

// Checks that each tensor is written once and before it is read, that the stated lifetimes cover
// every use, and that tensors which are alive together overlap only as their operators allow.
// The model's tensors and nodes have passed their own checks.
Status CheckMemoryPlan(const Model& model);

}  // namespace octavo
