// A layer's weights first move to undo what they can of the error that the layers before it have
// made, and are then rounded. Where its results join a residual stream, that stream's error counts
// too: nothing later could remove it as cheaply.

#include "quantizer/fit/dense.h"

#include <algorithm>

#include "data/as_floats.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "quantizer/calibration/row_weights.h"
#include "quantizer/fit/covariance.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

constexpr size_t kRowsTogether = 1024;

using Rows = std::vector<std::pair<size_t, int32_t>>;  // Each is a sample and a row of it.

// The checks are whole samples, since the rows of one text have much in common.
std::pair<Rows, Rows> SplitRows(std::span<const ops::Convolution> shapes) {
  constexpr size_t kMostRows = 16384;
  Rows fitted;
  Rows checks;
  for (size_t sample = 0; sample < shapes.size() && fitted.size() < kMostRows; ++sample) {
    const int32_t count = shapes[sample].batch * shapes[sample].window.rows.output;
    Rows& rows = sample % 8 == 2 && checks.size() < kRowsTogether ? checks : fitted;
    for (int32_t row = 0; row < count; ++row) rows.emplace_back(sample, row);
  }
  checks.resize(std::min(checks.size(), kRowsTogether));
  return {fitted, checks};
}

// What the layer's results are added to, if both sweeps have that by now.
TensorId FindResidual(const Graph& source, const Node& layer, const Sweep& exact,
                      const Sweep& found) {
  const TensorId results = layer.outputs[0];
  TensorId residual = kNoTensor;
  for (const Node& node : source.nodes) {
    if (std::ranges::count(node.inputs, results) == 0) continue;
    if (node.op != &ops::kAdd || residual != kNoTensor || GraphNode(source, layer).has(ops::kClamp))
      return kNoTensor;
    residual = node.inputs[node.inputs[0] == results ? ops::kRight : 0];
  }
  const bool usable = residual != kNoTensor && source[residual].dims() == source[results].dims() &&
                      exact.Holds(residual) && found.Holds(residual);
  return usable ? residual : kNoTensor;
}

Matrix ReadFloatRows(const Sweep& sweep, TensorId id, int64_t length,
                     std::span<const Rows::value_type> rows) {
  Matrix values(length, rows.size());
  for (int64_t i = 0; i < values.cols(); ++i) {
    const float* stored = AsFloats(sweep.Value(rows[i].first, id)).data();
    values.col(i) = Eigen::VectorXf::Map(stored + rows[i].second * length, length);
  }
  return values;
}

Eigen::Map<const Matrix> WeightsOf(const Graph& source, const Node& layer) {
  const Tensor& filter = source[layer.inputs[ops::kFilter]];
  return {filter.values<float>().data(), filter.shape[1], filter.shape[0]};
}

bool IsLookedUp(const Graph& graph, TensorId filter) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return node.inputs[0] == filter; });
}

}  // namespace

void DenseFitter::Fit(std::span<const DenseLayer> layers,
                      std::span<const ops::Convolution> shapes) {
  const Node& first = layers[0].original;
  const auto own_weights = WeightsOf(source_, first);
  const int64_t depth = own_weights.rows();
  const TensorId residual =
      layers.size() == 1 ? FindResidual(source_, first, exact_, found_) : kNoTensor;
  // The drift is taken in the results where those are fewer, and else in the inputs.
  const bool in_results =
      layers.size() == 1 && (residual != kNoTensor || own_weights.cols() < depth);
  const auto read = [&](std::span<const Rows::value_type> rows) {
    std::vector found(1, Matrix(depth, rows.size()));
    const TensorView codes = graph_.View(layers[0].node.inputs[0]);
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto [sample, row] = rows[i];
      ReadWindow(shapes[sample], codes, found_.Value(sample, codes.id), row,
                 static_cast<int64_t>(i), found);
    }
    Matrix drift = ReadFloatRows(exact_, first.inputs[0], depth, rows) - found[0];
    if (in_results) drift = products_(own_weights, drift);
    if (residual != kNoTensor) {
      const Matrix stream = ReadFloatRows(exact_, residual, drift.rows(), rows);
      drift += (stream - ReadFloatRows(found_, residual, drift.rows(), rows)) *
               RowWeights(stream.colwise().norm().transpose()).matrix().asDiagonal();
    }
    return std::pair(std::move(found[0]), std::move(drift));
  };

  CovarianceFit fit(depth, in_results ? own_weights.cols() : depth, products_, pool_);
  const auto [fitted, checks] = SplitRows(shapes);
  const size_t parts = (fitted.size() + kRowsTogether - 1) / kRowsTogether;
  for (size_t part = 0; part < parts; ++part) {
    const size_t begin = part * fitted.size() / parts;
    auto [rows, drift] =
        read(std::span(fitted).subspan(begin, (part + 1) * fitted.size() / parts - begin));
    fit.Add(std::move(rows), std::move(drift));
  }
  if (!checks.empty()) {
    auto [rows, drift] = read(checks);
    fit.AddChecks(std::move(rows), std::move(drift));
  }
  fit.Finish();

  Matrix map;
  for (const auto& [original, node, settings] : layers) {
    const TensorId id = node.inputs[ops::kFilter];
    const auto exact = WeightsOf(source_, original);
    LayerWeights weights(source_, original);
    auto rounded = Matrix::Map(weights.filter.data(), depth, weights.outputs());
    if (settings.compensated_rounding) {
      Quantization quantization = graph_[id].quantization;
      // A tied table must stay what it is to its look-up.
      if (!IsLookedUp(graph_, id)) {
        if (map.size() == 0) map = fit.PredictDrift(quantization.block);
        rounded += in_results ? map : products_(map.transpose(), exact);
      }
      fit.Round(rounded, quantization, WeightCodes(settings));
      graph_[id] = QuantizeFilter(graph_[id], weights.filter, std::move(quantization), settings);
    } else {
      ToReal(graph_.View(id), *graph_[id].data, weights.filter);
    }
    Lower(graph_, node);
    for (int64_t c = 0; c < exact.cols(); ++c) {
      weights.bias[c] += (exact.col(c) - rounded.col(c)).dot(fit.mean_row()) +
                         (in_results ? fit.mean_drift()[c] : exact.col(c).dot(fit.mean_drift()));
    }
    node.inputs.resize(3);
    node.inputs[ops::kBias] = graph_.AddTensor(FloatBias(node.name + "/bias", weights.bias));
  }
}

}  // namespace octavo
