#include "kernels/cuda/device_buffers.h"

#include <algorithm>

#include "kernels/cuda/step.h"

namespace octavo::cuda {
namespace {

// Whether the model is one step on the device, which computes each of its outputs.
bool IsOneStep(const Interpreter& interpreter) {
  const Model& model = interpreter.model();
  const auto steps = interpreter.steps();
  if (steps.empty() || !IsOnGpu(steps[0]) || steps[0].node_count != model.node_count() ||
      DependsOnData(model))
    return false;
  const auto is_computed_once = [&](TensorId id) {
    return model.tensor(id).kind == TensorKind::kActivation && model.placement(id).first_use >= 0 &&
           std::ranges::count(model.outputs(), id) == 1;
  };
  return std::ranges::all_of(model.outputs(), is_computed_once);
}

Status InvokeThroughHost(Device& copier, Interpreter& interpreter, const DeviceBuffers& buffers) {
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < buffers.inputs.size(); ++i) {
    const auto own = interpreter.input(i);
    if (buffers.inputs[i] != nullptr)
      transfers.push_back({own.data(), buffers.inputs[i], own.size()});
  }
  OCTAVO_TRY(copier.Copy(transfers, buffers.stream));
  OCTAVO_TRY(interpreter.Invoke());
  transfers.clear();
  for (size_t i = 0; i < buffers.outputs.size(); ++i) {
    const auto own = interpreter.output(i);
    if (buffers.outputs[i] != nullptr)
      transfers.push_back({buffers.outputs[i], own.data(), own.size()});
  }
  return copier.Copy(transfers, buffers.stream);
}

}  // namespace

Status InvokeOn(Device& copier, Interpreter& interpreter, const DeviceBuffers& buffers) {
  if (!IsOneStep(interpreter)) return InvokeThroughHost(copier, interpreter, buffers);
  const Model& model = interpreter.model();
  const auto place = [&](TensorId id) -> Place {
    const void* given = nullptr;
    for (size_t i = 0; i < buffers.inputs.size(); ++i)
      given = model.inputs()[i] == id ? buffers.inputs[i] : given;
    for (size_t i = 0; i < buffers.outputs.size(); ++i)
      given = model.outputs()[i] == id ? buffers.outputs[i] : given;
    if (given == nullptr) return {interpreter.mutable_tensor(id).data()};
    return {static_cast<std::byte*>(const_cast<void*>(given)), /*on_device=*/true};
  };
  return AtNode(RunStep(interpreter.steps()[0], {place, buffers.stream}), model, 0);
}

}  // namespace octavo::cuda
