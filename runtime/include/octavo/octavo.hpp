// Octavo for hosted C++20: the C interface, with its memory owned and its failures thrown.

#ifndef OCTAVO_OCTAVO_HPP_
#define OCTAVO_OCTAVO_HPP_

#include <octavo/octavo.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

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

}  // namespace detail

struct Options {
  std::string backend = "auto";
  int threads = 1;  // Of each interpreter.
};

// Checked, prepared and immutable. Copies share it, on any threads.
class Model {
 public:
  // Copies the contents of an .octavo file.
  explicit Model(std::span<const std::byte> file, const Options& options = {}) {
    detail::Buffer copy = detail::Allocate(file.size());
    std::copy(file.begin(), file.end(), copy.get());
    Create(std::move(copy), file.size(), options);
  }

  explicit Model(const std::filesystem::path& path, const Options& options = {}) {
    std::error_code error;
    const auto size = static_cast<size_t>(std::filesystem::file_size(path, error));
    try {
      if (error) throw Failure(OCTAVO_INVALID_ARGUMENT, error.message());
      detail::Buffer file = detail::Allocate(size);
      if (!std::ifstream(path, std::ios::binary)
               .read(reinterpret_cast<char*>(file.get()), static_cast<std::streamsize>(size))) {
        throw Failure(OCTAVO_INVALID_ARGUMENT, "cannot read it");
      }
      Create(std::move(file), size, options);
    } catch (const Failure& failure) {
      throw Failure(failure.status(), path.string() + ": " + failure.what());
    }
  }

  size_t input_count() const { return octavo_input_count(get()); }
  size_t output_count() const { return octavo_output_count(get()); }
  size_t interpreter_bytes() const { return octavo_interpreter_bytes(get()); }
  int threads() const { return shared_->threads; }
  const octavo_model* get() const { return shared_->model; }

 private:
  struct Shared {
    detail::Buffer file;
    detail::Buffer memory;
    const octavo_model* model = nullptr;
    int threads = 1;
    ~Shared() { octavo_model_release(model); }
  };

  void Create(detail::Buffer file, size_t size, const Options& options) {
    octavo_config config = {file.get(), size, {}, options.threads};
    detail::Call(octavo_backend_find, options.backend.c_str(), &config.backend);
    size_t bytes = 0;
    detail::Call(octavo_model_bytes, &config, &bytes);
    const auto shared = std::make_shared<Shared>();
    shared->file = std::move(file);
    shared->memory = detail::Allocate(bytes);
    shared->threads = options.threads;
    detail::Call(octavo_model_create, &config, shared->memory.get(), bytes, &shared->model);
    shared_ = shared;
  }

  std::shared_ptr<const Shared> shared_;
};

// An input or an output. It lasts as long as its interpreter.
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
  explicit Interpreter(Model model)
      : model_(std::move(model)), memory_(detail::Allocate(model_.interpreter_bytes())) {
    if (model_.threads() > 1) {
      pool_ = std::make_unique<Pool>();
      detail::Call(octavo_threads_start, model_.threads(), &pool_->executor);
    }
    detail::Call(octavo_interpreter_create, model_.get(), memory_.get(), model_.interpreter_bytes(),
                 pool_ ? &pool_->executor : nullptr, &interpreter_);
  }

  Tensor input(size_t index) { return Describe(octavo_input, index); }
  Tensor input(const std::string& name) { return input(Find(octavo_find_input, name)); }
  Tensor output(size_t index) const { return Describe(octavo_output, index); }
  Tensor output(const std::string& name) const { return output(Find(octavo_find_output, name)); }

  // Inputs keep their values from run to run.
  void Invoke() { detail::Call(octavo_invoke, interpreter_); }
  void Reset() { octavo_reset(interpreter_); }

 private:
  struct Pool {
    octavo_executor executor = {};
    ~Pool() { octavo_threads_stop(&executor); }
  };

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
};

}  // namespace api
}  // namespace octavo

#endif  // OCTAVO_OCTAVO_HPP_
