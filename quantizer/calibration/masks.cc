#include "quantizer/calibration/masks.h"

#include <algorithm>
#include <set>

#include "graph/edit/layer.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

constexpr float kMaskLevel = 10000;  // The mildest mask in common use, BERT's.
// This far below every score, a softmax gives less than half a step of its 8-bit result.
constexpr float kSoftmaxDepth = 10;

bool PassesMaskOn(const Node& node) {
  return node.op == &ops::kMul || node.op == &ops::kAdd ||
         node.op->rule.output == OutputRange::kSameAsInputs;
}

class MaskFinder {
 public:
  MaskFinder(const Graph& graph, const Statistics* statistics, const std::optional<Range>& fallback)
      : graph_(graph), statistics_(statistics), fallback_(fallback) {}

  std::map<TensorId, Range> Run() {
    // Masks are followed from their constants, since calibration need not have seen any in use.
    for (const TensorId id : graph_.inputs) {
      if (Seen(id).value_or(Range()).min <= -kMaskLevel) huge_.insert(id);
    }
    for (const Node& node : graph_.nodes) {
      const bool masked = huge_.contains(node.inputs[0]);
      if (masked &&
          (node.op == &ops::kSoftmax || node.op == &ops::kReduceMax || node.op == &ops::kMaxPool)) {
        ClampBefore(node);
      } else if (PassesMaskOn(node) && !node.outputs.empty()) {
        producers_[node.outputs[0]] = &node;
        for (const TensorId id : node.inputs) {
          if (IsHugeConstant(id)) huge_.insert(id);
          if (huge_.contains(id)) huge_.insert(node.outputs[0]);
        }
      }
    }
    return ranges_;
  }

 private:
  bool IsHugeConstant(TensorId id) const {
    return IsFloatConstant(graph_, id) &&
           std::ranges::any_of(graph_[id].values<float>(),
                               [](float value) { return std::abs(value) >= kMaskLevel; });
  }

  std::optional<Range> Seen(TensorId id) const {
    if (statistics_ == nullptr) return {};
    const Histogram* found = statistics_->Find(graph_[id].name);
    return found == nullptr ? std::nullopt : std::optional(found->range);
  }

  void Cover(TensorId id, const Range& range) { ranges_[id] = Union(ranges_[id], range); }

  void ClampBefore(const Node& reader) {
    std::vector<TensorId> masked = {reader.inputs[0]};
    while (producers_.contains(masked.back()) && producers_[masked.back()]->op->traits.rearranges)
      masked.push_back(producers_[masked.back()]->inputs[0]);
    if (!producers_.contains(masked.back())) return;
    const Node& masking = *producers_[masked.back()];
    const bool adds = masking.op == &ops::kAdd;
    if (!adds && masking.op != &ops::kSelect) return;
    TensorId mask = masking.inputs[adds ? ops::kRight : ops::kIfFalse];
    TensorId scores = masking.inputs[adds ? ops::kLeft : ops::kIfTrue];
    if (huge_.contains(scores)) std::swap(mask, scores);
    const std::optional<Range> range = Seen(scores) ? Seen(scores) : fallback_;
    if (huge_.contains(scores) || !range || Seen(mask).value_or(Range()).max > 0) return;

    const float depth = reader.op == &ops::kSoftmax ? kSoftmaxDepth : 0;
    for (const TensorId id : masked) Cover(id, {range->min - depth, range->max});
    const float reach = 2 * (range->max - range->min) + depth;
    std::set<TensorId> done;
    for (std::vector<TensorId> left = {mask}; !left.empty();) {
      const TensorId id = left.back();
      left.pop_back();
      if (!huge_.contains(id) || !done.insert(id).second) continue;
      // (flag - 1) * 1e9 is a mask too.
      const bool positive =
          graph_[id].is_constant() && std::ranges::min(graph_[id].values<float>()) > 0;
      Cover(id, positive ? Range{0, reach} : Range{-reach, 0});
      if (!producers_.contains(id)) continue;
      CoverFlag(*producers_[id]);
      left.insert(left.end(), producers_[id]->inputs.begin(), producers_[id]->inputs.end());
    }
  }

  // Where a mask is a flag times a constant, calibration may never have seen the flag set.
  void CoverFlag(const Node& node) {
    if (node.op != &ops::kMul) return;
    TensorId flag = node.inputs[ops::kLeft];
    TensorId level = node.inputs[ops::kRight];
    if (IsHugeConstant(flag)) std::swap(flag, level);
    if (!IsHugeConstant(level) || huge_.contains(flag)) return;
    const bool positive = std::ranges::min(graph_[level].values<float>()) > 0;
    Cover(flag, Union(Seen(flag).value_or(Range()), positive ? Range{-1, 0} : Range{0, 1}));
  }

  const Graph& graph_;
  const Statistics* statistics_;
  const std::optional<Range>& fallback_;
  std::map<TensorId, const Node*> producers_;
  std::set<TensorId> huge_;
  std::map<TensorId, Range> ranges_;
};

}  // namespace

std::map<TensorId, Range> ClampMasks(const Graph& graph, const Statistics* statistics,
                                     const std::optional<Range>& fallback) {
  return MaskFinder(graph, statistics, fallback).Run();
}

}  // namespace octavo
