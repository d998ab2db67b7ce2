#include "kernels/cuda/pins.h"

#include <algorithm>

#include "kernels/cuda/step.h"

namespace octavo::cuda {

void Pins::Cover(Device& device, const Interpreter& interpreter) {
  const Model& model = interpreter.model();
  // An output whose size depends on the data could outgrow its pin, and a copy must not start
  // within a pinned range and end outside it.
  if (DependsOnData(model) || std::ranges::none_of(interpreter.steps(), IsOnGpu)) return;
  std::vector<std::span<std::byte>> tensors;
  for (const auto& side : {model.inputs(), model.outputs()}) {
    for (const TensorId id : side) {
      if (model.tensor(id).is_constant()) continue;
      const auto bytes = interpreter.mutable_tensor(id);
      const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % kPinMargin;
      tensors.emplace_back(bytes.data() - lead, AlignUp(lead + bytes.size(), kPinMargin));
    }
  }
  sizes_.resize(tensors.size());
  bool has_grown = false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    has_grown |= tensors[i].size() > sizes_[i];
    sizes_[i] = std::max(sizes_[i], tensors[i].size());
    tensors[i] = {tensors[i].data(), sizes_[i]};
  }
  if (!has_grown) return;

  // No page may be pinned twice, and one copy may not cross from one range into another.
  held_.clear();
  std::ranges::sort(tensors, {}, &std::span<std::byte>::data);
  for (auto next = tensors.begin(); next != tensors.end();) {
    std::byte* const first = next->data();
    std::byte* end = first;
    for (; next != tensors.end() && next->data() <= end; ++next)
      end = std::max(end, next->data() + next->size());
    held_.push_back(device.Pin({first, end}));
  }
}

}  // namespace octavo::cuda
