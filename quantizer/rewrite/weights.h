// Rounds a layer's weights and bias to integers.

#pragma once

#include "graph/edit/layer.h"
#include "quantizer/recipe/recipe.h"

namespace octavo {

// The static scales around a layer. Each is 0 if that side has none.
struct LayerScales {
  float input = 0;
  float output = 0;
  bool wide = false;  // The input is int16.
};

CodeRange WeightCodes(const NodeSettings& settings);

// One for each output channel, or one in all. None is so fine that the bias would overflow or the
// multiplier vanish, however small the weights are.
Floats ChooseWeightScales(const LayerWeights& weights, const NodeSettings& settings,
                          const LayerScales& layer);

// A constant like `filter` with the nearest codes.
Tensor QuantizeFilter(Tensor filter, const Operator& op, const Floats& real, const Floats& scales,
                      const NodeSettings& settings);

// The same for a matrix, whose scales may be two-level.
Tensor QuantizeFilter(Tensor matrix, std::span<const float> real, Quantization quantization,
                      const NodeSettings& settings);

// An embedding table, or a matrix of weights. Unless the settings give it blocks, it is int8 with a
// scale for each row.
Tensor QuantizeTable(const Tensor& table, const NodeSettings& settings = {});

// Whether integer weights that a model came with can stay exactly as they are.
bool CanKeepCodes(const Tensor& filter, const LayerWeights& weights, const NodeSettings& settings,
                  const LayerScales& layer);

}  // namespace octavo
