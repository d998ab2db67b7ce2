// The bytes of a plan, as they are written.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "graph/ir/attributes.h"
#include "runtime/plan/format.h"
#include "support/error.h"

namespace octavo::plan {

class Blob {
 public:
  // Gives the position of these bytes, which may be that of equal ones.
  uint32_t Add(std::span<const std::byte> bytes, size_t alignment) {
    const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    const auto [found, is_new] = positions_.try_emplace({alignment, std::string(content)});
    if (!is_new) return found->second;
    bytes_.resize(AlignUp(bytes_.size(), alignment));
    if (bytes_.size() + bytes.size() > INT32_MAX)
      throw Error(ErrorKind::kLimit, "a model for a microcontroller holds at most 2 GiB");
    found->second = static_cast<uint32_t>(bytes_.size());
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    return found->second;
  }

  // Values are aligned for words at least. An empty list is an absent constant.
  template <typename T>
  Constant<T> AddConstant(std::span<const T> values, size_t alignment = 4) {
    return {values.empty() ? 0 : Add(std::as_bytes(values), std::max(alignment, alignof(T)))};
  }
  template <typename T>
  List AddList(std::span<const T> values) {
    return {static_cast<uint32_t>(AddConstant(values).offset),
            static_cast<uint32_t>(values.size())};
  }
  Source AddSource(const TensorView& tensor) {
    return tensor.is_constant() ? Source{Add(tensor.data, 8)} : Source::Of(tensor.id);
  }

  Bytes Finish(const Header& header) {
    std::ranges::copy(std::as_bytes(std::span(&header, 1)), bytes_.begin());
    bytes_.resize(AlignUp(bytes_.size(), 4));
    return std::move(bytes_);
  }

 private:
  Bytes bytes_ = Bytes(sizeof(Header));
  std::map<std::pair<size_t, std::string>, uint32_t> positions_;
};

}  // namespace octavo::plan
