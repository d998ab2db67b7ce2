// The options of a custom operator that keeps them in a FlexBuffer map.

#pragma once

#include <flatbuffers/flexbuffers.h>

#include "formats/tflite/operator_reader.h"

namespace octavo::tflite {

// Each access throws an Error that names the option.
class CustomOptions {
 public:
  explicit CustomOptions(const OperatorReader& reader)
      : bytes_(ToVector(reader.stored().custom_options())) {
    if (!flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size()))
      throw Error("its options are damaged");
  }

  bool contains(const char* key) const { return !Find(key).IsNull(); }
  flexbuffers::Reference operator[](const char* key) const {
    if (!contains(key)) throw Error("option '{}' is missing", key);
    return Find(key);
  }

  int32_t InRange(const char* key, int32_t low, int32_t high) const {
    return Checked(key, (*this)[key], low, high);
  }
  Ints ListInRange(const char* key, int32_t low, int32_t high) const {
    Ints values;
    const auto read = [&](const auto& list) {
      for (size_t i = 0; i < list.size(); ++i) values.push_back(Checked(key, list[i], low, high));
    };
    // A writer may choose any of the three kinds of list. The other two then read as empty.
    read((*this)[key].AsVector());
    read((*this)[key].AsTypedVector());
    read((*this)[key].AsFixedTypedVector());
    if (values.empty()) throw Error("option '{}' lists nothing", key);
    return values;
  }

 private:
  flexbuffers::Reference Find(const char* key) const {
    return flexbuffers::GetRoot(bytes_).AsMap()[key];
  }
  static int32_t Checked(const char* key, flexbuffers::Reference option, int32_t low,
                         int32_t high) {
    const int64_t value = option.AsInt64();
    if (value >= low && value <= high) return static_cast<int32_t>(value);
    throw Error("option '{}' has the value {}, expected {} to {}", key, value, low, high);
  }

  std::vector<uint8_t> bytes_;
};

}  // namespace octavo::tflite
