// Reading ranges that were found at run time.

#pragma once

#include "runtime/backend.h"
#include "runtime/ops/dynamic.h"

namespace octavo::reference {

inline ops::DynamicRange ReadRange(const Frame& frame, const Operand& range) {
  return range.present() ? *frame.Read<ops::DynamicRange>(range) : ops::DynamicRange();
}

// Touches no float if the range is omitted.
inline int32_t ZeroCode(const Frame& frame, const Operand& range) {
  return range.present() ? frame.Read<ops::DynamicRange>(range)->zero_code() : 0;
}

}  // namespace octavo::reference
