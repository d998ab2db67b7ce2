#include "formats/plan/patches.h"

#include <algorithm>
#include <type_traits>

namespace octavo::plan {
namespace {

template <typename Call>
constexpr bool kHasWindow = requires(Call call) { call.window; };

template <typename Window>
auto& SweptAxis(Window& window) {
  return window.rows.input == 1 && window.rows.output == 1 ? window.columns : window.rows;
}

// The rows that some outputs read. One whose window is all padding is given the nearest.
RowRange InputsOf(const ops::WindowAxis& axis, RowRange outputs) {
  const int32_t begin = std::clamp(axis.Position(outputs.begin, 0), 0, axis.input - 1);
  return {begin,
          std::clamp(axis.Position(outputs.end - 1, axis.taps - 1) + 1, begin + 1, axis.input)};
}

}  // namespace

std::optional<Sweep> SweepOf(const NodeCall& described, const NodeView& node) {
  std::optional<ops::WindowAxis> axis;
  std::visit(
      [&]<typename Call>(const Call& call) {
        if constexpr (kHasWindow<Call>) {
          if (call.batch == 1) axis = SweptAxis(call.window);
        } else if constexpr (std::is_same_v<Call, small::UnaryCall> ||
                             std::is_same_v<Call, small::ConversionCall>) {
          const Shape shape = node.input(0).shape;
          const auto* rows = std::ranges::find_if(shape, [](int32_t extent) { return extent > 1; });
          if (rows != shape.end()) axis = {*rows, *rows};
        }
      },
      described.call);
  if (!axis || node.input(0).kind != TensorKind::kActivation) return {};
  return Sweep{*axis, static_cast<int64_t>(node.input(0).bytes()) / axis->input,
               static_cast<int64_t>(node.output(0).bytes()) / axis->output};
}

std::optional<int64_t> LeadOf(const NodeCall& described, const NodeView& node) {
  const auto lead_of = [&]<typename Call>(const Call& call) -> std::optional<int64_t> {
    const auto input_bytes = static_cast<int64_t>(node.input(0).bytes());
    if constexpr (kHasWindow<Call>) {
      const auto& [rows, columns] = call.window;
      const int64_t pixels = int64_t{call.batch} * rows.output * columns.output;
      const int64_t output_pixel = static_cast<int64_t>(node.output(0).bytes()) / pixels;
      const int64_t input_pixel = input_bytes / call.batch / rows.input / columns.input;
      int64_t lead = 0;
      int64_t needed = input_bytes;  // The first byte that this pixel or a later one reads.
      for (int64_t pixel = pixels; pixel-- > 0;) {
        const auto x = static_cast<int32_t>(pixel % columns.output);
        const auto y = static_cast<int32_t>(pixel / columns.output % rows.output);
        const int64_t line =
            pixel / columns.output / rows.output * rows.input + InputsOf(rows, {y, y + 1}).begin;
        needed = std::min(
            needed, (line * columns.input + InputsOf(columns, {x, x + 1}).begin) * input_pixel);
        lead =
            std::max(lead, std::min(pixel + small::kPixelsAtOnce, pixels) * output_pixel - needed);
      }
      return lead;
    } else if constexpr (std::is_same_v<Call, small::UnaryCall> ||
                         std::is_same_v<Call, small::ConversionCall>) {
      // Elements go in order. A block to spare keeps each apart from the ones of another type.
      return std::max<int64_t>(0, static_cast<int64_t>(node.output(0).bytes()) - input_bytes) + 16;
    } else {
      return {};
    }
  };
  if (node.input(0).kind != TensorKind::kActivation) return {};
  return std::visit(lead_of, described.call);
}

Patches::Patches(std::span<const Sweep> chain, int32_t rows) : buffer_bytes(chain.size() - 1) {
  const Sweep& last = chain.back();
  std::vector<RowRange> held(chain.size());
  int32_t first_layer_done = 0;
  for (int32_t row = 0; row < last.axis.output; row += rows, ++count) {
    const auto start = static_cast<ptrdiff_t>(bands.size());
    const int32_t end = std::min(row + rows, last.axis.output);
    RowRange wanted{row, end};
    for (size_t layer = chain.size(); layer-- > 0;) {
      const RowRange outputs{std::max(wanted.begin, held[layer].end), wanted.end};
      const RowRange inputs =
          outputs.size() > 0 ? InputsOf(chain[layer].axis, outputs) : RowRange();
      bands.insert(bands.begin() + start, {layer, outputs, inputs, held[layer], wanted});
      held[layer] = wanted;
      if (layer + 1 < chain.size()) {
        buffer_bytes[layer] =
            std::max(buffer_bytes[layer], wanted.size() * chain[layer].output_row_bytes);
      }
      if (outputs.size() == 0) break;
      if (layer == 0) first_layer_done = outputs.end;
      wanted = inputs;
    }
    const ops::WindowAxis& axis = chain[0].axis;
    const int32_t needed = first_layer_done == axis.output
                               ? axis.input
                               : InputsOf(axis, {first_layer_done, first_layer_done + 1}).begin;
    lead = std::max(lead, end * last.output_row_bytes - needed * chain[0].input_row_bytes);
  }
}

NodeCall CutCall(const NodeCall& whole, const Sweep& sweep, const Band& band, TensorId input,
                 TensorId output) {
  NodeCall part = whole;
  std::visit(
      [&]<typename Call>(Call& call) {
        if constexpr (kHasWindow<Call>) {
          ops::WindowAxis& axis = SweptAxis(call.window);
          axis.padding = band.inputs.begin - axis.Position(band.outputs.begin, 0);
          axis.input = band.inputs.size();
          axis.output = band.outputs.size();
        }
        if constexpr (std::is_base_of_v<small::WindowLayer, Call>) {
          call.layer.input = Source::Of(input);
          call.layer.output = output;
        } else if constexpr (std::is_base_of_v<small::Mapping, Call>) {
          call.input = Source::Of(input);
          call.output = output;
          call.elements = call.elements / sweep.axis.output * band.outputs.size();
        }
      },
      part.call);
  return part;
}

}  // namespace octavo::plan
