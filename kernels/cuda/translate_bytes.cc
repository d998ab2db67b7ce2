#include "kernels/cuda/translate_bytes.h"

#include <numeric>

#include "kernels/cuda/linear_sum.h"

namespace octavo::cuda {
namespace {

ByteTable Identity() {
  ByteTable table;
  std::iota(table.begin(), table.end(), 0);
  return table;
}

ByteTable Then(ByteTable first, const std::optional<ByteTable>& second) {
  for (uint8_t& byte : first) byte = second ? (*second)[byte] : byte;
  return first;
}

// A Tail, before its tables are on the device.
struct TailTables {
  LinearSum sum = {};
  std::vector<uint8_t> pairs = {};
  ByteTable last = Identity();
};

TailTables Tabulate(const ByteGroup& group, const ByteTable& before) {
  if (!group.binary) return {.last = before};
  const ByteGroup::Binary& binary = *group.binary;
  const bool on_int8 = binary.own_type == DataType::kInt8 && binary.other_type == DataType::kInt8 &&
                       binary.result_type == DataType::kInt8;
  if (on_int8 && before == Identity()) {
    if (const auto sum = FitLinearSum(binary.function, !binary.other_is_left)) {
      const CodeRange range = binary.function.codes.range;
      ByteTable clamp = Identity();
      for (uint8_t& byte : clamp)
        byte = static_cast<uint8_t>(Clamp(CodeOf(DataType::kInt8, byte), range.min, range.max));
      return {.sum = *sum, .last = Then(clamp, group.after)};
    }
  }
  TailTables tables;
  for (const uint8_t byte : before) {
    ByteTable row = Identity();
    const int32_t own = CodeOf(binary.own_type, byte);
    for (uint8_t& entry : row) {
      const int32_t other = CodeOf(binary.other_type, entry);
      entry = static_cast<uint8_t>(binary.other_is_left ? binary.function(other, own)
                                                        : binary.function(own, other));
    }
    row = Then(row, group.after);
    tables.pairs.insert(tables.pairs.end(), row.begin(), row.end());
  }
  return tables;
}

}  // namespace

Tail MakeTail(const ByteGroup& group, ByteTable first, Assembler& assembler) {
  const TailTables& tables =
      assembler.Remember(Cache::Key("tail", group.source.id, group.output.id, group.nodes),
                         [&] { return Tabulate(group, Then(first, group.before)); });
  Tail tail{.sum = tables.sum};
  if (group.binary) tail.other = static_cast<const int8_t*>(assembler[group.binary->other].data);
  if (!tables.pairs.empty()) tail.pairs = assembler.Upload(tables.pairs);
  if (tables.last != Identity())
    tail.table = assembler.Upload(std::span<const uint8_t>(tables.last));
  return tail;
}

void TranslateByteGroup(const NodeView& node, const ByteGroup& group, Assembler& assembler) {
  if (group.source.id == node.output(0).id) return TranslateByteLayer(node, group, assembler);
  const int32_t bytes = assembler.tensor(group.output).elements();
  const ByteMap map{static_cast<int32_t>(DivideUp(bytes, kChunk)), bytes,
                    static_cast<const int8_t*>(assembler[group.source].data),
                    static_cast<int8_t*>(assembler[group.output].data),
                    MakeTail(group, Identity(), assembler)};
  assembler.Add(map.tail.is_sum() ? Command(ByteSum{map}) : Command(map));
}

}  // namespace octavo::cuda
