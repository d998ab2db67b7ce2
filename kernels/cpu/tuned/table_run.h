// Finds runs of elementwise nodes that are together a function of one 8-bit tensor, such as
// x * logistic(x). Each node is evaluated for all 256 codes by its own definition, so the one table
// has their bits.

#pragma once

#include <array>
#include <optional>

#include "runtime/backend.h"

namespace octavo::tuned {

struct TableRun {
  Operand input;
  Operand output;
  int32_t elements;
  int followers;
  std::array<uint8_t, 256> table;  // By stored byte.
};

// The longest that starts at the node on offer.
std::optional<TableRun> FindTableRun(PrepareContext& context);

}  // namespace octavo::tuned
