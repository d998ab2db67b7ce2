// The C interface for a model that is loaded from an .octavo file.

#pragma once

#include <algorithm>
#include <array>

#include "runtime/backend.h"
#include "runtime/c_api.h"
#include "runtime/interpreter.h"
#include "runtime/prepared_model.h"

namespace octavo {

class Binding;

// The code for open shapes is reached only through these, so that other firmware links none of it.
struct OpenCalls {
  using Use = Status (*)(void* context, Span<std::byte> memory);
  // Lends `use` aligned memory.
  using WithMemory = Status (*)(uint64_t bytes, Use use, void* context);

  Status (*measure)(const octavo_config* config, WithMemory with_memory, size_t& bytes);
  Status (*create)(const octavo_config* config, Span<std::byte> memory,
                   const octavo_model*& result);
  WithMemory with_memory;  // Null without a heap.
};

extern const ModelCalls kLoaderCalls;

struct LoadedInterpreter final : Executor, octavo_interpreter {
  LoadedInterpreter() : octavo_interpreter{&kLoaderCalls} {}

  void Run(int count, Task task, const void* context) override {
    threads.run(threads.pool, count, task, context);
  }

  octavo_executor threads = {};
  Interpreter interpreter;
  Binding* binding = nullptr;
};

struct LoadedModel : octavo_model {
  LoadedModel() : octavo_model{&kLoaderCalls} {}

  PreparedModel prepared;
};
static_assert(sizeof(LoadedModel) <= 72, "released headers leave it no more room");

// A model whose extents can change. Its `prepared` is only an outline.
struct OutlinedModel : LoadedModel {
  Status (*start)(const OutlinedModel& model, Span<std::byte> memory, Executor* executor,
                  LoadedInterpreter& interpreter);
};

// Null for a plan.
inline const LoadedModel* IfLoaded(const octavo_model* model) {
  return model != nullptr && model->calls == &kLoaderCalls ? static_cast<const LoadedModel*>(model)
                                                           : nullptr;
}

Status CheckBuffer(const char* purpose, Span<const std::byte> memory, size_t need);

inline const OpenCalls* OpenCallsOf(const octavo_config& config) {
  return kBuildsOpenShapes ? config.backend.kernels[0]->open : nullptr;
}

// The part of a model's memory before that of its PreparedModel. The pointers are null if the
// memory is too small.
struct ModelHeader {
  ModelHeader(const octavo_backend& backend, Span<std::byte> memory);

  size_t operator_count;
  size_t backend_count;
  LoadedModel* model;
  const Operator** operators;
  const Backend** backends;
  size_t bytes;
};

// Gives the lists of a header that has no memory a place on the stack.
class HeaderLists {
 public:
  Status Lend(ModelHeader& header) {
    if (std::max(header.operator_count, header.backend_count) > kMaxLength)
      return InvalidArgument("the back end lists more than {} kernels", kMaxLength);
    header.operators = operators_.data();
    header.backends = backends_.data();
    return {};
  }

 private:
  static constexpr size_t kMaxLength = 128;

  std::array<const Operator*, kMaxLength> operators_;
  std::array<const Backend*, kMaxLength> backends_;
};

// Fills in the header's lists, which `model` and `options` then refer to.
Status Load(const octavo_config& config, const ModelHeader& header, Model& model,
            PrepareOptions& options);

}  // namespace octavo
