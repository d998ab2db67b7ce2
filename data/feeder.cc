#include "data/feeder.h"

#include <algorithm>
#include <sstream>

#include "data/open_samples.h"
#include "graph/ir/values.h"
#include "runtime/ops/common.h"
#include "support/error.h"

namespace octavo {

size_t FindIo(const Model& model, std::span<const TensorId> ids, std::string_view name,
              const char* role) {
  for (size_t i = 0; i < ids.size(); ++i) {
    if (name == model.tensor(ids[i]).name) return i;
  }
  std::string known;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (name == std::to_string(i) || name == fmt::format("{}_{}", role, i)) return i;
    known += fmt::format("{}{} '{}'", i == 0 ? "" : ", ", i, model.tensor(ids[i]).name);
  }
  throw Error("the model has no {} '{}'; it has {}", role, name, known);
}

StateLink ParseStateLink(const Model& model, std::string_view text) {
  return WithContext(fmt::format("state link '{}'", text), [&] {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) throw Error("expected OUTPUT=INPUT");
    const StateLink link{FindIo(model, model.outputs(), text.substr(0, equals), "output"),
                         FindIo(model, model.inputs(), text.substr(equals + 1), "input")};
    const Shape from = model.tensor(model.outputs()[link.output]).shape;
    const Shape to = model.tensor(model.inputs()[link.input]).shape;
    if (from.elements() != to.elements()) {
      throw Error("the output has shape {} and the input {}", ToString(from), ToString(to));
    }
    return link;
  });
}

std::vector<StateLink> RecordedStateLinks(const Model& model) {
  std::istringstream lines{std::string(FindMetadata(model, kStateLinksKey))};
  std::vector<StateLink> links;
  for (std::string line; std::getline(lines, line);) links.push_back(ParseStateLink(model, line));
  return links;
}

bool Streaming::Feeds(size_t input) const {
  return enabled && std::ranges::count(links, input, &StateLink::input) > 0;
}

std::vector<size_t> SomeIndices(size_t total, size_t count, const Streaming& streaming) {
  return SpreadIndices(streaming.enabled ? std::min(total, count) : total, count);
}

SampleSubset SomeSamples(const Samples& samples, size_t count, const Streaming& streaming) {
  return {samples, SomeIndices(samples.size(), count, streaming)};
}

Feeder::Feeder(Runner& runner, const Samples& samples, Streaming streaming, const Model* reader)
    : runner_(runner),
      samples_(samples),
      streaming_(std::move(streaming)),
      reader_(reader != nullptr ? *reader : runner.stored()) {}

void Feeder::Feed(size_t sample) {
  const Model& model = runner_.model();
  if (!streaming_.enabled || sample == 0) runner_.interpreter().ResetState();
  // An output may be a view of an input, so all are gathered before any is written.
  std::vector<Bytes> inputs;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    TensorView input = model.tensor(model.inputs()[i]);
    if (!streaming_.Feeds(i)) {
      TensorView read_as = reader_.tensor(reader_.inputs()[i]);
      const Bytes read = ReadSample(samples_, sample, i, read_as);
      if (read_as.shape.rank() == input.shape.rank() || read_as.elements() != input.elements())
        input.shape = read_as.shape;
      Convert(read_as, read, input, inputs.emplace_back(input.bytes()));
    } else if (sample == 0) {
      FromReal(input, Floats(input.elements()), inputs.emplace_back(input.bytes()));
    } else {
      const size_t output = std::ranges::find(streaming_.links, i, &StateLink::input)->output;
      const TensorView state = model.tensor(model.outputs()[output]);
      if (state.elements() != input.elements()) input.shape = state.shape;
      Convert(state, runner_.output(output), input, inputs.emplace_back(input.bytes()));
    }
    shapes.push_back(input.shape);
  }
  if (runner_.shapes().axis_count() > 0)
    WithContext(fmt::format("sample {}", samples_.Number(sample)),
                [&] { runner_.ResizeInputs(shapes); });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView input = model.tensor(model.inputs()[i]);
    if (input.bytes() == inputs[i].size()) continue;
    throw Error("sample {} has shape {}, and input '{}' takes {}", samples_.Number(sample),
                ToString(shapes[i]), input.name, ToString(input.shape));
  }
  for (size_t i = 0; i < inputs.size(); ++i) std::ranges::copy(inputs[i], runner_.input(i).begin());
}

}  // namespace octavo
