#include "quantizer/fit/fit.h"

#include <algorithm>
#include <random>
#include <set>

#include "graph/edit/cache.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "quantizer/calibration/row_weights.h"
#include "quantizer/calibration/texts.h"
#include "quantizer/fit/dense.h"
#include "quantizer/fit/least_squares.h"
#include "quantizer/fit/sweep.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/cached_attention.h"
#include "runtime/ops/embedding.h"
#include "runtime/ops/normalize.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

constexpr size_t kMemoryBudget = 96 << 20;  // For the float model's activations.

// Whether any node reads state that is not fresh, which running one node at a time cannot show.
bool StateFeedsBack(const Graph& graph, bool stream) {
  std::set<TensorId> written;
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs, [&](TensorId id) { return written.contains(id); }))
      return true;
    // Attention has its cache to itself.
    if (node.op->family->writes_state && node.op != &ops::kCachedAttention)
      written.insert(node.inputs[0]);
  }
  return stream && !written.empty();
}

// The inputs of a layer in each sample.
struct LayerInputs {
  const Sweep& sweep;
  TensorView tensor;
};

class LayerFitter {
 public:
  LayerFitter(const ops::Convolution& shape, LayerWeights weights, const NodeSettings& settings,
              int threads)
      : settings_(settings), shape_(shape), weights_(std::move(weights)), products_(threads) {}

  // `shapes` has the geometry in each sample. The first half of the windows come from even samples.
  void Observe(std::span<const ops::Convolution> shapes, const LayerInputs& found,
               const LayerInputs& exact) {
    constexpr int64_t kWindowsAtOnce = 512;
    constexpr int64_t kMostValues = 6 << 20;
    const int64_t depth = shape_.depth();
    const int64_t wanted = std::min(
        std::clamp<int64_t>(48 * depth, 8192, 32768),
        std::max<int64_t>(kMostValues / shape_.groups / (depth + 3 * shape_.group_outputs()), 256));
    std::vector<std::pair<size_t, int32_t>> windows;  // Each is a sample and a pixel.
    std::array<int64_t, 2> halves = {};
    std::mt19937 random(shapes.size());
    for (const size_t half : {0, 1}) {
      for (size_t sample = half; sample < shapes.size(); sample += 2) {
        const auto& [rows, columns] = shapes[sample].window;
        const int64_t pixels = int64_t{shapes[sample].batch} * rows.output * columns.output;
        const int64_t each = std::min(pixels, wanted / std::ssize(shapes) + 1);
        // One pixel from each of equal stretches.
        for (int64_t i = 0; i < each; ++i)
          windows.emplace_back(sample,
                               each == pixels ? i : (i * pixels + random() % pixels) / each);
        halves[half] += each;
      }
    }
    for (int32_t g = 0; g < shape_.groups; ++g) fits_.emplace_back(Group(g), halves, products_);

    const int64_t count = std::ssize(windows);
    std::vector found_windows(fits_.size(), Matrix(depth, std::min(kWindowsAtOnce, count)));
    std::vector exact_windows = found_windows;
    for (int64_t i = 0; i < count; ++i) {
      const auto [sample, pixel] = windows[i];
      const int64_t column = i % kWindowsAtOnce;
      ReadWindow(shapes[sample], found.tensor, found.sweep.Value(sample, found.tensor.id), pixel,
                 column, found_windows);
      ReadWindow(shapes[sample], exact.tensor, exact.sweep.Value(sample, exact.tensor.id), pixel,
                 column, exact_windows);
      if (column + 1 < kWindowsAtOnce && i + 1 < count) continue;
      for (size_t g = 0; g < fits_.size(); ++g)
        fits_[g].Add(found_windows[g].leftCols(column + 1), exact_windows[g].leftCols(column + 1));
    }
  }

  void EvenOutWindows(float largest) {
    for (LinearFit& fit : fits_) fit.EvenOutWindows(largest);
  }

  void Apply(Graph& graph, Node& node) {
    Tensor& filter = graph[node.inputs[ops::kFilter]];
    Floats scales = filter.quantization.scales;
    const int32_t outputs = shape_.group_outputs();
    if (!settings_.compensated_rounding)
      ToReal(graph.View(node.inputs[ops::kFilter]), *filter.data, weights_.filter);
    for (int32_t g = 0; g < shape_.groups; ++g) {
      if (settings_.compensated_rounding) {
        const bool own = scales.size() > 1;
        Eigen::ArrayXf group_scales = Eigen::ArrayXf::Constant(outputs, scales[0]);
        if (own) group_scales = Eigen::ArrayXf::Map(&scales[g * outputs], outputs);
        Group(g) = fits_[g].RoundWithCompensation(group_scales, own, WeightCodes(settings_));
        if (own) Eigen::ArrayXf::Map(&scales[g * outputs], outputs) = group_scales;
      }
      // Compensation leaves the mean to the bias, so it needs the correction too.
      Eigen::VectorXf::Map(&weights_.bias[g * outputs], outputs) +=
          fits_[g].BiasShifts(Group(g)).cast<float>();
    }
    filter = QuantizeFilter(filter, *node.op, weights_.filter, scales, settings_);
    Lower(graph, node);

    const TensorView bias = graph.View(InputOf(node, ops::kBias));
    if (bias.present() && !bias.is_constant()) return;
    const std::string name = node.name + "/bias";
    const Quantization& input = graph[node.inputs[0]].quantization;
    Tensor corrected = input.empty()
                           ? FloatBias(name, weights_.bias)
                           : QuantizeBias(name, weights_.bias, scales, input.scales[0], bias.type);
    node.inputs.resize(3);
    node.inputs[ops::kBias] = graph.AddTensor(std::move(corrected));
  }

 private:
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

  Eigen::Map<Matrix, 0, Strides> Group(int32_t group) {
    return {&weights_(group * shape_.group_outputs(), 0), shape_.depth(), shape_.group_outputs(),
            Strides(static_cast<int64_t>(weights_.IndexOf(1, 0)),
                    static_cast<int64_t>(weights_.IndexOf(0, 1)))};
  }

  const NodeSettings& settings_;
  ops::Convolution shape_;
  LayerWeights weights_;
  Products products_;
  std::vector<LinearFit> fits_;
};

// Layers that are fitted together, by their indices in the float graph and in the quantized one.
struct LayerGroup {
  std::vector<std::pair<size_t, size_t>> layers;
  bool dense;  // They are for DenseFitter. Any other layer is alone.
};

std::vector<LayerGroup> FindLayers(const Graph& source, const Plan& plan,
                                   const Rewritten& rewritten) {
  const Graph& graph = rewritten.graph;
  const bool is_decoder = IsDecoder(source);
  // Layers that share a filter would each want their own, and it names only the first of them.
  std::map<TensorId, int> reads;
  for (const Node& node : graph.nodes) {
    if (is_decoder && node.op == &ops::kEmbedding) continue;
    for (const TensorId id : node.inputs) ++reads[id];
  }
  std::vector<LayerGroup> groups;
  std::map<std::pair<TensorId, TensorId>, size_t> by_input;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto origin = rewritten.layers.find(InputOf(node, ops::kFilter));
    if (origin == rewritten.layers.end() || node.op->family != &ops::kWeightedSumFamily) continue;
    const Node& original = source.nodes[origin->second];
    const NodeSettings& settings = plan.nodes[origin->second].settings;
    if (graph[node.inputs[0]].kind != TensorKind::kActivation || reads[origin->first] > 1 ||
        source[original.inputs[0]].kind != TensorKind::kActivation ||
        !(settings.bias_correction || settings.compensated_rounding) ||
        LayerWeights(source, original).KeepsSign())  // Fitting would bring in negative weights.
      continue;
    const bool dense =
        graph[origin->first].quantization.block > 0 ||
        (is_decoder && node.op == &ops::kFullyConnected && HasFloatWeights(source, original) &&
         graph[node.inputs[0]].quantization.empty());
    const size_t group =
        dense ? by_input.try_emplace({original.inputs[0], node.inputs[0]}, groups.size())
                    .first->second
              : groups.size();
    if (group == groups.size()) groups.push_back({{}, dense});
    groups[group].layers.emplace_back(origin->second, i);
  }
  return groups;
}

// The tensors whose rows matter at their own scales: all but those that only norms read.
std::set<TensorId> FindReadAtScale(const Graph& graph) {
  std::set<TensorId> read(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    if (!node.op->traits.ignores_row_scale) read.insert(node.inputs.begin(), node.inputs.end());
  }
  return read;
}

// Rounding to 8 bits leaves little to gain from more.
int64_t TokensToFit(const Plan& plan) {
  const auto is_narrow = [](const NodePlan& node) { return node.settings.weight_bits == 4; };
  return std::ranges::any_of(plan.nodes, is_narrow) ? 12288 : 5120;
}

Graph Fit(const Graph& source, const Plan& plan, Calibration calibration,
          const Rewritten& rewritten) {
  Graph graph = rewritten.graph;
  if (StateFeedsBack(source, calibration.streaming.enabled)) return graph;
  const std::vector<LayerGroup> groups = FindLayers(source, plan, rewritten);
  if (groups.empty()) return graph;

  std::optional<SampleSubset> texts;
  if (IsDecoder(source))
    calibration.samples = &texts.emplace(WithinTokens(*calibration.samples, TokensToFit(plan)));
  // Small models can afford more samples, and their layers get few windows from each.
  const size_t limit = texts ? texts->size()
                             : std::min({SamplesWithin(source, 3e10, 192),
                                         SamplesWithin(source, 2e11, 48), size_t{2048}});
  const bool has_attention = std::ranges::count(source.nodes, &ops::kAttention, &Node::op) > 0;
  const std::set<TensorId> read_at_scale = FindReadAtScale(source);
  const SampleInputs inputs(source, calibration, limit);
  Sweep exact(source, inputs, calibration.threads);
  Sweep found(graph, inputs, calibration.threads);
  const std::vector<size_t> samples = exact.SamplesThatFit(texts ? SIZE_MAX : kMemoryBudget);
  std::optional<DenseFitter> dense;
  for (size_t done = 0; done < groups.size(); ++done) {
    const auto [source_index, index] = groups[done].layers[0];
    const Node& original = source.nodes[source_index];
    Node& node = graph.nodes[index];
    exact.RunUpTo(source_index, samples[source_index]);
    found.RunUpTo(index, samples[source_index]);
    std::map<Ints, ops::Convolution> known;
    std::vector<ops::Convolution> shapes;
    for (size_t i = 0; i < samples[source_index]; ++i) {
      const auto [entry, added] = known.try_emplace(inputs.Extents(i));
      if (added) entry->second = ConvolutionAt(source, original, entry->first);
      shapes.push_back(entry->second);
    }
    if (groups[done].dense) {
      std::vector<DenseLayer> layers;
      for (const auto& [from, to] : groups[done].layers)
        layers.push_back({source.nodes[from], graph.nodes[to], plan.nodes[from].settings});
      if (!dense) dense.emplace(source, graph, exact, found, calibration.threads);
      dense->Fit(layers, shapes);
    } else {
      LayerFitter fitter(ops::ReadConvolution(GraphNode(source, original)),
                         LayerWeights(source, original), plan.nodes[source_index].settings,
                         calibration.threads);
      fitter.Observe(shapes, {found, graph.View(node.inputs[0])},
                     {exact, source.View(original.inputs[0])});
      if (!read_at_scale.contains(original.outputs[0])) {
        fitter.EvenOutWindows(kLargestBeforeNorm);
      } else if (has_attention && node.op == &ops::kFullyConnected) {
        fitter.EvenOutWindows(kLargestRow);
      }
      fitter.Apply(graph, node);
    }
    if (calibration.progress) calibration.progress("fitting layers", done + 1, groups.size());
  }
  return graph;
}

}  // namespace

Graph FitLayers(const Calibrated& calibrated, const Plan& plan, const Rewritten& rewritten,
                const PassObserver& observer) {
  if (calibrated.calibration.samples == nullptr) return rewritten.graph;
  Graph graph = Fit(calibrated.graph, plan, calibrated.calibration, rewritten);
  if (observer) observer("fit layers", graph);
  return graph;
}

}  // namespace octavo
