#include "graph/compile/runner.h"

#include <utility>

#include "support/error.h"

namespace octavo {
namespace {

PrepareOptions Resolve(const RunOptions& options) {
  PrepareOptions resolved{{}, options.threads, /*fuse=*/!options.observe};
  ThrowIfFailed(ResolveBackend(options.backend, resolved));
  return resolved;
}

}  // namespace

Runner::Runner(OwnedModel model, const RunOptions& options)
    : Runner(std::move(model), Resolve(options)) {}

Runner::Runner(OwnedModel model, const PrepareOptions& options) : model_(std::move(model)) {
  ThrowIfFailed(Create(*model_, options));
}

void Runner::Invoke() { ThrowIfFailed(interpreter().Invoke()); }

}  // namespace octavo
