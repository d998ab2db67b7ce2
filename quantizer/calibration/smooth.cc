#include "quantizer/calibration/smooth.h"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "quantizer/calibration/row_weights.h"
#include "quantizer/calibration/sample_inputs.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

using Vector = Eigen::ArrayXf;
using Columns = Eigen::ArrayXXf;  // A column for each row of a tensor, or each output of a layer.

bool IsSmoothed(const Graph& graph, const Node& node, const ResolvedRecipe& recipe) {
  const ResolvedNode& settings = recipe[node];
  const Tensor& input = graph[node.inputs[0]];
  return node.op->family == &ops::kWeightedSumFamily && settings.row_scales && settings.equalize &&
         settings.per_channel && !settings.ignored && !node.frozen &&
         HasFloatWeights(graph, node) && input.kind == TensorKind::kActivation &&
         !input.trained_range &&
         input.dims().last() == ops::ReadConvolution(GraphNode(graph, node)).input_channels &&
         !LayerWeights(graph, node).KeepsSign();
}

// A tensor, and whether its readers are convolutions. Those find one scale for a whole image.
using LayerInput = std::pair<TensorId, bool>;

LayerInput InputOfLayer(const Node& layer) {
  return {layer.inputs[0], layer.op != &ops::kFullyConnected};
}

struct SampledRows {
  Floats values;
  // For each row of an image, each channel's extremes over that whole image.
  Floats lows;
  Floats highs;
};

void AddRows(const Eigen::Map<const Columns>& all, size_t most, size_t sample, bool is_image,
             SampledRows& rows) {
  const auto append = [](Floats& to, const auto& row) {
    to.insert(to.end(), row.begin(), row.end());
  };
  const size_t count = all.cols();
  const size_t taken = std::min(count, most);
  for (size_t i = 0; i < taken; ++i)
    append(rows.values, all.col(static_cast<int64_t>((i * count / taken + sample) % count)));
  if (!is_image || count == 0) return;
  Vector low = all.col(0);
  Vector high = low;
  for (const auto& row : all.colwise()) {
    low = low.min(row);
    high = high.max(row);
  }
  for (size_t i = 0; i < taken; ++i) {
    append(rows.lows, low);
    append(rows.highs, high);
  }
}

// Some rows of each tensor, evenly spread over the samples.
std::map<LayerInput, SampledRows> SampleRows(const Graph& graph, const Calibration& calibration,
                                             std::map<LayerInput, SampledRows> rows) {
  constexpr size_t kRows = 384;
  const SampleSubset samples = SomeSamples(
      *calibration.samples, std::min(SamplesWithin(graph, 4e10, 12), kRows), calibration.streaming);
  Observe(graph, {&samples, calibration.streaming, calibration.threads, calibration.progress},
          "smoothing", [&](size_t sample, TensorId id, std::span<const std::byte> stored) {
            for (const bool is_image : {false, true}) {
              const auto found = rows.find({id, is_image});
              if (found == rows.end()) continue;
              const int64_t length = graph[id].shape.last();
              AddRows({reinterpret_cast<const float*>(stored.data()), length,
                       static_cast<int64_t>(stored.size() / sizeof(float)) / length},
                      kRows / samples.size() + 1, sample, is_image, found->second);
            }
          });
  return rows;
}

// Each over the median of those that are not zero. A channel that is small in the samples may not
// be in other data, so it is lifted only a little.
Vector Relative(const Vector& sizes) {
  Floats sorted;
  std::ranges::copy_if(sizes, std::back_inserter(sorted), [](float size) { return size > 0; });
  if (sorted.empty()) return Vector::Ones(sizes.size());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  return (sizes / std::max(*middle, 1e-20F)).max(0.5F).min(1024.0F);
}

// One group of a layer, which reads a run of the channels.
struct WeightGroup {
  int32_t first_channel;
  int32_t taps;
  Columns peaks;  // For each channel and output, the largest weight of any tap.
  Vector powers;  // Of all the weights that read each channel.
};

std::vector<WeightGroup> WeightsOf(const Graph& graph, const std::vector<Node*>& layers) {
  std::vector<WeightGroup> groups;
  for (const Node* layer : layers) {
    const ops::Convolution shape = ops::ReadConvolution(GraphNode(graph, *layer));
    const LayerWeights weights(graph, *layer);
    const int32_t channels = shape.group_inputs();
    for (int32_t g = 0; g < shape.groups; ++g) {
      WeightGroup group{g * channels, shape.taps(), Columns::Zero(channels, shape.group_outputs()),
                        Vector::Zero(channels)};
      for (int32_t output = 0; output < shape.group_outputs(); ++output) {
        for (int32_t k = 0; k < weights.depth(); k += channels) {
          // Only a depthwise filter has another order, and its groups read one channel.
          const auto tap = Vector::Map(
              &weights.filter[weights.IndexOf(g * shape.group_outputs() + output, k)], channels);
          group.peaks.col(output) = group.peaks.col(output).max(tap.abs());
          group.powers += tap.square();
        }
      }
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

// x * gains + shifts
struct Smoothing {
  Vector gains;
  Vector shifts;
};

class SmoothingSearch {
 public:
  SmoothingSearch(const SampledRows& rows, int32_t channels, std::vector<WeightGroup> groups,
                  const NodeSettings& settings)
      : is_image_(!rows.lows.empty()),
        rows_(ToColumns(rows.values, channels)),
        lows_(is_image_ ? ToColumns(rows.lows, channels) : rows_),
        highs_(is_image_ ? ToColumns(rows.highs, channels) : rows_),
        groups_(std::move(groups)),
        row_weights_(is_image_ ? Vector::Ones(rows_.cols()).eval()
                               : RowWeights(rows_.matrix().colwise().norm().transpose())),
        means_((rows_.matrix() * row_weights_.square().matrix()) / row_weights_.square().sum()),
        deviations_((rows_.colwise() - means_).rowwise() * row_weights_.transpose()),
        variances_(deviations_.square().rowwise().mean()),
        weight_powers_(Vector::Zero(channels)),
        weight_steps_(settings.weight_bits == 4 ? 7 : 127) {
    for (const WeightGroup& group : groups_)
      weight_powers_.segment(group.first_channel, group.powers.size()) += group.powers;
  }

  // Empty unless it is worth its two operations for each element.
  std::optional<Smoothing> Run() const {
    // Half a decibel, or three times that for an image, where they are a pass of their own.
    const float least_gain = is_image_ ? 1.41F : 1.12F;
    // The powers of the channels' spreads, and of their weights' sizes.
    constexpr std::pair<float, float> kStrengths[] = {
        {0, 0}, {0.25F, 0}, {0.25F, 0.25F}, {0.5F, 0}, {0.5F, 0.5F}, {0.75F, 0.25F}, {0, 0.5F}};
    const Vector spreads =
        Relative(is_image_ ? (highs_ - lows_).square().rowwise().mean().sqrt().eval()
                           : deviations_.square().square().rowwise().mean().sqrt().sqrt().eval());
    const Vector weights = Relative(weight_powers_.sqrt());
    const Vector zeros = Vector::Zero(means_.size());
    float least = (InputNoise({zeros + 1, zeros}) + WeightNoise(zeros + 1)) / least_gain;
    std::optional<Smoothing> best;
    for (const auto& [of_spreads, of_weights] : kStrengths) {
      const Vector gains = weights.pow(of_weights) / spreads.pow(of_spreads);
      const float of_rounded_weights = WeightNoise(gains);
      for (const Smoothing& own : {Smoothing{gains, zeros}, Smoothing{gains, -means_ * gains}}) {
        // A convolution's padding would not be shifted.
        if (is_image_ && (own.shifts != 0).any()) continue;
        const float noise = InputNoise(own) + of_rounded_weights;
        if (!(noise < least)) continue;
        least = noise;
        best = own;
      }
    }
    return best;
  }

 private:
  static Columns ToColumns(const Floats& values, int32_t channels) {
    return Columns::Map(values.data(), channels, std::ssize(values) / channels);
  }

  // These are the power that rounding adds to a row of results. The inputs are really rounded,
  // since values at or near zero, as after a ReLU, lose less than a step suggests.
  float InputNoise(const Smoothing& smoothing) const {
    Vector errors = Vector::Zero(means_.size());
    for (int64_t i = 0; i < rows_.cols(); ++i) {
      const Vector own = rows_.col(i) * smoothing.gains + smoothing.shifts;
      const float low = (lows_.col(i) * smoothing.gains + smoothing.shifts).minCoeff();
      const float high = (highs_.col(i) * smoothing.gains + smoothing.shifts).maxCoeff();
      const float step = std::max((std::max(high, 0.0F) - std::min(low, 0.0F)) / 255, 1e-30F);
      errors += ((own - (own / step).rint() * step) * row_weights_[i]).square();
    }
    return (errors * weight_powers_ / smoothing.gains.square()).sum() /
           static_cast<float>(rows_.cols());
  }

  // The mean of their error goes into the bias, and fitting takes about half of the rest.
  float WeightNoise(const Vector& gains) const {
    const Vector powers = variances_ * gains.square();
    float noise = 0;
    for (const auto& [first, taps, peaks, weight_powers] : groups_) {
      const Vector inverses = gains.segment(first, peaks.rows()).inverse();
      float steps = 0;
      for (const auto& output : peaks.colwise())
        steps += std::pow((output * inverses).maxCoeff() / weight_steps_, 2.0F);
      noise += steps / 12 * static_cast<float>(taps) * powers.segment(first, peaks.rows()).sum();
    }
    return noise / 2;
  }

  bool is_image_;
  Columns rows_;
  Columns lows_;  // What sets each row's scale.
  Columns highs_;
  std::vector<WeightGroup> groups_;
  Vector row_weights_;
  Vector means_;
  Columns deviations_;  // From the means, and weighted.
  Vector variances_;
  Vector weight_powers_;
  float weight_steps_;
};

void Apply(Editor& editor, ResolvedRecipe& recipe, const std::vector<Node*>& layers,
           const Smoothing& smoothing) {
  Graph& graph = editor.graph();
  TensorId values = layers[0]->inputs[0];
  const bool shifts = (smoothing.shifts != 0).any();
  editor.Insert(*layers[0], [&](Builder& builder) {
    const auto add = [&](const Operator& op, const Vector& operand, const char* role) {
      const TensorId constant = builder.Constant({static_cast<int32_t>(operand.size())},
                                                 Floats(operand.begin(), operand.end()));
      values = builder.Add(op, {values, constant}, {},
                           graph.AddTensor({.name = layers[0]->name + role}));
      recipe.Edit(graph.nodes.back()).row_scales = true;
    };
    add(ops::kMul, smoothing.gains, "/input_gains");
    if (shifts) add(ops::kAdd, smoothing.shifts, "/input_shifts");
  });
  for (Node* layer : layers) {
    LayerWeights weights(graph, *layer);
    weights.DivideInputs(ops::ReadConvolution(editor.View(*layer)).groups,
                         {smoothing.gains.data(), static_cast<size_t>(smoothing.gains.size())});
    for (int32_t c = 0; shifts && c < weights.outputs(); ++c) {
      const auto own = Vector::Map(&weights(c, 0), weights.depth());
      weights.bias[c] -= static_cast<float>((own * smoothing.shifts).cast<double>().sum());
    }
    SetWeights(editor, *layer, weights);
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
  std::map<LayerInput, SampledRows> rows;
  for (const Node& node : graph.nodes) {
    if (is_smoothed(node)) rows[InputOfLayer(node)];
  }
  if (rows.empty()) return;
  rows = SampleRows(graph, calibration, std::move(rows));

  Editor editor(graph);
  std::map<LayerInput, std::vector<Node*>> readers;
  editor.ForEach([&](Node& node) {
    if (is_smoothed(node)) readers[InputOfLayer(node)].push_back(&node);
  });
  constexpr int64_t kFewestRows = 16;
  for (const auto& [operand, layers] : readers) {
    const SampledRows& own = rows[operand];
    const int32_t channels = graph[operand.first].shape.last();
    const auto are_finite = [](const Floats& values) {
      return Vector::Map(values.data(), std::ssize(values)).allFinite();
    };
    if (std::ssize(own.values) < kFewestRows * channels || !are_finite(own.values) ||
        !are_finite(own.lows) || !are_finite(own.highs))
      continue;
    const SmoothingSearch search(own, channels, WeightsOf(graph, layers), recipe[*layers[0]]);
    if (const std::optional<Smoothing> smoothing = search.Run())
      Apply(editor, recipe, layers, *smoothing);
  }
}

}  // namespace octavo
