// A model made ready to run, whose every failure is an Error.

#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "graph/compile/owned_model.h"
#include "hosted/hosted_interpreter.h"

namespace octavo {

struct RunOptions {
  std::string backend = "auto";
  int threads = 1;
  bool observe = false;  // Fuse nothing, so that step i is node i and every tensor can be seen.
};

class Runner : public HostedInterpreter {
 public:
  explicit Runner(OwnedModel model, const RunOptions& options = {});
  Runner(OwnedModel model, const PrepareOptions& options);

  const Model& model() const { return *model_; }
  std::span<std::byte> input(size_t index) { return interpreter().input(index); }
  std::span<const std::byte> output(size_t index) const { return interpreter().output(index); }
  void Invoke();

 private:
  OwnedModel model_;
};

}  // namespace octavo
