// Float graphs with seeded weights, and quantizing them on samples held in memory.

#pragma once

#include <string>
#include <vector>

#include "graph/edit/builder.h"
#include "graph/edit/open_axes.h"
#include "quantizer/pipeline/quantize.h"
#include "quantizer/verify/verify.h"
#include "runtime/ops/all.h"
#include "tests/support/graphs.h"

namespace octavo::testing {

// By sample, then by input.
class MemorySamples final : public Samples {
 public:
  // Uniform values for each of the graph's inputs.
  MemorySamples(const Graph& graph, size_t count, uint32_t seed, float low = -1, float high = 1);

  // One more, of these extents, for a graph with open axes. All must be added so.
  void Add(const Graph& graph, std::span<const int32_t> extents);

  size_t size() const override { return values.size(); }
  std::optional<Shape> ShapeOf(size_t sample, size_t input) const override;
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override;

  std::vector<std::vector<Floats>> values;
  std::vector<std::vector<Shape>> shapes;
};

// Builds a float graph. Each node is named after its operator and numbered: "conv_1".
class Net {
 public:
  TensorId Input(const Shape& shape);
  // The graph's one input, whose leading axes are open under these names.
  TensorId OpenInput(const Shape& shape, const std::vector<std::string>& names,
                     const std::vector<AxisBound>& bounds = {});
  TensorId Constant(const Shape& shape, const Floats& values);
  TensorId Random(const Shape& shape, float low = -1, float high = 1);
  TensorId Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes = {},
               DataType type = DataType::kFloat32);
  TensorId Dense(TensorId input, int32_t outputs, Attributes attributes = {});
  TensorId Conv(TensorId input, int32_t outputs, int32_t taps = 1, Attributes attributes = {});
  TensorId Relu(TensorId input) {
    return Add(ops::kClip, {input}, {{ops::kClamp, Floats{0, INFINITY}}});
  }
  TensorId FakeQuant(TensorId input, float low, float high);
  Graph Finish(std::vector<TensorId> outputs) const;

  Graph graph;
  uint32_t seed = 1;
};

// `recipe` is TOML.
QuantizeResult QuantizeBy(const Graph& graph, std::string_view recipe,
                          const Samples* samples = nullptr);
Verification Compare(const Graph& first, const Graph& second, const Samples& samples,
                     const VerifyOptions& options = {});

double WorstSqnr(const Verification& verification);  // Among its outputs, in dB.

// "quantize conv dequantize"
std::string OperatorsOf(const Graph& graph);
int CountOf(const Graph& graph, const Operator& op);

}  // namespace octavo::testing
