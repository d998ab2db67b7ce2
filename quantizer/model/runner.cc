#include "quantizer/model/runner.h"

#include <utility>

#include "kernels/cpu/backends.h"
#include "quantizer/error.h"

namespace octavo {
namespace {

PrepareOptions Resolve(const RunOptions& options) {
  const BackendChoice* choice = FindBackend(options.backend);
  if (choice == nullptr) {
    std::string names = "auto";
    for (const BackendChoice& known : BackendChoices()) names += std::string(", ") + known.name;
    throw Error("unknown back end '{}'; choose from {}", options.backend, names);
  }
  if (choice->unavailable != nullptr) {
    throw Error("back end '{}' is unavailable: {}", choice->name, choice->unavailable);
  }
  if (options.threads < 1 || options.threads > kMaxThreads) {
    throw Error("the thread count is {}, expected 1 to {}", options.threads, kMaxThreads);
  }
  return {choice->chain, options.threads, /*fuse=*/!options.observe};
}

}  // namespace

Runner::Runner(OwnedModel model, const RunOptions& options)
    : Runner(std::move(model), Resolve(options)) {}

Runner::Runner(OwnedModel model, const PrepareOptions& options)
    : model_(std::move(model)), backend_name_(options.backends.front()->name) {
  size_t prepared_bytes = 0;
  ThrowIfFailed(PreparedModel::Measure(*model_, options, prepared_bytes));
  prepared_memory_ = AlignedBuffer(prepared_bytes);
  ThrowIfFailed(PreparedModel::Prepare(*model_, options, prepared_memory_.span(), prepared_));
  interpreter_memory_ = AlignedBuffer(prepared_.interpreter_bytes());
  if (options.threads > 1) pool_ = std::make_unique<ThreadPool>(options.threads);
  ThrowIfFailed(
      Interpreter::Create(prepared_, interpreter_memory_.span(), pool_.get(), interpreter_));
}

void Runner::Invoke() { ThrowIfFailed(interpreter_.Invoke()); }

}  // namespace octavo
