// What the programs of one step share, for all slices of a batch and all extents of open axes:
// weights, tables and working memory. Each thing lasts as long as some program holds it.

#pragma once

#include <map>
#include <memory>
#include <string>

namespace octavo::cuda {

class Cache {
 public:
  // A word for the kind of thing, and all the numbers that tell it from others of that kind.
  template <typename... Numbers>
  static std::string Key(const char* kind, Numbers... numbers) {
    return (std::string(kind) + ... + (' ' + std::to_string(static_cast<int64_t>(numbers))));
  }

  struct Entry {
    std::weak_ptr<void> thing;
    size_t bytes = 0;
  };
  // Its key stays where it is until the next Prune.
  auto& operator[](std::string key) { return *entries_.try_emplace(std::move(key)).first; }

  void Prune() {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.thing.expired(); });
  }

 private:
  std::map<std::string, Entry> entries_;
};

}  // namespace octavo::cuda
