// Reading a FlatBuffer's list of numbers.

#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <vector>

namespace octavo {

// An absent list reads as an empty one.
template <typename T>
std::vector<T> ToVector(const flatbuffers::Vector<T>* list) {
  std::vector<T> values(list == nullptr ? 0 : list->size());
  // Not Get: some writers leave lists of 64-bit values aligned to only 4.
  if (!values.empty()) std::memcpy(values.data(), list->Data(), values.size() * sizeof(T));
  return values;
}

}  // namespace octavo
