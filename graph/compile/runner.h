// A model made ready to run, whose every failure is an Error.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/compile/owned_model.h"
#include "hosted/hosted_interpreter.h"

namespace octavo {

struct RunOptions {
  std::string backend = "auto";
  int threads = 1;
  bool observe = false;  // Fuse nothing, so that step i is node i and every tensor can be seen.
  // False runs both sides of each branch, and keeps the padding that a count would trim.
  bool follow_data = !observe;
};

class Runner : public HostedInterpreter {
 public:
  explicit Runner(OwnedModel model, const RunOptions& options = {});
  Runner(OwnedModel model, const PrepareOptions& options, bool follow_data = true);

  const Model& stored() const { return *file_; }  // At the file's extents.

  // Sets the open axes from a shape for each input. An Error if those do not agree.
  void ResizeInputs(std::span<const Shape> given);
  void SetExtents(std::span<const int32_t> wanted);

  std::span<std::byte> input(size_t index) { return interpreter().input(index); }
  std::span<const std::byte> output(size_t index) const { return interpreter().output(index); }
  void Invoke();

 private:
  OwnedModel file_;
  std::vector<OpenExtent> input_axes_;  // With the index of an axis in place of an expression.
};

}  // namespace octavo
