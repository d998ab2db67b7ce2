#include "formats/onnx/dynamic_quantization.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace octavo::onnx {
namespace {

constexpr char kQuantize[] = "DynamicQuantizeLinear";

std::string InputOf(const StoredNode& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : "";
}

void CollectReads(const StoredNode& node, std::set<std::string>& reads) {
  reads.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* branch = std::get_if<std::shared_ptr<StoredGraph>>(&attribute);
    if (branch == nullptr) continue;
    for (const StoredNode& inner : (*branch)->nodes) CollectReads(inner, reads);
    for (const Port& port : (*branch)->outputs) reads.insert(port.name);
  }
}

class Matcher {
 public:
  explicit Matcher(const StoredGraph& graph) {
    for (const StoredNode& node : graph.nodes) {
      for (const std::string& output : node.outputs) writers_[output] = &node;
    }
    for (const StoredTensor& constant : graph.initializers)
      constants_[constant.tensor.name] = constant.tensor.shape;
  }

  // The nodes that replace the last Mul of a layer. Empty if this is none.
  std::vector<StoredNode> Restore(const StoredNode& last) const {
    if (last.op != "Mul" || last.inputs.size() != 2) return {};
    for (const size_t side : {0, 1}) {
      const StoredNode* cast = Writer(last.inputs[side], "Cast");
      const StoredNode* scales = Writer(last.inputs[1 - side], "Mul");
      if (cast == nullptr || scales == nullptr || !IsToFloat(*cast)) continue;
      const StoredNode* product = Writer(InputOf(*cast, 0), "MatMulInteger");
      if (product == nullptr) product = Writer(InputOf(*cast, 0), "ConvInteger");
      for (size_t first = 0; product != nullptr && first < 2; ++first) {
        std::vector<StoredNode> nodes;
        const std::string left = Operand(*product, 0, InputOf(*scales, first), nodes);
        const std::string right = Operand(*product, 1, InputOf(*scales, 1 - first), nodes);
        if (left.empty() || right.empty()) continue;
        nodes.push_back({product->name,
                         product->op == "ConvInteger" ? "Conv" : "MatMul",
                         {left, right},
                         last.outputs,
                         product->attributes});
        return nodes;
      }
    }
    return {};
  }

 private:
  const StoredNode* Writer(const std::string& name, std::string_view op) const {
    const auto found = writers_.find(name);
    return found != writers_.end() && found->second->op == op ? found->second : nullptr;
  }

  static bool IsToFloat(const StoredNode& cast) {
    const auto found = cast.attributes.find("to");
    if (found == cast.attributes.end()) return false;
    const auto* code = std::get_if<std::vector<int64_t>>(&found->second);
    return code != nullptr && code->size() == 1 &&
           ElementType::Of(code->front()).stored == DataType::kFloat32;
  }

  // The name of an operand's real values, if `scale` is its scale. It may take a node to give them.
  std::string Operand(const StoredNode& product, size_t index, const std::string& scale,
                      std::vector<StoredNode>& nodes) const {
    const std::string codes = InputOf(product, index);
    const std::string zero = InputOf(product, index + 2);
    if (const StoredNode* quantize = Writer(codes, kQuantize))
      return quantize->outputs == std::vector{codes, scale, zero} ? InputOf(*quantize, 0) : "";
    const auto shape = constants_.find(scale);
    if (!constants_.contains(codes) || shape == constants_.end()) return {};
    // Several scales multiply the result's last axis, which only a matrix's columns run along.
    const bool by_column = index == 1 && product.op == "MatMulInteger" && shape->second.rank() == 1;
    if (shape->second.elements() != 1 && !by_column) return {};
    const std::string values = product.name + "/" + codes;
    nodes.push_back({values,
                     "DequantizeLinear",
                     {codes, scale, zero},
                     {values},
                     {{"axis", std::vector<int64_t>{-1}}}});
    return values;
  }

  std::map<std::string, const StoredNode*> writers_;
  std::map<std::string, Shape> constants_;
};

}  // namespace

void RestoreDynamicLayers(StoredGraph& graph) {
  if (std::ranges::count(graph.nodes, kQuantize, &StoredNode::op) == 0) return;
  const Matcher matcher(graph);
  std::set<std::string> reads;
  for (const Port& port : graph.outputs) reads.insert(port.name);
  std::vector<StoredNode> kept;  // Backwards, so that what nothing reads any more is left out.
  for (const StoredNode& node : std::views::reverse(graph.nodes)) {
    const auto is_read = [&](const std::string& name) { return reads.contains(name); };
    if (std::ranges::none_of(node.outputs, is_read)) continue;
    std::vector<StoredNode> nodes = matcher.Restore(node);
    if (nodes.empty()) nodes = {node};
    for (StoredNode& own : std::views::reverse(nodes)) {
      CollectReads(own, reads);
      kept.push_back(std::move(own));
    }
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
}

}  // namespace octavo::onnx
