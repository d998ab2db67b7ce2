// Gives a model its samples one by one, from fresh state or as a stream.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/samples.h"
#include "graph/compile/runner.h"
#include "graph/ir/values.h"

namespace octavo {

// State that the caller carries: an output that becomes an input of the next step.
struct StateLink {
  size_t output;
  size_t input;
  bool operator==(const StateLink&) const = default;
};

// The index of an input or output, given its name or that index. Throws an Error.
size_t FindIo(const Model& model, std::span<const TensorId> ids, std::string_view name,
              const char* role);

// Reads "OUTPUT=INPUT", each a name or an index. Throws an Error.
StateLink ParseStateLink(const Model& model, std::string_view text);
std::vector<StateLink> RecordedStateLinks(const Model& model);

struct Streaming {
  bool enabled = false;  // State carries over from one sample to the next.
  std::vector<StateLink> links =
      {};  // In a stream these inputs start at zero, and ignore the data.

  bool Feeds(size_t input) const;
};

// At most `count` of `total` samples: evenly spread, or the start of a stream, which must stay
// unbroken.
std::vector<size_t> SomeIndices(size_t total, size_t count, const Streaming& streaming);
SampleSubset SomeSamples(const Samples& samples, size_t count, const Streaming& streaming);

class Feeder {
 public:
  // The data is read as an input of `reader`, and converted if that is another model.
  Feeder(Runner& runner, const Samples& samples, Streaming streaming,
         const Model* reader = nullptr);

  // Sets the inputs and the state. In a stream, the sample before has just run, unless this is 0.
  void Feed(size_t sample);

 private:
  Runner& runner_;
  const Samples& samples_;
  Streaming streaming_;
  Model reader_;
};

}  // namespace octavo
