// Finds runs of elementwise nodes that are together a function of one 8-bit tensor, such as
// x * logistic(x). Each node is evaluated for all 256 codes by its own definition, so the one table
// has their bits.

#pragma once

#include <array>
#include <optional>

#include "runtime/backend.h"

namespace octavo {

using ByteTable = std::array<uint8_t, 256>;  // By stored byte.

inline bool HasByteCodes(const TensorView& tensor) {
  return tensor.is_quantized() && ElementBits(tensor.type) == 8;
}

inline int32_t CodeOf(DataType type, uint8_t byte) {
  return type == DataType::kInt8 ? static_cast<int8_t>(byte) : byte;
}

// The operand of an elementwise node that a run would be a function of.
inline TensorView VariableOperand(const NodeView& node) {
  return node.input(node.input_count() > 1 && node.input(0).is_constant() ? 1 : 0);
}

struct TableRun {
  Operand input;
  Operand output;
  int32_t elements;
  int followers;  // The distance of its last node from the one on offer.
  ByteTable table;
};

// The longest that starts at the node on offer.
std::optional<TableRun> FindTableRun(PrepareContext& context);

// The longest that starts at a follower, and is a function of `input`. With `replaces_input`, no
// later node may read that.
std::optional<TableRun> FindTableRun(const PrepareContext& context, int distance,
                                     const TensorView& input, bool replaces_input);

}  // namespace octavo
