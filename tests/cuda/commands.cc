#include "tests/cuda/commands.h"

#include <array>
#include <bit>
#include <cmath>

namespace octavo::testing {
namespace {

// The compiler spells this function's name as "... Kernel = octavo::cuda::Name]" or "...Name; ...".
template <typename Kernel>
const char* Signature() {
  return __PRETTY_FUNCTION__;
}

template <typename... Kernels>
const char* SignatureAt(size_t index, const std::variant<Kernels...>* /*all*/) {
  return std::array{Signature<Kernels>()...}[index];
}

}  // namespace

const cuda::ByteLayer* AsByteLayer(const cuda::Command& command) {
  return std::visit(
      []<typename Kernel>(const Kernel& kernel) -> const cuda::ByteLayer* {
        if constexpr (std::is_base_of_v<cuda::ByteLayer, Kernel>) return &kernel;
        return nullptr;
      },
      command);
}

std::string KernelName(size_t index) {
  constexpr std::string_view kPrefix = "octavo::cuda::";
  std::string name = SignatureAt(index, static_cast<cuda::Command*>(nullptr));
  name.erase(0, name.find(kPrefix));
  name.resize(name.find_first_of(";]"));
  for (size_t at = 0; (at = name.find(kPrefix)) != name.npos;) name.erase(at, kPrefix.size());
  return name;
}

bool HaveSameBits(const Model& model, const std::vector<Bytes>& first,
                  const std::vector<Bytes>& second) {
  const auto same = [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  for (size_t i = 0; i < first.size(); ++i) {
    const bool floats = model.tensor(model.outputs()[i]).type == DataType::kFloat32;
    if (first[i] != second[i] && !(floats && std::ranges::equal(FromBytes<float>(first[i]),
                                                                FromBytes<float>(second[i]), same)))
      return false;
  }
  return true;
}

}  // namespace octavo::testing
