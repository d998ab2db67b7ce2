#include "kernels/cpu/tuned/phases.h"

namespace octavo::tuned {
namespace {

// Each phase stages the input for itself, and has its own packed constants. With open shapes, a
// node has room for the packs of only a few.
constexpr int64_t kMostPhases = 16;
constexpr int64_t kMostOpenPhases = 4;

// The axis is that of the convolution which this is the transpose of, so its `input` is our output.
// Output q * stride + phase has tap first + j * stride from input q + shift - j.
struct AxisPhase {
  AxisPhase(const ops::WindowAxis& axis, int32_t phase) {
    const int32_t shift = (phase + axis.padding) / axis.stride;
    const int32_t first = (phase + axis.padding) % axis.stride;
    const auto taps = static_cast<int32_t>(DivideUp(axis.taps - first, axis.stride));
    last_tap = first + (taps - 1) * axis.stride;
    plain = {.input = axis.output,
             .output = static_cast<int32_t>(DivideUp(axis.input - phase, axis.stride)),
             .taps = taps,
             .padding = taps - 1 - shift};
  }

  ops::WindowAxis plain;
  int32_t last_tap;  // It meets the earliest input.
};

bool Splits(const ops::WindowAxis& axis) {
  return axis.dilation == 1 && axis.taps >= axis.stride && axis.input >= axis.stride;
}

}  // namespace

int CountPhases(const Layer& layer) {
  const auto& [rows, columns] = layer.shape.window;
  const int64_t phases = int64_t{rows.stride} * columns.stride;
  const bool splits = phases > 1 &&
                      phases <= (layer.open_axes != 0 ? kMostOpenPhases : kMostPhases) &&
                      Splits(rows) && Splits(columns);
  return splits ? static_cast<int>(phases) : 0;
}

Layer PhaseOf(const Layer& layer, int phase) {
  const auto& [rows, columns] = layer.shape.window;
  const int32_t y = phase / columns.stride;
  const int32_t x = phase % columns.stride;
  const AxisPhase down(rows, y);
  const AxisPhase across(columns, x);
  Layer part = layer;
  part.shape.window = {down.plain, across.plain};
  part.filter.first =
      down.last_tap * layer.filter.row_step + across.last_tap * layer.filter.column_step;
  part.filter.row_step *= -rows.stride;
  part.filter.column_step *= -columns.stride;
  const int32_t pixel = layer.shape.output_channels;
  const int32_t line = columns.input * pixel;
  part.scattered = {y * line + x * pixel, columns.stride * pixel, rows.stride * line,
                    rows.input * line};
  return part;
}

}  // namespace octavo::tuned
