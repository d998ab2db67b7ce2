// The part of the C interface that needs an operating system.

#include "runtime/open/c_api.h"

#include <array>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "hosted/heap.h"
#include "hosted/hosted_interpreter.h"
#include "hosted/mapped_file.h"
#include "kernels/cuda/backend.h"

struct octavo_file {
  octavo::MappedFile mapped;
  bool loaded = false;
};

namespace octavo {
namespace {

// A back end as the C interface passes it. They are never freed, so each is made once.
struct Found {
  octavo_kernel kernel;
  const octavo_kernel* list;
};

constexpr OpenCalls kOpenCalls{MeasureOpenModel, CreateOpenModel, WithHeapMemory};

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
    entry = {{&kLoaderCalls, nullptr, AllOperators(), options.backends, /*keep_inputs=*/true,
              &kOpenCalls},
             &entry.kernel};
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

octavo_status octavo_file_open(const char* path, octavo_file** file, octavo_config* config,
                               octavo_error* error) {
  return octavo::ReportExceptions(error, [&] {
    if (path == nullptr || file == nullptr || config == nullptr)
      return octavo::InvalidArgument("an argument is null");
    auto opened = std::make_unique<octavo_file>();
    OCTAVO_TRY(opened->mapped.Open(path));
    config->data = opened->mapped.bytes().data();
    config->bytes = opened->mapped.bytes().size();
    *file = opened.release();
    return octavo::Status();
  });
}

octavo_status octavo_file_load(octavo_file* file, const octavo_config* config,
                               const octavo_extent* bounds, size_t count, int keep_weights,
                               void* memory, size_t bytes, const octavo_model** model,
                               octavo_error* error) {
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  return octavo::ReportExceptions(error, [&] {
    if (file == nullptr || model == nullptr || (bounds == nullptr && count > 0))
      return octavo::InvalidArgument("an argument is null");
    if (config->data != file->mapped.bytes().data() || std::exchange(file->loaded, true))
      return octavo::InvalidArgument("the file is not the configuration's, or was loaded before");
    OCTAVO_TRY(octavo::CreateBoundedModel(config, {bounds, count},
                                          {static_cast<std::byte*>(memory), bytes},
                                          keep_weights != 0 ? nullptr : &file->mapped, *model));
    return file->mapped.Detach(octavo::IfLoaded(*model)->prepared.model());
  });
}

void octavo_file_close(octavo_file* file) { delete file; }

void octavo_model_release(const octavo_model* model) {
  const octavo::LoadedModel* loaded = octavo::IfLoaded(model);
  if (loaded == nullptr) return;
  const octavo::OpenModel* open = octavo::OpenModelOf(*loaded);
  open != nullptr ? octavo::cuda::Release(*open) : octavo::cuda::Release(loaded->prepared);
}

octavo_status octavo_invoke_on_device(octavo_interpreter* interpreter, const void* const* inputs,
                                      void* const* outputs, void* stream, octavo_error* error) {
  return octavo::ReportExceptions(error, [&] {
    if (interpreter == nullptr) return octavo::InvalidArgument("the interpreter is null");
    if (interpreter->calls != &octavo::kLoaderCalls)
      return octavo::InvalidArgument("a header made with --target cannot use a GPU");
    octavo::Interpreter& own = static_cast<octavo::LoadedInterpreter*>(interpreter)->interpreter;
    return octavo::cuda::InvokeOnDevice(
        own, {{inputs, inputs != nullptr ? own.model().inputs().size() : 0},
              {outputs, outputs != nullptr ? own.model().outputs().size() : 0},
              stream});
  });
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
