// Makes one `attention` node of a softmax between two matrix products.

#include <algorithm>
#include <cmath>

#include "graph/edit/layer.h"
#include "graph/passes/flag_masks.h"
#include "graph/passes/head_layout.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

using enum HeadAxis;

using ops::kAbsorbsScores;

// Something that is added to the scores, or a condition that replaces them by `level`.
struct Term {
  TensorId tensor;
  Dims scores;  // Their shape at that point.
  float scale;  // What the sum is multiplied by afterwards.
  std::optional<float> level = {};
  bool seen = true;       // The condition's value where a score passes.
  Ints permutation = {};  // Of the tensor's axes, before all that.
};

struct SpeltOut {
  std::vector<Node*> nodes;
  std::vector<Term> terms;
  float scale = 1;
  Node* scores = nullptr;  // The two products.
  Node* mix = nullptr;
  bool is_guarded = false;
};

class AttentionMatcher {
 public:
  explicit AttentionMatcher(const Editor& editor) : editor_(editor) {}

  std::optional<SpeltOut> Match(Node& softmax) const {
    if (UnalteredProducer(editor_, softmax.outputs[0]) == nullptr) return {};
    const SpeltOut start{{&softmax}, {}, editor_.View(softmax).get(ops::kBeta)};
    std::optional<SpeltOut> found = FindScores(softmax.inputs[0], start);
    return found && FindMix(softmax.outputs[0], *found) ? found : std::nullopt;
  }

 private:
  bool KeepsMatrices(const Node& reshape) const {
    const Dims from = editor_[reshape.inputs[0]].dims();
    const Dims to = editor_[reshape.outputs[0]].dims();
    return from.rank() >= 2 && to.rank() >= 2 &&
           std::equal(from.end() - 2, from.end(), to.end() - 2);
  }

  std::optional<SpeltOut> FindScores(TensorId id, SpeltOut found) const {
    constexpr size_t kMostNodes = 10;
    Node* node = UnalteredProducer(editor_, id);
    if (node == nullptr || editor_.ExclusiveProducer(id) == nullptr ||
        found.nodes.size() > kMostNodes)
      return {};
    found.nodes.push_back(node);
    if (node->op == &ops::kMatMul) {
      found.scores = node;
      return found;
    }
    if (node->op == &ops::kReshape && KeepsMatrices(*node))
      return FindScores(node->inputs[0], found);
    if (const std::optional<ScaledTensor> scaled = AsScaling(editor_, *node)) {
      found.scale *= scaled->scale;
      return FindScores(scaled->tensor, found);
    }
    if (node->op != &ops::kAdd && node->op != &ops::kSelect) return {};
    const Dims dims = editor_[id].dims();
    const int first = node->op == &ops::kSelect ? ops::kIfTrue : ops::kLeft;
    for (const int side : {0, 1}) {
      const TensorId scores = node->inputs[first + side];
      const TensorId other = node->inputs[first + 1 - side];
      if (editor_[scores].dims() != dims) continue;
      SpeltOut longer = found;
      if (node->op == &ops::kAdd) {
        longer.terms.push_back({other, dims, found.scale});
      } else if (const std::optional<float> level = ScalarOf(editor_.graph(), other);
                 level && *level <= kMildestMask) {
        longer.terms.push_back({node->inputs[0], dims, found.scale, level, side == 0});
      } else {
        continue;
      }
      if (std::optional<SpeltOut> whole = FindScores(scores, longer)) return whole;
    }
    return {};
  }

  // Exporters put zeros in place of the NaN of a row that is all masked, as the operator does.
  Node* FindGuard(TensorId id) const {
    const std::vector<Node*>& readers = editor_.Readers(id);
    for (Node* select : readers) {
      if (readers.size() != 3 || select->op != &ops::kSelect) continue;
      const Node* test = editor_.ExclusiveProducer(select->inputs[0]);
      if (test != nullptr && test->op == &ops::kNotEqual && test->inputs == std::vector{id, id} &&
          ScalarOf(editor_.graph(), select->inputs[ops::kIfTrue]) == 0.0F &&
          select->inputs[ops::kIfFalse] == id &&
          editor_[select->outputs[0]].dims() == editor_[id].dims())
        return select;
    }
    return nullptr;
  }

  bool FindMix(TensorId id, SpeltOut& found) const {
    if (editor_.IsOutput(id) || editor_[id].trained_range) return false;
    Node* guard = FindGuard(id);
    if (guard == nullptr && editor_.Readers(id).size() != 1) return false;
    Node* node = guard != nullptr ? guard : editor_.Readers(id)[0];
    if (node->frozen || editor_.View(*node).has(ops::kClamp)) return false;
    found.nodes.push_back(node);
    found.is_guarded = found.is_guarded || guard != nullptr;
    if (guard != nullptr || (node->op == &ops::kReshape && KeepsMatrices(*node)))
      return FindMix(node->outputs[0], found);
    found.mix = node;
    return node->op == &ops::kMatMul && node->inputs[ops::kLeft] == id;
  }

  const Editor& editor_;
};

// One operand of a product, or its result: a stack of matrices.
HeadLayout LayoutOf(const Editor& editor, TensorId id, bool rows_first, int32_t heads) {
  const Dims dims = editor[id].dims();
  const Dim batch = FloorDivide(dims.elements(0, dims.rank() - 2), heads);
  return {id,
          {batch, dims.end()[rows_first ? -2 : -1], heads, dims.end()[rows_first ? -1 : -2]},
          {kBatch, kHead, rows_first ? kRow : kElement, rows_first ? kElement : kRow}};
}

class AttentionWriter {
 public:
  AttentionWriter(Editor& editor, const SpeltOut& found, bool assumes_flags)
      : editor_(editor),
        found_(found),
        assumes_flags_(assumes_flags),
        heads_(CountHeads()),
        queries_(Operand(*found.scores, ops::kLeft, true)),
        keys_(Operand(*found.scores, ops::kRight, false)),
        values_(Operand(*found.mix, ops::kRight, true)),
        result_(TraceResult(editor, LayoutOf(editor, found.mix->outputs[0], true, heads_))),
        scale_(found.scale * queries_.scale * keys_.scale) {}

  // No operand may be broadcast along the stack.
  bool CanWrite() const {
    const auto is_whole = [&](const Node* product) {
      const Dims result = editor_[product->outputs[0]].dims();
      return std::ranges::all_of(product->inputs, [&](TensorId id) {
        const Dims own = editor_[id].dims();
        return editor_[id].type == DataType::kFloat32 &&
               own.elements(0, own.rank() - 2) == result.elements(0, result.rank() - 2);
      });
    };
    // A mild level in place of a score is not the same as one that is added to it.
    const auto is_mild = [](const Term& term) {
      return term.level && *term.level > kAbsorbsScores;
    };
    return is_whole(found_.scores) && is_whole(found_.mix) &&
           !IsTransposed(editor_.View(*found_.mix), ops::kLeft) &&
           keys_.extent(kRow) == values_.extent(kRow) && !keys_.extent(kElement).is_open() &&
           !values_.extent(kElement).is_open() &&
           keys_.extent(kRow).value() <= ops::kMaxAttentionKeys &&
           keys_.extent(kElement).value() <= ops::kMaxAttentionDepth && scale_ >= 0x1p-40F &&
           scale_ <= 0x1p20F &&
           (found_.terms.size() == 1 || std::ranges::none_of(found_.terms, is_mild));
  }

  void Write() {
    Node& last = *editor_.Producer(result_.tensor);
    const std::string name = found_.mix->name;
    const std::string result_name = editor_[found_.mix->outputs[0]].name;
    SortTerms();
    editor_.Insert(last, [&](Builder& builder) {
      std::vector<TensorId> inputs = {
          ToOperatorLayout(builder, queries_), ToOperatorLayout(builder, keys_),
          ToOperatorLayout(builder, values_), BuildMask(builder), BuildSum(builder, biases_)};
      while (inputs.back() == kNoTensor) inputs.pop_back();
      Attributes attributes{{ops::kHeads, heads_}, {ops::kScoreScale, scale_}};
      if (!masks_.empty()) attributes.Set(ops::kEmptyRows, ChooseEmptyRows());
      const bool direct =
          result_.is_in_order() && builder.dims(result_.tensor) == result_.OperatorDims();
      // Statistics know its values by that name.
      const TensorId result =
          direct ? result_.tensor : builder.graph().AddTensor({.name = result_name});
      builder.Append({name, &ops::kAttention, inputs, {result}, attributes});
      if (!direct) FromOperatorLayout(builder, result, result_);
    });
    editor_.Remove(last);
  }

 private:
  // Where batch and heads share an axis, some shape on the way to the queries has the heads.
  int32_t CountHeads() const {
    const TensorId queries = found_.scores->inputs[ops::kLeft];
    const Dims dims = editor_[queries].dims();
    if (dims.rank() > 3 && !dims.end()[-3].is_open()) return dims.end()[-3].fixed();
    const Dim stack = dims.elements(0, dims.rank() - 2);
    const bool rows_first = !IsTransposed(editor_.View(*found_.scores), ops::kLeft);
    int steps = 0;
    for (const Node* node = editor_.Producer(queries); node != nullptr && ++steps <= 8;
         node = editor_.Producer(node->inputs[0])) {
      for (const Dim& dim : editor_[node->outputs[0]].dims()) {
        if (dim.is_open() || dim.value() < 2 || FloorDivide(stack, dim) * dim != stack) continue;
        if (TraceOperand(editor_, LayoutOf(editor_, queries, rows_first, dim.fixed()), true)
                .is_in_order())
          return dim.fixed();
      }
    }
    return 1;
  }

  HeadLayout Operand(const Node& product, int side, bool rows_first) const {
    const bool as_stored = rows_first != IsTransposed(editor_.View(product), side);
    return TraceOperand(editor_, LayoutOf(editor_, product.inputs[side], as_stored, heads_),
                        &product == found_.scores);
  }

  // A bias with a huge number in place of some entries is that bias, and a mask.
  bool SplitSelect(const Term& term, const Node& node, std::vector<Term>& terms) const {
    for (const int side : {ops::kIfTrue, ops::kIfFalse}) {
      if (node.op != &ops::kSelect) break;
      const std::optional<float> level =
          ScalarOf(editor_.graph(), node.inputs[ops::kIfTrue + ops::kIfFalse - side]);
      if (!level || *level > kAbsorbsScores || MayBeMask(editor_, node.inputs[side])) continue;
      terms.insert(
          terms.end(),
          {{node.inputs[0], term.scores, term.scale, level, side == ops::kIfTrue, term.permutation},
           {node.inputs[side], term.scores, term.scale, {}, true, term.permutation}});
      return true;
    }
    return false;
  }

  // A sum of a bias and a mask is taken apart, so that the bias can be quantized.
  void SortTerms() {
    constexpr size_t kMostTerms = 16;
    std::vector<Term> terms = found_.terms;
    for (size_t i = 0; i < terms.size(); ++i) {
      const Term term = terms[i];
      const std::optional<FlagMask> flags =
          term.level ? FindFlagsOfCondition(editor_, term.tensor, term.seen)
                     : FindFlagsOfAddend(editor_, term.tensor);
      if (flags && flags->source == kNoTensor) continue;
      const Node* source = flags ? nullptr : UnalteredProducer(editor_, term.tensor);
      if (!flags && !MayBeMask(editor_, term.tensor)) {
        biases_.push_back(term);
      } else if (source != nullptr && source->op == &ops::kTranspose && term.permutation.empty()) {
        const auto permutation = editor_.View(*source).get(ops::kPermutation);
        terms.push_back({.tensor = source->inputs[0],
                         .scores = term.scores,
                         .scale = term.scale,
                         .permutation = {permutation.begin(), permutation.end()}});
      } else if (source != nullptr && SplitSelect(term, *source, terms)) {
        continue;
      } else if (source != nullptr && source->op == &ops::kAdd && terms.size() < kMostTerms) {
        for (const TensorId id : source->inputs) {
          terms.push_back(term);
          terms.back().tensor = id;
        }
      } else {
        masks_.push_back(term);
        flags_ = flags;
      }
    }
    if (masks_.size() != 1 || !CanUseFlags()) flags_.reset();
  }

  float MaskLevel() const { return masks_[0].level.value_or(flags_->level); }

  // Where a mild mask hides a whole row, the float model keeps some digits of the scores.
  bool CanUseFlags() const {
    if (!flags_ || MaskLevel() * masks_[0].scale > kMildestMask / 10) return false;
    return assumes_flags_ || masks_[0].level || (flags_->is_exact && MaskLevel() <= kAbsorbsScores);
  }

  ops::EmptyRows ChooseEmptyRows() const {
    using enum ops::EmptyRows;
    if (!flags_) return found_.is_guarded ? kZero : kUnmasked;
    if (MaskLevel() == -INFINITY) return kZero;
    return masks_[0].level || MaskLevel() <= kAbsorbsScores ? kUniform : kUnmasked;
  }

  // As [batch or 1, heads or 1, rows or 1, keys].
  TensorId ToFourAxes(Builder& builder, TensorId id, const Term& term) const {
    const Dims& scores = term.scores;
    Dims own = builder.dims(id);
    if (!term.permutation.empty()) {
      own.insert(own.begin(), term.permutation.size() - own.size(), 1);
      id = builder.Transpose(builder.Reshape(id, own), term.permutation);
      own = builder.dims(id);
    }
    own.insert(own.begin(), scores.size() - own.size(), 1);
    const int stack = scores.rank() - 2;
    const bool has_head_axis = stack > 0 && scores[stack - 1] == heads_;
    const int shared = has_head_axis ? stack - 1 : stack;
    const bool varies = own.elements(0, shared) != 1;
    Dims whole = own;
    if (varies) std::copy_n(scores.begin(), shared, whole.begin());
    whole.back() = scores.back();
    if (whole != own) id = builder.BroadcastTo(id, whole);
    const Dims wanted = {varies ? keys_.extent(kBatch) : 1,
                         has_head_axis ? own[shared] : (varies ? heads_ : 1), whole.end()[-2],
                         whole.back()};
    return builder.dims(id) == wanted ? id : builder.Reshape(id, wanted);
  }

  TensorId BuildSum(Builder& builder, const std::vector<Term>& terms) const {
    TensorId sum = kNoTensor;
    for (const Term& term : terms) {
      TensorId own = term.tensor;
      if (term.level) {
        const TensorId passed = builder.Constant({}, {0});
        const TensorId hidden = builder.Constant({}, {*term.level});
        own = builder.Select(own, term.seen ? passed : hidden, term.seen ? hidden : passed);
      }
      if (term.scale != 1) own = builder.Add(ops::kMul, {own, builder.Constant({}, {term.scale})});
      own = ToFourAxes(builder, own, term);
      sum = sum == kNoTensor ? own : builder.Add(ops::kAdd, {sum, own});
    }
    return sum;
  }

  TensorId BuildMask(Builder& builder) const {
    if (!flags_) return BuildSum(builder, masks_);
    return ToFourAxes(builder, flags_->Build(builder), masks_[0]);
  }

  Editor& editor_;
  const SpeltOut& found_;
  bool assumes_flags_;
  int32_t heads_;
  HeadLayout queries_;
  HeadLayout keys_;
  HeadLayout values_;
  HeadLayout result_;
  float scale_;
  std::vector<Term> biases_;
  std::vector<Term> masks_;
  std::optional<FlagMask> flags_;  // Of the only mask.
};

}  // namespace

void RecognizeAttention(Graph& graph, const AttentionOptions& options) {
  bool found_any = false;
  {
    Editor editor(graph);
    editor.ForEach([&](Node& node) {
      if (node.op != &ops::kSoftmax) return;
      const std::optional<SpeltOut> found = AttentionMatcher(editor).Match(node);
      if (!found || (options.may_fuse && !options.may_fuse(found->nodes))) return;
      if (AttentionWriter writer(editor, *found, options.assumes_flags); writer.CanWrite()) {
        writer.Write();
        found_any = true;
      }
    });
  }
  if (!found_any) return;
  RemoveDeadNodes(graph);
  MergeDuplicates(graph);  // Each layer has built the same mask.
}

}  // namespace octavo::passes
