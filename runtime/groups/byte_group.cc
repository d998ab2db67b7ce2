#include "runtime/groups/byte_group.h"

namespace octavo {
namespace {

class ByteGroupFinder {
 public:
  explicit ByteGroupFinder(const PrepareContext& context) : context_(context) {}

  ByteGroup Find(bool with_layer) {
    const NodeView& first = context_.node();
    current_ = with_layer ? first.output(0) : VariableOperand(first);
    if (!HasByteCodes(current_)) return {};
    group_.nodes = with_layer ? 1 : 0;
    group_.source = current_;
    TakeTableRun(group_.before);
    if (TakeBinary()) TakeTableRun(group_.after);
    group_.output = current_;
    return group_;
  }

 private:
  void TakeTableRun(std::optional<ByteTable>& table) {
    const auto run = FindTableRun(context_, group_.nodes, current_, group_.nodes > 0);
    if (!run) return;
    table = run->table;
    current_ = context_.follower(run->followers).output(0);
    group_.nodes = run->followers + 1;
  }

  // Whatever the group computes before this node dies there, so the other operand is in memory.
  bool TakeBinary() {
    if (group_.nodes > context_.followers()) return false;
    const ModelNode node = context_.follower(group_.nodes);
    if (node.op().family != &ops::kBinaryFamily) return false;
    const bool other_is_left = node.input(ops::kRight).id == current_.id;
    const TensorView own = node.input(other_is_left ? ops::kRight : ops::kLeft);
    const TensorView other = node.input(other_is_left ? ops::kLeft : ops::kRight);
    const TensorView result = node.output(0);
    if (own.id != current_.id || other.id == own.id || !HasByteCodes(other) ||
        !HasByteCodes(result) || own.elements() != result.elements() ||
        other.elements() != result.elements() ||
        (group_.nodes > 0 && !context_.DiesWithin(own, group_.nodes)))
      return false;
    group_.binary = {other,      other_is_left, own.type,
                     other.type, result.type,   ops::ReadQuantizedBinary(node)};
    current_ = result;
    ++group_.nodes;
    return true;
  }

  const PrepareContext& context_;
  ByteGroup group_;
  TensorView current_;
};

}  // namespace

ByteGroup FindByteGroup(const PrepareContext& context, bool with_layer) {
  return ByteGroupFinder(context).Find(with_layer);
}

}  // namespace octavo
