#include "kernels/cuda/entry.cuh"

namespace octavo::cuda {

const void* WarpgroupEntry(const Command& command) {
  return std::visit(
      []<typename Kernel>(const Kernel& /*kernel*/) -> const void* {
        if constexpr (ByWarpgroups<Kernel>) return reinterpret_cast<const void*>(Entry<Kernel>);
        return nullptr;
      },
      command);
}

}  // namespace octavo::cuda
