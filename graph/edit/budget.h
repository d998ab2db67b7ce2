// Bounds what a file may become in memory.
//
// A small file can stand for a huge graph: its tables may share one long name or list, its loops
// are unrolled, and its constants are expanded and folded. So importers charge all that they make
// to a budget that follows the size of the file.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>

#include "graph/ir/graph.h"

namespace octavo {

class Model;

// Each function throws an Error once the budget is spent.
class Budget {
 public:
  // What any file may take, and how much more for each of its bytes.
  static constexpr uint64_t kAllowance = uint64_t{256} << 20;
  static constexpr uint64_t kPerSourceByte = 32;

  // How much of one growing graph has been charged.
  struct Mark {
    size_t tensors = 0;
    size_t nodes = 0;
  };

  explicit Budget(uint64_t source_bytes) : limit_(kAllowance + kPerSourceByte * source_bytes) {}

  void CountNode();  // Of the source, against kMaxNodes.
  // Before an allocation, whose result is charged later.
  void Require(uint64_t bytes) const;
  void Charge(const Graph& graph, Mark& mark);
  void Charge(const ConstantData& data);  // Only the first time.
  // What ToGraph would make of it.
  void Charge(const Model& model);

 private:
  void Spend(uint64_t bytes);

  uint64_t limit_;
  uint64_t spent_ = 0;
  int nodes_ = 0;
  std::set<ConstantData::weak_type, std::owner_less<>> constants_;
};

}  // namespace octavo
