// Finds the nodes that a back end may run as one pass over the elements of an 8-bit tensor.
//
// They are neighbours in execution order, each reads the result of the one before, and any may be
// missing. Only the last result is stored:
//
//   layer ─ table run ─ binary ─ table run
//                         │
//                       other       a second tensor of the same shape, such as a residual

#pragma once

#include "runtime/groups/table_run.h"
#include "runtime/ops/binary.h"

namespace octavo {

struct ByteGroup {
  struct Binary {
    Operand other;
    bool other_is_left;
    DataType own_type;
    DataType other_type;
    DataType result_type;
    ops::QuantizedBinary function;
  };

  int nodes = 0;
  Operand source;  // The layer's result, or without a layer the group's input.
  std::optional<ByteTable> before;
  std::optional<Binary> binary;
  std::optional<ByteTable> after;
  Operand output;
};

// The longest group that starts with the node on offer, which `with_layer` makes its layer. It may
// have no nodes.
ByteGroup FindByteGroup(const PrepareContext& context, bool with_layer);

}  // namespace octavo
