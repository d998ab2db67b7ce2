// A recipe resolved for one graph. The stages after the first see only this, never rules or
// patterns.

#pragma once

#include "graph/ir/graph.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

struct ResolvedNode : NodeSettings {
  bool ignored = false;
  bool typed_by_rule = false;  // A rule sets its `activations`.
  bool bits_by_rule = false;   // One sets its `weight_bits`.
  bool block_is_default = false;
  bool at_float_end = false;
  std::map<std::string, Range> inner_ranges = {};  // Of a recurrent node, by role.
};

class ResolvedRecipe {
 public:
  ResolvedRecipe(const Recipe& recipe, const Graph& graph);

  // For a node of that graph.
  const ResolvedNode& operator[](const Node& node) const { return nodes_.at({node.op, node.name}); }
  // This one also adds a node that is new.
  ResolvedNode& Edit(const Node& node) { return nodes_[{node.op, node.name}]; }

  // Makes it a float node beside a float input or output.
  void SetFloatEnd(const Node& node);

  bool GivesInputRange(const std::string& name) const {
    return input_range.contains("*") || input_range.contains(name);
  }

  // As in Recipe.
  NodeSettings defaults;
  bool calibrate;
  IoType io;
  NamedRanges input_range;
  std::optional<Range> fallback_range;
  bool float_ends;

 private:
  std::map<std::pair<const Operator*, std::string>, ResolvedNode> nodes_;
};

}  // namespace octavo
