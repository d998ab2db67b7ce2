#include "quantizer/calibration/smooth.h"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>

#include "data/as_floats.h"
#include "graph/edit/cache.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "quantizer/calibration/row_weights.h"
#include "quantizer/calibration/sample_inputs.h"
#include "quantizer/calibration/texts.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

using Vector = Eigen::ArrayXf;
using Columns = Eigen::ArrayXXf;  // A column for each row of a tensor, or each output of a layer.

bool IsSmoothed(const Graph& graph, const Node& node, const ResolvedRecipe& recipe) {
  const ResolvedNode& settings = recipe[node];
  const Tensor& input = graph[node.inputs[0]];
  return node.op == &ops::kFullyConnected && settings.row_scales && settings.equalize &&
         settings.per_channel && !settings.ignored && !node.frozen &&
         HasFloatWeights(graph, node) && input.kind == TensorKind::kActivation &&
         !input.trained_range && input.dims().last() == graph[node.inputs[ops::kFilter]].shape[1] &&
         !LayerWeights(graph, node).KeepsSign();
}

// Some rows of each tensor, evenly spread over the samples.
std::map<TensorId, Floats> SampleRows(const Graph& graph, const Calibration& calibration,
                                      std::map<TensorId, Floats> rows) {
  constexpr size_t kRows = 384;
  constexpr int32_t kWindow = 128;
  std::optional<Texts> windows;
  if (IsDecoder(graph)) windows = Texts::Windows(graph, *calibration.samples, kWindow);
  const SampleSubset samples =
      windows ? WithinTokens(*windows, 12 * kWindow)
              : SomeSamples(*calibration.samples, std::min(SamplesWithin(graph, 4e10, 12), kRows),
                            calibration.streaming);
  Observe(graph, {&samples, calibration.streaming, calibration.threads, calibration.progress},
          "smoothing", [&](size_t sample, TensorId id, std::span<const std::byte> stored) {
            const auto found = rows.find(id);
            if (found == rows.end()) return;
            const size_t length = graph[id].shape.last();
            const size_t count = AsFloats(stored).size() / length;
            const size_t taken = std::min(count, kRows / samples.size() + 1);
            for (size_t i = 0; i < taken; ++i) {
              const size_t row = (i * count / taken + sample) % count;
              const float* values = &AsFloats(stored)[row * length];
              found->second.insert(found->second.end(), values, values + length);
            }
          });
  return rows;
}

// Each over their median. A channel that is small in the samples may not be in other data, so it is
// lifted only a little.
Vector Relative(const Vector& sizes) {
  return (sizes / std::max(Median(sizes), 1e-20F)).max(0.5F).min(1024.0F);
}

// x * gains + shifts
struct Smoothing {
  Vector gains;
  Vector shifts;
};

class SmoothingSearch {
 public:
  SmoothingSearch(Columns rows, const Columns& weights, const NodeSettings& settings)
      : rows_(std::move(rows)),
        sizes_(weights.abs()),
        row_weights_(RowWeights(rows_.matrix().colwise().norm().transpose())),
        means_((rows_.matrix() * row_weights_.square().matrix()) / row_weights_.square().sum()),
        deviations_((rows_.colwise() - means_).rowwise() * row_weights_.transpose()),
        variances_(deviations_.square().rowwise().mean()),
        weight_powers_(sizes_.square().rowwise().sum()),
        weight_steps_(settings.weight_bits == 4 ? 7 : 127),
        block_(BlockOf(settings, static_cast<int32_t>(weights.rows()))) {}

  // Empty unless it is worth its two operations for each element.
  std::optional<Smoothing> Run() const {
    constexpr float kLeastGain = 1.12F;  // Half a decibel.
    // The powers of the channels' spreads, and of their weights' sizes.
    constexpr std::pair<float, float> kStrengths[] = {
        {0, 0}, {0.25F, 0}, {0.25F, 0.25F}, {0.5F, 0}, {0.5F, 0.5F}, {0.75F, 0.25F}, {0, 0.5F}};
    const Vector spreads = Relative(deviations_.square().square().rowwise().mean().sqrt().sqrt());
    const Vector weights = Relative(weight_powers_.sqrt());
    const Vector zeros = Vector::Zero(means_.size());
    float least = (InputNoise({zeros + 1, zeros}) + WeightNoise(zeros + 1)) / kLeastGain;
    std::optional<Smoothing> best;
    for (const auto& [of_spreads, of_weights] : kStrengths) {
      const Vector gains = weights.pow(of_weights) / spreads.pow(of_spreads);
      const float of_rounded_weights = WeightNoise(gains);
      for (const Smoothing& own : {Smoothing{gains, zeros}, Smoothing{gains, -means_ * gains}}) {
        const float noise = InputNoise(own) + of_rounded_weights;
        if (!(noise < least)) continue;
        least = noise;
        best = own;
      }
    }
    return best;
  }

 private:
  // These are the power that rounding adds to a row of results. The inputs are really rounded,
  // since values at or near zero, as after a ReLU, lose less than a step suggests.
  float InputNoise(const Smoothing& smoothing) const {
    Vector errors = Vector::Zero(means_.size());
    for (int64_t i = 0; i < rows_.cols(); ++i) {
      const Vector own = rows_.col(i) * smoothing.gains + smoothing.shifts;
      const float step =
          std::max((std::max(own.maxCoeff(), 0.0F) - std::min(own.minCoeff(), 0.0F)) / 255, 1e-30F);
      errors += ((own - (own / step).rint() * step) * row_weights_[i]).square();
    }
    return (errors * weight_powers_ / smoothing.gains.square()).sum() /
           static_cast<float>(rows_.cols());
  }

  // The mean of their error goes into the bias, and fitting takes about half of the rest.
  float WeightNoise(const Vector& gains) const {
    const Vector inverses = gains.inverse();
    const int64_t block = block_ > 0 ? block_ : gains.size();
    Vector steps = Vector::Zero(gains.size() / block);
    for (const auto& output : sizes_.colwise()) {
      for (int64_t b = 0; b < steps.size(); ++b)
        steps[b] += std::pow(
            (output * inverses).segment(b * block, block).maxCoeff() / weight_steps_, 2.0F);
    }
    float noise = 0;
    for (int64_t b = 0; b < steps.size(); ++b)
      noise += steps[b] / 12 * (variances_ * gains.square()).segment(b * block, block).sum() / 2;
    return noise;
  }

  Columns rows_;
  Columns sizes_;
  Vector row_weights_;
  Vector means_;
  Columns deviations_;  // From the means, and weighted.
  Vector variances_;
  Vector weight_powers_;
  float weight_steps_;
  int32_t block_;
};

Columns WeightsOf(const Graph& graph, const std::vector<Node*>& layers) {
  Floats all;
  for (const Node* layer : layers) {
    const auto own = graph[layer->inputs[ops::kFilter]].values<float>();
    all.insert(all.end(), own.begin(), own.end());
  }
  const int32_t depth = graph[layers[0]->inputs[0]].shape.last();
  return Columns::Map(all.data(), depth, std::ssize(all) / depth);
}

Floats ToFloats(const Vector& vector) { return {vector.begin(), vector.end()}; }

// Lets what looks rows up in `table` read the layer's smoothed weights, and multiply the gains
// back.
void KeepTied(Editor& editor, ResolvedRecipe& recipe, TensorId table, const Node& layer,
              const Vector& gains) {
  Graph& graph = editor.graph();
  for (Node* reader : std::vector(editor.Readers(table))) {
    if (reader->op != &ops::kGather || editor.View(*reader).get(ops::kAxis) != 0) continue;
    editor.Insert(*reader, [&](Builder& builder) {
      const TensorId rows =
          builder.Add(ops::kGather, {layer.inputs[ops::kFilter], reader->inputs[ops::kIndices]},
                      reader->attributes, graph.AddTensor({.name = reader->name + "/rows"}));
      graph.nodes.back().name = reader->name;
      builder.Add(ops::kMul,
                  {rows, builder.Constant({static_cast<int32_t>(gains.size())}, ToFloats(gains))},
                  {}, reader->outputs[0]);
      graph.nodes.back().name = reader->name + "/gains";
      recipe.Edit(graph.nodes.back()).row_scales = true;
    });
    editor.Remove(*reader);
  }
  if (editor.IsUnused(table)) graph[table].data = nullptr;
}

// The layer norm that only these layers read, if it can take the smoothing into its own vectors.
Node* FindOwnNorm(const Editor& editor, const ResolvedRecipe& recipe,
                  const std::vector<Node*>& layers) {
  const TensorId input = layers[0]->inputs[0];
  Node* norm = editor.Producer(input, ops::kLayerNorm);
  const bool own = norm != nullptr && recipe[*norm].row_scales && !editor.IsOutput(input) &&
                   editor.Readers(input).size() == layers.size() &&
                   AreConstant(editor.graph(), std::span(norm->inputs).subspan(ops::kNormGain));
  return own ? norm : nullptr;
}

// These two give the smoothed values.
TensorId SmoothInNorm(Editor& editor, Node& norm, const Smoothing& smoothing) {
  Graph& graph = editor.graph();
  for (const int operand : {ops::kNormGain, ops::kNormOffset}) {
    Tensor vector = graph[norm.inputs[operand]];
    Vector values = Vector::Map(vector.values<float>().data(), smoothing.gains.size());
    values *= smoothing.gains;
    if (operand == ops::kNormOffset) values += smoothing.shifts;
    vector.data = MakeData(ToFloats(values));
    editor.SetInput(norm, operand, graph.AddTensor(std::move(vector)));
  }
  // Under its old name, it would be compared with the source's values.
  Tensor result{.name = graph[norm.outputs[0]].name + "/smoothed"};
  result.SetDims(graph[norm.outputs[0]].dims());
  editor.SetOutput(norm, 0, graph.AddTensor(std::move(result)));
  return norm.outputs[0];
}

TensorId SmoothBefore(Editor& editor, ResolvedRecipe& recipe, Node& layer,
                      const Smoothing& smoothing) {
  Graph& graph = editor.graph();
  TensorId values = layer.inputs[0];
  editor.Insert(layer, [&](Builder& builder) {
    const auto add = [&](const Operator& op, const Vector& operand, const char* role) {
      const TensorId constant =
          builder.Constant({static_cast<int32_t>(operand.size())}, ToFloats(operand));
      values =
          builder.Add(op, {values, constant}, {}, graph.AddTensor({.name = layer.name + role}));
      recipe.Edit(graph.nodes.back()).row_scales = true;
    };
    add(ops::kMul, smoothing.gains, "/input_gains");
    if ((smoothing.shifts != 0).any()) add(ops::kAdd, smoothing.shifts, "/input_shifts");
  });
  return values;
}

void Apply(Editor& editor, ResolvedRecipe& recipe, const std::vector<Node*>& layers,
           const Smoothing& smoothing, bool keeps_ties) {
  const Graph& graph = editor.graph();
  Node* norm = FindOwnNorm(editor, recipe, layers);
  const TensorId values = norm != nullptr ? SmoothInNorm(editor, *norm, smoothing)
                                          : SmoothBefore(editor, recipe, *layers[0], smoothing);
  for (Node* layer : layers) {
    LayerWeights weights(graph, *layer);
    for (int32_t c = 0; c < weights.outputs(); ++c) {
      auto own = Vector::Map(&weights(c, 0), weights.depth());
      own /= smoothing.gains;
      weights.bias[c] -= static_cast<float>((own * smoothing.shifts).cast<double>().sum());
    }
    const TensorId table = layer->inputs[ops::kFilter];
    SetWeights(editor, *layer, weights);
    if (keeps_ties) KeepTied(editor, recipe, table, *layer, smoothing.gains);
    editor.SetInput(*layer, 0, values);
  }
}

}  // namespace

void SmoothOutliers(Graph& graph, ResolvedRecipe& recipe, const Calibration& calibration) {
  std::map<TensorId, int> reads;
  for (const Node& node : graph.nodes) ++reads[InputOf(node, ops::kFilter)];
  // Layers that share their weights keep them shared.
  const auto is_smoothed = [&](const Node& node) {
    return IsSmoothed(graph, node, recipe) && reads[node.inputs[ops::kFilter]] <= 1;
  };
  std::map<TensorId, Floats> rows;
  for (const Node& node : graph.nodes) {
    if (is_smoothed(node)) rows[node.inputs[0]];
  }
  if (rows.empty()) return;
  rows = SampleRows(graph, calibration, std::move(rows));

  const bool is_decoder = IsDecoder(graph);
  Editor editor(graph);
  std::map<TensorId, std::vector<Node*>> readers;
  editor.ForEach([&](Node& node) {
    if (is_smoothed(node)) readers[node.inputs[0]].push_back(&node);
  });
  constexpr int64_t kFewestRows = 16;
  for (const auto& [id, layers] : readers) {
    const int32_t length = graph[id].shape.last();
    const Columns own = Columns::Map(rows[id].data(), length, std::ssize(rows[id]) / length);
    if (own.cols() < kFewestRows || !own.allFinite()) continue;
    const SmoothingSearch search(own, WeightsOf(graph, layers), recipe[*layers[0]]);
    if (const std::optional<Smoothing> smoothing = search.Run())
      Apply(editor, recipe, layers, *smoothing, is_decoder);
  }
}

}  // namespace octavo
