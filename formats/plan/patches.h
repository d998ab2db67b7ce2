// Runs a chain of layers in patches, which are bands of rows, so that the tensors between them
// never exist whole.
//
// MCUNetV2 computes the rows that two patches share twice. Here each inner tensor has a buffer that
// keeps them for the next patch, so no result is computed again.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "formats/plan/calls.h"

namespace octavo::plan {

// How a call goes down its image. An image of one row goes along its columns.
struct Sweep {
  ops::WindowAxis axis;
  int64_t input_row_bytes;
  int64_t output_row_bytes;
};

// Empty unless the call can compute a band of rows alone.
std::optional<Sweep> SweepOf(const NodeCall& described, const NodeView& node);

// How far after the start of its output a call's input must start, for the one to overlap the
// other. Empty if they may not overlap.
std::optional<int64_t> LeadOf(const NodeCall& described, const NodeView& node);

struct RowRange {
  int32_t size() const { return end - begin; }

  int32_t begin = 0;
  int32_t end = 0;
};

// One layer's part in one patch.
struct Band {
  size_t layer;
  RowRange outputs;
  RowRange inputs;
  // Unless it is the last layer: the rows that its buffer held before, and then holds.
  RowRange held_before;
  RowRange held;
};

struct Patches {
  // Each patch gives `rows` rows of the last layer.
  Patches(std::span<const Sweep> chain, int32_t rows);

  std::vector<Band> bands;            // In order.
  std::vector<int64_t> buffer_bytes;  // For the output of each layer but the last.
  int64_t lead = 0;                   // As LeadOf, for the whole chain.
  int32_t count = 0;
};

// The call for a band, which reads its first input row at `input`, and writes its first at
// `output`.
NodeCall CutCall(const NodeCall& whole, const Sweep& sweep, const Band& band, TensorId input,
                 TensorId output);

}  // namespace octavo::plan
