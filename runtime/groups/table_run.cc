#include "runtime/groups/table_run.h"

#include <algorithm>

#include "runtime/ops/binary.h"
#include "runtime/ops/unary.h"

namespace octavo {
namespace {

constexpr int kLongestRun = 6;

struct Value {
  TensorView tensor;
  ByteTable table;
};

std::optional<ByteTable> TableOf(const TensorView& tensor, Span<const Value> known) {
  for (const Value& value : known) {
    if (value.tensor.id == tensor.id) return value.table;
  }
  if (!HasByteCodes(tensor) || !tensor.is_constant() || tensor.elements() != 1) return {};
  ByteTable same;
  same.fill(static_cast<uint8_t>(tensor.data[0]));
  return same;
}

std::optional<ByteTable> Evaluate(const NodeView& node, Span<const Value> known) {
  const bool unary = node.op().family == &ops::kUnaryFamily;
  if (!node.op().traits.arithmetic || !HasByteCodes(node.output(0))) return {};
  const std::optional<ByteTable> left = TableOf(node.input(0), known);
  const std::optional<ByteTable> right = unary ? left : TableOf(node.input(ops::kRight), known);
  if (!left || !right) return {};
  const DataType type = node.input(0).type;
  ByteTable table;
  if (unary) {
    const ops::QuantizedUnary function = ops::ReadQuantizedUnary(node);
    for (size_t i = 0; i < table.size(); ++i)
      table[i] = static_cast<uint8_t>(function(CodeOf(type, (*left)[i])));
  } else {
    const ops::QuantizedBinary function = ops::ReadQuantizedBinary(node);
    const DataType second = node.input(ops::kRight).type;
    for (size_t i = 0; i < table.size(); ++i)
      table[i] =
          static_cast<uint8_t>(function(CodeOf(type, (*left)[i]), CodeOf(second, (*right)[i])));
  }
  return table;
}

}  // namespace

std::optional<TableRun> FindTableRun(const PrepareContext& context, int distance,
                                     const TensorView& input, bool replaces_input) {
  std::array<Value, kLongestRun + 1> values;
  values[0].tensor = input;
  for (size_t i = 0; i < 256; ++i) values[0].table[i] = static_cast<uint8_t>(i);
  std::optional<TableRun> longest;
  for (int count = 1; count <= kLongestRun && distance + count - 1 <= context.followers();
       ++count) {
    const int last = distance + count - 1;
    const ModelNode node = context.follower(last);
    const Span<const Value> known(values.data(), count);
    const std::optional<ByteTable> table = Evaluate(node, known);
    // A function of constants alone has a table too, but not an element for each of the input's.
    if (!table || node.output(0).elements() != input.elements()) break;
    values[count] = {node.output(0), *table};
    const auto dies = [&](const Value& value) { return context.DiesWithin(value.tensor, last); };
    if (std::all_of(known.begin() + (replaces_input ? 0 : 1), known.end(), dies))
      longest = TableRun{input, node.output(0), input.elements(), last, *table};
  }
  return longest;
}

std::optional<TableRun> FindTableRun(PrepareContext& context) {
  const TensorView input = VariableOperand(context.node());
  if (!HasByteCodes(input)) return {};
  static constexpr char kKind = 0;
  std::optional<TableRun> run =
      context.Remember({&kKind}, [&] { return FindTableRun(context, 0, input, false); });
  if (!run || run->followers > context.followers()) return {};
  run->elements = input.elements();
  if (context.follower(run->followers).output(0).elements() != run->elements) return {};
  return run;
}

}  // namespace octavo
