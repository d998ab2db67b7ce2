// The part of the C interface that needs an operating system.

#include "runtime/c_api.h"

#include <array>
#include <exception>
#include <mutex>

#include "hosted/hosted_interpreter.h"
#include "kernels/cuda/backend.h"

namespace octavo {
namespace {

// A back end as the C interface passes it. They are never freed, so each is made once.
struct Found {
  octavo_kernel kernel;
  const octavo_kernel* list;
};

Status FindKernels(const char* name, octavo_backend& backend) {
  static std::array<Found, 32> found;  // More than there are back ends.
  static std::mutex mutex;
  PrepareOptions options;
  OCTAVO_TRY(ResolveBackend(name, options));
  const std::lock_guard lock(mutex);
  Found& entry = *std::ranges::find_if(found, [&](const Found& other) {
    return other.list == nullptr || other.kernel.backends.data() == options.backends.data();
  });
  if (entry.list == nullptr)
    entry = {{AllOperators(), options.backends, /*keep_inputs=*/true}, &entry.kernel};
  backend = {&entry.list, 1};
  return {};
}

void RunOnPool(void* pool, int count, Executor::Task task, const void* context) {
  static_cast<ThreadPool*>(pool)->Run(count, task, context);
}

Status StartThreads(int32_t threads, octavo_executor& executor) {
  if (threads < 1 || threads > kMaxThreads) {
    return InvalidArgument("the thread count is {}, expected 1 to {}", threads, kMaxThreads);
  }
  executor = {RunOnPool, new ThreadPool(threads)};
  return {};
}

template <typename Function>
octavo_status ReportExceptions(octavo_error* error, const Function& function) {
  try {
    return Report(function(), error);
  } catch (const std::exception& exception) {
    return Report(OutOfMemory("out of memory or threads: {}", exception.what()), error);
  }
}

}  // namespace
}  // namespace octavo

octavo_status octavo_backend_find(const char* name, octavo_backend* backend, octavo_error* error) {
  return octavo::ReportExceptions(error, [&] {
    if (name == nullptr || backend == nullptr)
      return octavo::InvalidArgument("an argument is null");
    return octavo::FindKernels(name, *backend);
  });
}

void octavo_model_release(const octavo_model* model) {
  if (model != nullptr) octavo::cuda::Release(model->prepared);
}

octavo_status octavo_threads_start(int32_t threads, octavo_executor* executor,
                                   octavo_error* error) {
  return octavo::ReportExceptions(error, [&] {
    if (executor == nullptr) return octavo::InvalidArgument("the executor is null");
    return octavo::StartThreads(threads, *executor);
  });
}

void octavo_threads_stop(octavo_executor* executor) {
  if (executor == nullptr || executor->run != octavo::RunOnPool) return;
  delete static_cast<octavo::ThreadPool*>(executor->pool);
  *executor = {};
}
