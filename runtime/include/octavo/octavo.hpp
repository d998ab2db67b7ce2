// Octavo for hosted C++20: the C interface, with its memory owned and its failures thrown.

#ifndef OCTAVO_OCTAVO_HPP_
#define OCTAVO_OCTAVO_HPP_

#include <octavo/octavo.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace octavo {
// Keeps these names apart from the library's own classes.
inline namespace api {

class Failure : public std::runtime_error {
 public:
  Failure(octavo_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  octavo_status status() const { return status_; }

 private:
  octavo_status status_;
};

namespace detail {

template <typename Function, typename... Arguments>
void Call(Function function, Arguments... arguments) {
  octavo_error error;
  if (function(arguments..., &error) != OCTAVO_OK) throw Failure(error.status, error.message);
}

struct Free {
  void operator()(std::byte* data) const {
    ::operator delete(data, std::align_val_t{OCTAVO_ALIGNMENT});
  }
};
using Buffer = std::unique_ptr<std::byte, Free>;

inline Buffer Allocate(size_t bytes) {
  return Buffer(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{OCTAVO_ALIGNMENT})));
}

template <typename T>
constexpr bool Holds(octavo_type type) {
  if (std::is_same_v<T, std::byte>) return true;
  if (std::is_same_v<T, float>) return type == OCTAVO_FLOAT32;
  if (std::is_same_v<T, int8_t>) return type == OCTAVO_INT8;
  if (std::is_same_v<T, uint8_t>) return type == OCTAVO_UINT8 || type == OCTAVO_BOOL;
  if (std::is_same_v<T, int16_t>) return type == OCTAVO_INT16;
  if (std::is_same_v<T, int32_t>) return type == OCTAVO_INT32;
  return std::is_same_v<T, int64_t> && type == OCTAVO_INT64;
}

// An .octavo file in memory.
struct File {
  Buffer copy;
  octavo_file* mapped = nullptr;
  octavo_config config = {};
  ~File() { octavo_file_close(mapped); }
};

// A model that is prepared for some bounds.
struct Plan {
  std::shared_ptr<File> file;
  std::vector<octavo_extent> bounds;
  Buffer memory;
  const octavo_model* model = nullptr;
  ~Plan() { octavo_model_release(model); }

  size_t Reserve() {
    size_t bytes = 0;
    Call(octavo_bounded_model_bytes, &file->config, bounds.data(), bounds.size(), &bytes);
    memory = Allocate(bytes);
    return bytes;
  }
  void Create() {
    const size_t bytes = Reserve();
    Call(octavo_bounded_model_create, &file->config, bounds.data(), bounds.size(), memory.get(),
         bytes, &model);
  }
};

}  // namespace detail

struct Options {
  std::string backend = "auto";
  int threads = 1;  // Of each interpreter.
  // The largest extent of open axes, by name. An interpreter plans again when it outgrows one that
  // has no bound here or in the file, and for that the model keeps its unpacked weights too.
  std::map<std::string, int32_t> bounds = {};
};

// Checked, prepared and immutable. Copies share it, on any threads.
class Model {
 public:
  // Copies the contents of an .octavo file.
  explicit Model(std::span<const std::byte> contents, const Options& options = {}) {
    const auto file = std::make_shared<detail::File>();
    file->copy = detail::Allocate(contents.size());
    std::copy(contents.begin(), contents.end(), file->copy.get());
    file->config.data = file->copy.get();
    file->config.bytes = contents.size();
    Create(file, options);
  }

  // Packs the weights straight from a mapping. Afterwards the file may change.
  explicit Model(const std::filesystem::path& path, const Options& options = {}) {
    try {
      const auto file = std::make_shared<detail::File>();
      detail::Call(octavo_file_open, path.string().c_str(), &file->mapped, &file->config);
      Create(file, options);
    } catch (const Failure& failure) {
      throw Failure(failure.status(), path.string() + ": " + failure.what());
    }
  }

  size_t input_count() const { return octavo_input_count(get()); }
  size_t output_count() const { return octavo_output_count(get()); }
  size_t interpreter_bytes() const { return octavo_interpreter_bytes(get()); }
  int threads() const { return plan_->file->config.threads; }
  // Each has the bound of the options or the file, or else 0.
  const std::vector<octavo_axis>& axes() const { return axes_; }
  // The name of an axis of an input, or null if that is fixed.
  const char* input_axis(size_t input, int axis) const {
    return octavo_input_axis(get(), input, axis);
  }
  const octavo_model* get() const { return plan_->model; }

 private:
  friend class Interpreter;

  void Create(const std::shared_ptr<detail::File>& file, const Options& options) {
    file->config.threads = options.threads;
    detail::Call(octavo_backend_find, options.backend.c_str(), &file->config.backend);
    size_t count = 0;
    axes_.resize(OCTAVO_MAX_AXES);
    detail::Call(octavo_axes, &file->config, axes_.data(), axes_.size(), &count);
    axes_.resize(count);
    for (const auto& [name, bound] : options.bounds) {
      axes_[Find(name)].bound = bound;
      if (bound < 1) throw Failure(OCTAVO_INVALID_ARGUMENT, "a bound must be at least 1");
    }
    const auto plan = std::make_shared<detail::Plan>();
    plan->file = file;
    bool may_grow = false;
    for (octavo_axis& axis : axes_) {
      plan->bounds.push_back({axis.name, axis.bound > 0 ? axis.bound : axis.extent});
      may_grow = may_grow || axis.bound == 0;
    }
    if (file->mapped == nullptr) {
      plan->Create();
    } else {
      const size_t bytes = plan->Reserve();
      detail::Call(octavo_file_load, file->mapped, &file->config, plan->bounds.data(), count,
                   may_grow ? 1 : 0, plan->memory.get(), bytes, &plan->model);
    }
    plan_ = plan;
  }

  size_t Find(std::string_view axis) const {
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (axis == axes_[i].name) return i;
    }
    throw Failure(OCTAVO_INVALID_ARGUMENT,
                  "the model has no open axis '" + std::string(axis) + "'");
  }

  std::shared_ptr<const detail::Plan> plan_;
  std::vector<octavo_axis> axes_;
};

// An input or an output. It lasts as long as its interpreter, or until that is resized.
struct Tensor : octavo_tensor {
  // T is the element type, or std::byte. A bool is a uint8_t.
  template <typename T>
  std::span<T> values() const {
    if (!detail::Holds<std::remove_const_t<T>>(type)) {
      throw Failure(OCTAVO_INVALID_ARGUMENT,
                    std::string("tensor '") + name + "' has another element type");
    }
    return {static_cast<T*>(data), bytes / sizeof(T)};
  }
};

// One running copy of a model, which it keeps alive. One thread uses it at a time.
class Interpreter {
 public:
  explicit Interpreter(Model model) : model_(std::move(model)) {
    if (model_.threads() > 1) {
      pool_ = std::make_unique<Pool>();
      detail::Call(octavo_threads_start, model_.threads(), &pool_->executor);
    }
    interpreter_ = Start(model_.get(), memory_);
    for (const octavo_axis& axis : model_.axes())
      extents_.push_back(
          {axis.name, axis.bound > 0 ? std::min(axis.extent, axis.bound) : axis.extent});
  }

  // Sets the extents of open axes, as in Resize({{"sequence", 17}}). State stays; write the inputs
  // again. It allocates only to outgrow an axis that has no bound.
  void Resize(std::initializer_list<octavo_extent> extents) {
    Resize(std::span(extents.begin(), extents.size()));
  }
  void Resize(std::span<const octavo_extent> extents) {
    bool grows = false;
    for (const octavo_extent& given : extents) {
      const size_t i = model_.Find(given.axis);
      grows =
          grows || (model_.axes()[i].bound == 0 && given.extent > model_.plan_->bounds[i].extent);
    }
    if (grows) {
      Grow(extents);
    } else {
      detail::Call(octavo_resize, interpreter_, extents.data(), extents.size());
    }
    for (const octavo_extent& given : extents)
      extents_[model_.Find(given.axis)].extent = given.extent;
  }

  Tensor input(size_t index) { return Describe(octavo_input, index); }
  Tensor input(const std::string& name) { return input(Find(octavo_find_input, name)); }
  Tensor output(size_t index) const { return Describe(octavo_output, index); }
  Tensor output(const std::string& name) const { return output(Find(octavo_find_output, name)); }

  // Inputs keep their values from run to run.
  void Invoke() { detail::Call(octavo_invoke, interpreter_); }
  // As octavo_invoke_on_device. Each list has a pointer for each tensor, or is null.
  void InvokeOnDevice(const void* const* inputs, void* const* outputs, void* stream = nullptr) {
    detail::Call(octavo_invoke_on_device, interpreter_, inputs, outputs, stream);
  }
  void Reset() { octavo_reset(interpreter_); }

 private:
  struct Pool {
    octavo_executor executor = {};
    ~Pool() { octavo_threads_stop(&executor); }
  };

  octavo_interpreter* Start(const octavo_model* model, detail::Buffer& memory) const {
    const size_t bytes = octavo_interpreter_bytes(model);
    memory = detail::Allocate(bytes);
    octavo_interpreter* interpreter = nullptr;
    detail::Call(octavo_interpreter_create, model, memory.get(), bytes,
                 pool_ ? &pool_->executor : nullptr, &interpreter);
    return interpreter;
  }

  // Doubles the bounds, unless the model does not take such extents.
  void Grow(std::span<const octavo_extent> given) {
    std::vector<octavo_extent> extents = extents_;
    for (const octavo_extent& one : given) extents[model_.Find(one.axis)].extent = one.extent;
    std::vector<octavo_extent> exact = model_.plan_->bounds;
    std::vector<octavo_extent> roomy = exact;
    for (size_t i = 0; i < exact.size(); ++i) {
      if (model_.axes()[i].bound > 0) continue;
      exact[i].extent = std::max(extents[i].extent, 1);
      const uint32_t doubled = std::bit_ceil(static_cast<uint32_t>(exact[i].extent));
      roomy[i].extent =
          std::max(roomy[i].extent, static_cast<int32_t>(std::min<uint32_t>(doubled, INT32_MAX)));
    }
    try {
      Plan(roomy, extents);
    } catch (const Failure&) {
      Plan(exact, extents);
    }
  }

  void Plan(const std::vector<octavo_extent>& bounds, const std::vector<octavo_extent>& extents) {
    const auto plan = std::make_shared<detail::Plan>();
    plan->file = model_.plan_->file;
    plan->bounds = bounds;
    plan->Create();
    detail::Buffer memory;
    octavo_interpreter* interpreter = Start(plan->model, memory);
    detail::Call(octavo_resize, interpreter, extents.data(), extents.size());
    detail::Call(octavo_copy_state, interpreter_, interpreter);
    model_.plan_ = plan;
    memory_ = std::move(memory);
    interpreter_ = interpreter;
  }

  template <typename Function>
  Tensor Describe(Function function, size_t index) const {
    Tensor tensor = {};
    detail::Call(function, interpreter_, index, &tensor);
    return tensor;
  }

  template <typename Function>
  size_t Find(Function function, const std::string& name) const {
    size_t index = 0;
    detail::Call(function, model_.get(), name.c_str(), &index);
    return index;
  }

  Model model_;
  detail::Buffer memory_;
  std::unique_ptr<Pool> pool_;
  octavo_interpreter* interpreter_ = nullptr;
  std::vector<octavo_extent> extents_;  // By axis.
};

}  // namespace api
}  // namespace octavo

#endif  // OCTAVO_OCTAVO_HPP_
