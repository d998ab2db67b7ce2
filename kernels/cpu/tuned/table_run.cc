#include "kernels/cpu/tuned/table_run.h"

#include <algorithm>

#include "runtime/ops/binary.h"
#include "runtime/ops/unary.h"

namespace octavo::tuned {
namespace {

constexpr int kLongestRun = 6;

using Table = std::array<uint8_t, 256>;

struct Value {
  TensorView tensor;
  Table table;
};

bool HasByteCodes(const TensorView& tensor) {
  return tensor.is_quantized() && ElementBits(tensor.type) == 8;
}

int32_t CodeOf(DataType type, uint8_t byte) {
  return type == DataType::kInt8 ? static_cast<int8_t>(byte) : byte;
}

std::optional<Table> TableOf(const TensorView& tensor, std::span<const Value> known) {
  for (const Value& value : known) {
    if (value.tensor.id == tensor.id) return value.table;
  }
  if (!HasByteCodes(tensor) || !tensor.is_constant() || tensor.elements() != 1) return {};
  Table same;
  same.fill(static_cast<uint8_t>(tensor.data[0]));
  return same;
}

std::optional<Table> Evaluate(const NodeView& node, std::span<const Value> known) {
  const bool unary = node.op().family == &ops::kUnaryFamily;
  if (!node.op().traits.arithmetic || !HasByteCodes(node.output(0))) return {};
  const std::optional<Table> left = TableOf(node.input(0), known);
  const std::optional<Table> right = unary ? left : TableOf(node.input(ops::kRight), known);
  if (!left || !right) return {};
  const DataType type = node.input(0).type;
  Table table;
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

std::optional<TableRun> FindLongest(const PrepareContext& context, const TensorView& input) {
  std::array<Value, kLongestRun + 1> values;
  values[0].tensor = input;
  for (size_t i = 0; i < 256; ++i) values[0].table[i] = static_cast<uint8_t>(i);
  std::optional<TableRun> longest;
  for (int last = 0; last < kLongestRun && last <= context.followers(); ++last) {
    const ModelNode node = context.follower(last);
    const auto known = std::span(values).first(last + 1);
    const std::optional<Table> table = Evaluate(node, known);
    // A function of constants alone has a table too, but not an element for each of the input's.
    if (!table || node.output(0).elements() != input.elements()) break;
    values[last + 1] = {node.output(0), *table};
    const auto dies = [&](const Value& value) { return context.DiesWithin(value.tensor, last); };
    if (std::ranges::all_of(known.subspan(1), dies))
      longest = {input, node.output(0), input.elements(), last, *table};
  }
  return longest;
}

}  // namespace

std::optional<TableRun> FindTableRun(PrepareContext& context) {
  const NodeView& first = context.node();
  const TensorView input =
      first.input(first.input_count() > 1 && first.input(0).is_constant() ? 1 : 0);
  if (!HasByteCodes(input)) return {};
  static constexpr char kKind = 0;
  std::optional<TableRun> run =
      context.Remember({&kKind}, [&] { return FindLongest(context, input); });
  if (!run || run->followers > context.followers()) return {};
  run->elements = input.elements();
  if (context.follower(run->followers).output(0).elements() != run->elements) return {};
  return run;
}

}  // namespace octavo::tuned
