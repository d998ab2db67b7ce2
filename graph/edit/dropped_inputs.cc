#include "graph/edit/dropped_inputs.h"

#include <charconv>

#include "graph/compile/owned_model.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

// For each input its kind, its index, a space, its name and a zero byte.
constexpr char kDroppedInputsKey[] = "octavo.dropped_inputs";

}  // namespace

void RecordDroppedInputs(Graph& graph, std::span<const DroppedInput> inputs) {
  for (const auto& [name, kind, index] : inputs) {
    graph.metadata[kDroppedInputsKey] +=
        fmt::format("{}{} {}", static_cast<char>(kind), index, name) + '\0';
  }
}

std::vector<DroppedInput> DroppedInputsOf(const Model& model) {
  std::vector<DroppedInput> inputs;
  for (const std::string_view entry : Split(FindMetadata(model, kDroppedInputsKey), '\0')) {
    const size_t space = entry.find(' ', 1);
    if (space == std::string_view::npos) continue;
    inputs.push_back({std::string(entry.substr(space + 1)), DroppedInput::Kind{entry[0]}});
    std::from_chars(&entry[1], &entry[space], inputs.back().index);
  }
  return inputs;
}

void CheckDroppedInput(const DroppedInput& input, std::span<const double> values, size_t row,
                       int64_t first) {
  const auto refuse = [&](const std::string& found) {
    throw Error(
        "input '{}' {}. A decoder with a cache has no such input; reading its source with "
        "--context 0 keeps it",
        input.name, found);
  };
  if (input.kind == DroppedInput::Kind::kPast && !values.empty()) refuse("is not empty");
  for (size_t i = 0; i < values.size(); ++i) {
    const double start = first < 0 ? values[i - i % row] : static_cast<double>(first);
    const double expected =
        input.kind == DroppedInput::Kind::kMask ? 1 : start + static_cast<double>(i % row);
    if (values[i] != expected)
      refuse(fmt::format("has {} at token {}, expected {}", values[i], i % row, expected));
  }
}

}  // namespace octavo
