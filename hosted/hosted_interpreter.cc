#include "hosted/hosted_interpreter.h"

#include <string>

#include "hosted/backends.h"
#include "kernels/cuda/backend.h"

namespace octavo {

Status ResolveBackend(std::string_view name, PrepareOptions& options) {
  const BackendChoice* choice = FindBackend(name);
  if (choice == nullptr) {
    std::string names = "auto";
    for (const char* known : BackendNames()) names += std::string(", ") + known;
    return InvalidArgument("unknown back end '{}'; choose from {}", std::string(name).c_str(),
                           names.c_str());
  }
  if (choice->unavailable != nullptr)
    return Unsupported("back end '{}' is unavailable: {}", choice->name, choice->unavailable);
  options.backends = choice->chain;
  return {};
}

HostedInterpreter::~HostedInterpreter() { cuda::Release(prepared_); }

Status HostedInterpreter::Create(const Model& model, const PrepareOptions& options) {
  if (options.threads < 1 || options.threads > kMaxThreads) {
    return InvalidArgument("the thread count is {}, expected 1 to {}", options.threads,
                           kMaxThreads);
  }
  size_t prepared_bytes = 0;
  OCTAVO_TRY(PreparedModel::Measure(model, options, prepared_bytes));
  prepared_memory_ = AlignedBuffer(prepared_bytes);
  OCTAVO_TRY(PreparedModel::Prepare(model, options, prepared_memory_.span(), prepared_));
  interpreter_memory_ = AlignedBuffer(prepared_.interpreter_bytes());
  if (options.threads > 1) pool_ = std::make_unique<ThreadPool>(options.threads);
  return Interpreter::Create(prepared_, interpreter_memory_.span(), pool_.get(), interpreter_);
}

}  // namespace octavo
