#include "quantizer/verify/next_tokens.h"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <set>

#include "data/open_samples.h"
#include "graph/compile/open_shapes.h"
#include "quantizer/verify/origins.h"
#include "runtime/open/decoder.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

constexpr int64_t kRunLength = 32;
constexpr double kWorstLoss = 700;  // For a row with a NaN. Its exponential is still a double.

bool HasOperator(const Model& model, const Operator& op) {
  for (int i = 0; i < model.node_count(); ++i) {
    if (&model.node(i).op() == &op) return true;
  }
  return false;
}

// The input whose values pick rows of the longest table.
struct TokenInput {
  size_t index = 0;
  int32_t vocabulary = 0;  // 0 if there is no such input.
};

TokenInput FindTokenInput(const Model& model) {
  TokenInput found;
  for (size_t input = 0; input < model.inputs().size(); ++input) {
    std::set<TensorId> copies = {model.inputs()[input]};
    for (int i = 0; i < model.node_count(); ++i) {
      const ModelNode node = model.node(i);
      const Operator& op = node.op();
      if (copies.contains(node.input(0).id) && (op.traits.rearranges || &op == &ops::kCast))
        copies.insert(node.output(0).id);
      if ((&op != &ops::kGather && &op != &ops::kEmbedding) ||
          !copies.contains(node.input(ops::kIndices).id) || node.input(0).shape.rank() != 2)
        continue;
      if (node.input(0).shape[0] > found.vocabulary) found = {input, node.input(0).shape[0]};
    }
  }
  return found;
}

// Another token in second place must leave the first row as it is, and change the second.
bool IsCausal(const OwnedModel& model, size_t output, const TokenInput& tokens,
              const Samples& samples, const RunOptions& options) {
  Runner runner(model, options);
  Feeder feeder(runner, samples, {});
  const auto length = static_cast<size_t>(tokens.vocabulary);
  std::array<Floats, 2> rows;
  for (const size_t changed : {0, 1}) {
    feeder.Feed(0);
    const TensorView input = runner.model().tensor(model->inputs()[tokens.index]);
    if (input.shape.last() < 2) return false;
    Floats ids = ToReal(input, runner.input(tokens.index));
    if (changed == 1) ids[1] = ids[1] == 0 ? 1 : 0;
    FromReal(input, ids, runner.input(tokens.index));
    if (!runner.interpreter().Invoke().ok()) return false;
    rows[changed] = ToReal(runner.model().tensor(model->outputs()[output]), runner.output(output));
    rows[changed].resize(2 * length);
  }
  const auto differs = [&](size_t row) {
    return !std::ranges::equal(std::span(rows[0]).subspan(row * length, length),
                               std::span(rows[1]).subspan(row * length, length));
  };
  return !differs(0) && differs(1);
}

Floats ReadValues(const Samples& samples, size_t sample, size_t input, TensorView& tensor) {
  const Bytes stored = ReadSample(samples, sample, input, tensor);
  return ToReal(tensor, stored);
}

// One row of scores, as a distribution.
struct Softmax {
  void Set(std::span<const float> row) {
    constexpr float kNegligible = -80;  // Past this, exponentials are subnormal and slow.
    const auto scores = Eigen::ArrayXf::Map(row.data(), std::ssize(row));
    const float peak = scores.maxCoeff();
    top = std::ranges::find(row, peak) - row.begin();
    if (top == std::ssize(row)) top = 0;
    logs = (scores - peak).max(static_cast<float>(-kWorstLoss));
    weights = logs.max(kNegligible).exp();
    total = weights.cast<double>().sum();
  }

  double Loss(int32_t token) const { return std::log(total) - logs[token]; }

  Eigen::ArrayXf logs;  // These two are over those of the top token.
  Eigen::ArrayXf weights;
  double total = 1;
  int64_t top = 0;
};

double Bounded(double loss) { return loss < kWorstLoss ? std::max(loss, 0.0) : kWorstLoss; }

}  // namespace

bool ScoresNextTokens(const OwnedModel& model, size_t output, const Samples& samples,
                      const RunOptions& options) {
  const bool has_cache = ContextOf(*model) > 0;
  if (!has_cache && !HasOperator(*model, ops::kAttention) &&
      !(HasOperator(*model, ops::kMatMul) && HasOperator(*model, ops::kSoftmax)))
    return false;
  const TokenInput tokens = FindTokenInput(*model);
  const TensorView scores = model->tensor(model->outputs()[output]);
  if (tokens.vocabulary < 2 || scores.shape.rank() < 2 || scores.shape.last() != tokens.vocabulary)
    return false;
  const Origin origin = FindOrigins(*model, scores.id)[0];
  if (origin == Origin::kSoftmax || origin == Origin::kLogistic || origin == Origin::kChoice)
    return false;
  const TensorView input = model->tensor(model->inputs()[tokens.index]);
  return has_cache || (scores.elements() / tokens.vocabulary == input.elements() &&
                       IsCausal(model, output, tokens, samples, options));
}

bool HasOnlyLoneTokens(const Model& model, const Samples& samples) {
  const TokenInput input = FindTokenInput(model);
  const Shape stored = model.tensor(model.inputs()[input.index]).shape;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples.ShapeOf(i, input.index).value_or(stored).last() > 1) return false;
  }
  return true;
}

Ints ReadNextTokens(const Model& model, const Samples& samples, size_t sample, size_t rows) {
  const TokenInput input = FindTokenInput(model);
  if (input.vocabulary == 0) return {};
  TensorView tensor = model.tensor(model.inputs()[input.index]);
  const Floats tokens = ReadValues(samples, sample, input.index, tensor);
  Floats mask(tokens.size(), 1);
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    TensorView other = model.tensor(model.inputs()[i]);
    if (std::string_view(other.name).find("attention_mask") == std::string_view::npos) continue;
    if (Floats own = ReadValues(samples, sample, i, other); other.shape == tensor.shape)
      mask = std::move(own);
  }
  // A decoder may score only the last tokens of each text.
  const size_t length = tensor.shape.rank() == 0 ? 1 : tensor.shape.last();
  const size_t texts = tokens.size() / length;
  if (rows % texts != 0 || rows > tokens.size()) return {};
  Ints next;
  for (size_t end = length; end <= tokens.size(); end += length) {
    for (size_t i = end - rows / texts; i < end; ++i) {
      const bool known = i + 1 < end && mask[i + 1] != 0 && tokens[i + 1] >= 0;
      const int32_t token = known ? SaturatingCast<int32_t>(tokens[i + 1]) : kUnknownToken;
      next.push_back(mask[i] == 0 ? kPadding : token);
    }
  }
  return next;
}

void TokenErrors::Mean::Add(double value) {
  sum_ += value;
  run_ += value;
  if (++count_ % kRunLength == 0) runs_.Add(std::exchange(run_, 0) / kRunLength);
}

TokenMean TokenErrors::Mean::Result() const {
  const double mean = sum_ / static_cast<double>(std::max<int64_t>(count_, 1));
  return {mean, runs_.count > 1 ? std::sqrt(runs_.variance() / runs_.count) : std::abs(mean)};
}

void TokenErrors::Add(std::span<const float> expected, std::span<const float> found,
                      size_t vocabulary, std::span<const int32_t> next) {
  Softmax first;
  Softmax second;
  for (size_t row = 0; row < expected.size() / vocabulary; ++row) {
    const int32_t token = next.empty() ? kUnknownToken : next[row];
    if (token == kPadding) continue;
    first.Set(expected.subspan(row * vocabulary, vocabulary));
    second.Set(found.subspan(row * vocabulary, vocabulary));
    const double gap = (first.weights * (first.logs - second.logs)).cast<double>().sum();
    divergence_.Add(Bounded(gap / first.total + std::log(second.total / first.total)));
    changes_ += first.top != second.top ? 1 : 0;
    clear_changes_ += first.logs[second.top] < -1 ? 1 : 0;
    if (token < 0 || static_cast<size_t>(token) >= vocabulary) continue;
    first_loss_.Add(Bounded(first.Loss(token)));
    added_loss_.Add(Bounded(second.Loss(token)) - Bounded(first.Loss(token)));
  }
}

TokenResult TokenErrors::Result() const {
  const auto rows = static_cast<double>(std::max<int64_t>(divergence_.count(), 1));
  TokenResult result{divergence_.count(), divergence_.Result(),
                     1 - static_cast<double>(changes_) / rows,
                     static_cast<double>(clear_changes_) / rows};
  if (first_loss_.count() == 0) return result;
  const double loss = first_loss_.Result().value;
  const TokenMean added = added_loss_.Result();
  result.perplexities = {std::exp(loss), std::exp(loss + added.value), added};
  return result;
}

Floats RootProbabilities(std::span<const float> scores, size_t vocabulary) {
  Floats roots(scores.size());
  Softmax row;
  for (size_t at = 0; at + vocabulary <= scores.size(); at += vocabulary) {
    row.Set(scores.subspan(at, vocabulary));
    if (!std::isfinite(row.total)) continue;
    Eigen::ArrayXf::Map(&roots[at], row.weights.size()) =
        row.weights.sqrt() / static_cast<float>(std::sqrt(row.total));
  }
  return roots;
}

}  // namespace octavo
