#include "kernels/cpu/backends.h"

#include <array>

#include "kernels/cpu/reference/reference.h"

namespace octavo {

std::span<const BackendChoice> BackendChoices() {
  static constexpr std::array kReference = {&reference::kBackend};
  static const std::array kChoices = {BackendChoice{"reference", nullptr, kReference}};
  return kChoices;
}

const BackendChoice* FindBackend(std::string_view name) {
  const BackendChoice* found = nullptr;
  for (const BackendChoice& choice : BackendChoices()) {
    if (name == "auto" ? choice.unavailable == nullptr : name == choice.name) found = &choice;
  }
  return found;
}

}  // namespace octavo
