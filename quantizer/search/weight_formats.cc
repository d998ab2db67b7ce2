#include "quantizer/search/weight_formats.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <random>

#include "data/open_samples.h"
#include "graph/edit/cache.h"
#include "graph/edit/open_axes.h"
#include "hosted/heap.h"
#include "quantizer/calibration/row_weights.h"
#include "quantizer/calibration/texts.h"
#include "quantizer/gradients/tape.h"
#include "quantizer/rewrite/blocks.h"
#include "quantizer/rewrite/weights.h"
#include "quantizer/verify/next_tokens.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

using Eigen::ArrayXf;
using Eigen::MatrixXf;
using training::Tape;

struct WeightFormat {
  int bits;
  int32_t block;
  double bytes = 0;
  double divergence = 0;
};

// A constant that layers multiply by, or that rows are looked up in, or both.
class WeightMatrix {
 public:
  explicit WeightMatrix(const Tensor& tensor)
      : depth_(tensor.shape[1]),
        in_layers_(ArrayXf::Zero(tensor.shape[0])),
        in_lookups_(in_layers_) {}

  void Add(const Node& reader, Tape& tape) {
    const std::span<const float> gradient = tape.gradient(reader.outputs[0]);
    if (reader.op == &ops::kFullyConnected) return AddLayer(tape.value(reader.inputs[0]), gradient);
    const TensorId indices = reader.inputs[ops::kIndices];
    const Floats rows = ToReal(tape.graph().View(indices), tape.stored(indices));
    for (size_t i = 0; i < rows.size(); ++i) {
      const int64_t row = (static_cast<int64_t>(rows[i]) + in_lookups_.size()) % in_lookups_.size();
      in_lookups_[row] += ArrayXf::Map(&gradient[i * depth_], depth_).square().sum();
    }
  }

  // Fills in the formats' divergences, summed over the tokens.
  void Estimate(std::span<const float> values, std::span<WeightFormat> formats) const {
    const auto weights = RowMajorMatrix::Map(values.data(), in_layers_.size(), depth_);
    ArrayXf importance = ArrayXf::Ones(depth_);
    const float left = grams_.empty() ? 0 : LeftByFitting(importance);
    // Rows are drawn by how much their errors count, so that a few can speak for all.
    const ArrayXf counts = (left * in_layers_ + in_lookups_) / 2;
    const ArrayXf shares = counts * weights.rowwise().squaredNorm().array();
    const double total = shares.cast<double>().sum();
    if (!(total > 0) || !std::isfinite(total)) return;
    MatrixXf rows(kRowsAtOnce, depth_);
    double passed = 0;
    for (int64_t i = 0, row = 0; i < kRowsAtOnce; ++i) {
      const double wanted = total * (static_cast<double>(i) + 0.5) / kRowsAtOnce;
      for (; row + 1 < shares.size() && passed + shares[row] < wanted; ++row) passed += shares[row];
      rows.row(i) = weights.row(row).normalized();
    }
    for (WeightFormat& format : formats) {
      const CodeRange codes = WeightCodes({.weight_bits = format.bits, .range = {}});
      const ArrayXf scales = ChooseRowScales(rows, codes);
      const int64_t block = format.block > 0 ? format.block : depth_;
      for (int64_t k = 0; k < depth_; k += block) {
        format.divergence +=
            total / static_cast<double>(depth_) *
            ChooseFactors(rows.middleCols(k, block), scales, importance.segment(k, block), codes)
                .errors.mean();
      }
    }
  }

 private:
  // So few tokens show the correlations only among so many inputs.
  static constexpr int64_t kGramSize = 192;

  void AddLayer(std::span<const float> inputs, std::span<const float> gradient) {
    const int64_t tokens = std::ssize(inputs) / depth_;
    MatrixXf rows = MatrixXf::Map(inputs.data(), depth_, tokens);
    const Eigen::VectorXf weights = RowWeights(rows.colwise().norm().transpose(), kLargestToken);
    if (tokens > 1) rows.colwise() -= (rows * weights.cwiseAbs2() / weights.squaredNorm()).eval();
    rows *= weights.asDiagonal();
    in_layers_ += (MatrixXf::Map(gradient.data(), in_layers_.size(), tokens).cwiseAbs2() *
                   rows.colwise().squaredNorm().transpose())
                      .array();
    for (int64_t first = 0; first < depth_; first += kGramSize) {
      const int64_t size = std::min(kGramSize, depth_ - first);
      if (std::ssize(grams_) == first / kGramSize) grams_.emplace_back(MatrixXf::Zero(size, size));
      grams_[first / kGramSize].selfadjointView<Eigen::Lower>().rankUpdate(
          rows.middleRows(first, size));
    }
  }

  // Compensated rounding leaves of each input's variance what the others do not predict. Gives the
  // share of the whole that this is, and each input's part over the mean.
  float LeftByFitting(ArrayXf& importance) const {
    constexpr float kDamping = 0.01F;
    ArrayXf left(depth_);
    float whole = 0;
    for (int64_t i = 0; i < std::ssize(grams_); ++i) {
      MatrixXf gram = grams_[i];
      whole += gram.trace();
      gram.diagonal().array() += kDamping * gram.diagonal().mean();
      left.segment(i * kGramSize, gram.rows()) = gram.llt().matrixLLT().diagonal().cwiseAbs2();
    }
    if (!left.allFinite() || !(left.sum() > 0)) return 1;
    importance = left / left.mean();
    return left.sum() / whole;
  }

  int64_t depth_;
  // By row: twice the divergence that a mean square error of 1 in its weights causes.
  ArrayXf in_layers_;
  ArrayXf in_lookups_;
  std::vector<MatrixXf> grams_;
};

struct Candidate {
  WeightMatrix matrix;
  std::vector<const Node*> readers = {};
  std::vector<WeightFormat> formats = {};  // The smallest first.
  size_t chosen = 0;
};

std::vector<WeightFormat> ListFormats(const Shape& shape, const ResolvedNode& settings) {
  std::vector<WeightFormat> formats;
  for (const int size : {128, 64, kLeastBlock}) {
    NodeSettings own = settings;
    if (settings.block_is_default) own.block_size = size;
    const int32_t block = BlockOf(own, shape[1]);
    if (formats.empty() || formats.back().block != block) formats.push_back({4, block});
  }
  if (!settings.bits_by_rule) formats.push_back({8, 0});
  for (WeightFormat& format : formats)
    format.bytes =
        shape.elements() * (format.bits / 8.0 + (format.block > 0 ? 1.0 / format.block : 0));
  return formats;
}

std::map<TensorId, Candidate> FindCandidates(const Graph& graph, const ResolvedRecipe& recipe) {
  std::map<TensorId, Candidate> candidates;
  for (const Node& node : graph.nodes) {
    const bool is_layer = node.op == &ops::kFullyConnected && HasFloatWeights(graph, node);
    const bool looks_up = node.op == &ops::kGather && IsFloatConstant(graph, node.inputs[0]) &&
                          graph[node.inputs[0]].shape.rank() == 2 &&
                          GraphNode(graph, node).get(ops::kAxis) == 0;
    const ResolvedNode& settings = recipe[node];
    if (!(is_layer || looks_up) || settings.weight_bits != 4 ||
        settings.activations != Precision::kInt8)
      continue;
    const TensorId id = node.inputs[is_layer ? ops::kFilter : 0];
    Candidate& candidate =
        candidates.try_emplace(id, Candidate{WeightMatrix(graph[id])}).first->second;
    candidate.readers.push_back(&node);
    candidate.formats = ListFormats(graph[id].shape, settings);  // A tied table's layer comes last.
  }
  return candidates;
}

void SeedScores(Tape& tape, std::mt19937& random) {
  const TensorId id = tape.graph().outputs[0];
  const int64_t vocabulary = tape.graph()[id].shape.last();
  const Floats all_roots = RootProbabilities(tape.value(id), vocabulary);
  for (size_t at = 0; at < all_roots.size(); at += vocabulary) {
    const auto roots = ArrayXf::Map(&all_roots[at], vocabulary);
    auto gradient = ArrayXf::Map(&tape.gradient(id)[at], vocabulary);
    for (int64_t i = 0; i < vocabulary; ++i) gradient[i] = random() % 2 == 0 ? roots[i] : -roots[i];
    gradient -= roots.square() * gradient.sum();  // What all scores share changes no probability.
  }
}

// Gives the number of tokens. A tape holds all values and gradients, so the windows are short.
int64_t MeasureCandidates(Calibrated& calibrated, std::map<TensorId, Candidate>& candidates) {
  constexpr int32_t kLength = 128;
  constexpr int64_t kTokens = 640;
  constexpr int64_t kMostWindows = 24;
  const Calibration& calibration = calibrated.calibration;
  const int32_t batch = calibrated.graph[calibrated.graph.inputs[0]].shape[0];
  const Texts windows =
      Texts::Windows(calibrated.graph, *calibration.samples, std::max(kLength / batch, 2));
  Graph graph = FixedAt(calibrated.graph, UsualExtents(calibrated.graph, windows));
  ShortenContext(graph, graph[graph.inputs[0]].shape.last());  // The tape copies the cache too.
  const OwnedModel model = Compile(graph);
  model.ShareConstantsWith(graph);
  model.ShareConstantsWith(calibrated.graph);
  ReleaseFreeMemory();
  Tape tape(graph, calibration.threads, model);

  const TensorView input = graph.View(graph.inputs[0]);
  std::vector<size_t> long_enough;
  for (size_t i = 0; i < windows.size(); ++i) {
    if (windows.ShapeOf(i, 0).value_or(Shape()).last() >= input.shape.last())
      long_enough.push_back(i);
  }
  const std::vector<size_t> chosen = SpreadIndices(
      long_enough.size(), std::clamp<int64_t>(kTokens / input.elements(), 1, kMostWindows));
  std::mt19937 random(chosen.size());
  for (size_t i = 0; i < chosen.size(); ++i) {
    std::array inputs = {Bytes(input.bytes())};
    windows.Read(long_enough[chosen[i]], 0, input, inputs[0]);
    tape.Forward(inputs);
    SeedScores(tape, random);
    tape.Backpropagate();
    for (auto& [id, candidate] : candidates) {
      for (const Node* reader : candidate.readers) candidate.matrix.Add(*reader, tape);
    }
    if (calibration.progress) calibration.progress("ranking layers", i + 1, chosen.size());
  }
  return std::ssize(chosen) * input.elements();
}

// Takes the step that saves most for its bytes, while one is worth `least` and fits the budget.
void Spend(std::map<TensorId, Candidate>& candidates, double bytes, double least) {
  while (true) {
    Candidate* best = nullptr;
    size_t step = 0;
    double most = least;
    for (auto& [id, candidate] : candidates) {
      const WeightFormat& now = candidate.formats[candidate.chosen];
      for (size_t i = candidate.chosen + 1; i < candidate.formats.size(); ++i) {
        const double cost = candidate.formats[i].bytes - now.bytes;
        const double worth = (now.divergence - candidate.formats[i].divergence) / cost;
        if (cost <= bytes && worth > most)
          std::tie(best, step, most) = std::tuple(&candidate, i, worth);
      }
    }
    if (best == nullptr) return;
    bytes -= best->formats[step].bytes - best->formats[best->chosen].bytes;
    best->chosen = step;
  }
}

}  // namespace

void ChooseWeightFormats(Calibrated& calibrated, double extra_bits) {
  // One more bit for every weight slows generation by a fifth, so it must save this much
  // divergence.
  constexpr double kWorthOfBit = 0.005;
  if (calibrated.calibration.samples == nullptr || extra_bits == 0) return;
  const Graph& graph = calibrated.graph;
  std::map<TensorId, Candidate> candidates = FindCandidates(graph, calibrated.recipe);
  if (candidates.empty()) return;
  const auto tokens = static_cast<double>(MeasureCandidates(calibrated, candidates));
  ReleaseFreeMemory();
  double bytes_per_bit = 0;
  double spent = 0;
  for (auto& [id, candidate] : candidates) {
    candidate.matrix.Estimate(graph[id].values<float>(), candidate.formats);
    bytes_per_bit += graph[id].shape.elements() / 8.0;
    spent += candidate.formats[0].bytes;
  }
  Spend(candidates, (4 + extra_bits) * bytes_per_bit - spent, kWorthOfBit * tokens / bytes_per_bit);
  for (const auto& [id, candidate] : candidates) {
    for (const Node* reader : candidate.readers) {
      calibrated.recipe.Edit(*reader).weight_bits = candidate.formats[candidate.chosen].bits;
      calibrated.recipe.Edit(*reader).block_size = candidate.formats[candidate.chosen].block;
    }
  }
}

}  // namespace octavo
