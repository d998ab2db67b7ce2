#include "formats/firmware.h"

#include <algorithm>

#include "graph/compile/open_shapes.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/metadata.h"
#include "graph/passes/dead_channels.h"
#include "hosted/heap.h"
#include "kernels/cpu/small/small.h"
#include "runtime/open/c_api.h"
#include "support/error.h"

namespace octavo {
namespace {

OwnedModel WithFixedBatch(const OwnedModel& model) {
  if (std::ranges::none_of(ModelDims(*model).axes(), IsUnboundedBatch)) return model;
  Graph graph = ToGraph(*model);
  FixAxes(graph, IsUnboundedBatch);
  return Compile(graph);
}

// Firmware has no use for a source's label files and descriptions, and they would take its flash.
OwnedModel WithoutDescription(const OwnedModel& model) {
  Graph graph = ToGraph(*model);
  const size_t dropped = std::erase_if(graph.metadata, [](const auto& note) {
    return note.first == kDescriptionKey || note.first == kDescriptionFilesKey ||
           note.first == kDescribedTensorsKey || note.first.starts_with(kLabelNamesPrefix) ||
           note.first.starts_with(kOnnxMetadataPrefix);
  });
  return dropped == 0 ? model : Compile(graph);
}

// For each node, the first kernel that takes it; in order of preference.
std::vector<LinkableKernel> ChooseKernels(const Model& model) {
  const auto all = LinkableKernels();
  std::vector<bool> used(all.size());
  for (int i = 0; i < model.node_count(); ++i) {
    // A kernel may decline other extents, and the last one for an operator declines nothing.
    for (size_t k = 0; !model.open_shapes().empty() && k < all.size(); ++k)
      used[k] = used[k] || all[k].kernel->operators[0] == &model.node(i).op();
    const auto found = std::ranges::find_if(all, [&](const LinkableKernel& linkable) {
      PrepareContext context(model, i, i + 1, 1, BumpAllocator({}));
      return linkable.kernel->operators[0] == &model.node(i).op() &&
             linkable.kernel->backends[0]->kernels[0].prepare(context);
    });
    if (found == all.end())
      ThrowIfFailed(AtNode(Unsupported("it has no kernel for firmware"), model, i));
    used[found - all.begin()] = true;
  }
  std::vector<LinkableKernel> chosen;
  for (size_t i = 0; i < all.size(); ++i) {
    if (used[i]) chosen.push_back(all[i]);
  }
  if (chosen.empty()) chosen.push_back(all.back());  // C has no empty arrays.
  return chosen;
}

}  // namespace

OwnedModel WithoutDeadChannels(const OwnedModel& model) {
  constexpr int32_t kMultiple = 4;  // Cortex-M's kernels take four channels at once.
  Graph graph = ToGraph(*model);
  const std::vector<Tensor> before = graph.tensors;
  RemoveDeadChannels(graph, kMultiple);
  const bool same = std::ranges::equal(before, graph.tensors, {}, &Tensor::shape, &Tensor::shape);
  return same ? model : Compile(graph);
}

OwnedModel ForLoadingInFirmware(const OwnedModel& model) {
  for (const ModelDims dims(*model); const OpenAxis& axis : dims.axes()) {
    if (axis.kind != AxisKind::kLength || axis.bound > 0) continue;
    throw Error(
        "axis '{0}' is open, and a header needs its bound: pass --dim {0}=MAX, or fix it with "
        "--input-shape",
        axis.name);
  }
  return WithoutDeadChannels(WithFixedBatch(WithoutDescription(model)));
}

OwnedModel ForPlanning(const OwnedModel& model) {
  const OwnedModel fixed = WithFixedBatch(model);
  for (const ModelDims dims(*fixed); const OpenAxis& axis : dims.axes()) {
    throw Error("axis '{}' is open, and --target prepares fixed shapes: {}leave --target out",
                axis.name, axis.kind == AxisKind::kCount ? "" : "pass --input-shape, or ");
  }
  return WithoutDeadChannels(fixed);
}

std::string WarnOfSlowLayers(const Model& model) {
  std::vector<int> slow;
  for (int i = 0; i < model.node_count(); ++i) {
    const auto takes = [&](const Kernel& kernel) {
      PrepareContext context(model, i, i + 1, 1, BumpAllocator({}));
      return kernel.family == model.node(i).op().family && kernel.prepare(context);
    };
    if (Macs(model.node(i)) > 0 && std::ranges::none_of(small::kBackend.kernels, takes))
      slow.push_back(i);
  }
  if (slow.empty()) return {};
  const ModelNode first = model.node(slow[0]);
  return fmt::format(
      "{} layers run on the slow reference kernels, such as '{}' ({}, {}). The fast ones are "
      "convolutions, dense layers, and plain LSTMs and GRUs, on int8 or int16 with symmetric "
      "weights, as `octavo quantize` makes them",
      slow.size(), first.name(), first.op().name, Name(first.input(0).type));
}

// It asks the very calls that firmware makes.
LoaderNeeds NeedsOfLoader(const OwnedModel& model) {
  LoaderNeeds needs{ChooseKernels(*model)};
  const bool open = !model->open_shapes().empty();
  if (open)
    needs.kernels.insert(needs.kernels.begin(), {"octavo_open_shapes", &octavo_open_shapes});
  std::vector<const octavo_kernel*> kernels;
  for (const LinkableKernel& linkable : needs.kernels) kernels.push_back(linkable.kernel);
  const octavo_config config{
      model.bytes().data(), model.bytes().size(), {kernels.data(), kernels.size()}, 1};
  octavo_error error;
  if (!open && octavo_model_bytes(&config, &needs.model_bytes, &error) != OCTAVO_OK)
    throw Error("{}", error.message);
  if (open) ThrowIfFailed(MeasureOpenModel(&config, WithHeapMemory, needs.model_bytes));
  AlignedBuffer memory(needs.model_bytes);
  const octavo_model* created = nullptr;
  if (octavo_model_create(&config, memory.span().data(), needs.model_bytes, &created, &error) !=
      OCTAVO_OK)
    throw Error("{}", error.message);
  needs.interpreter_bytes = octavo_interpreter_bytes(created);
  return needs;
}

}  // namespace octavo
