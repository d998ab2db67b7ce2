#include "kernels/cuda/pipeline.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/slices.h"

namespace octavo::cuda {
namespace {

// The host fills pinned memory in pieces, so that the device reads one while it writes the next.
constexpr size_t kPieceBytes = size_t{1} << 20;

void CopyOnHost(std::byte* to, const std::byte* from, size_t bytes, Executor* executor) {
  constexpr size_t kTaskBytes = kPieceBytes / 8;
  const Frame frame{.executor = executor};
  frame.ParallelFor(static_cast<int>(DivideUp(static_cast<int64_t>(bytes), kTaskBytes)),
                    [&](int task) {
                      const size_t at = task * kTaskBytes;
                      std::memcpy(to + at, from + at, std::min(kTaskBytes, bytes - at));
                    });
}

Status Enqueue(Queue& queue, void* to, const void* from, size_t bytes) {
  const Command transfer = Transfer{to, from, bytes};
  return queue.Enqueue({&transfer, 1});
}

}  // namespace

Status Pipeline::Build(Resources& resources, const Work& work) {
  const int32_t batch = BatchOf(work);
  const DeviceTraits& traits = resources.traits;
  const auto count =
      static_cast<int>(std::clamp<size_t>(work.nodes[0]->input(0).bytes() / traits.slice_bytes, 1,
                                          std::min(batch, traits.most_slices)));
  for (int i = 0; i < count; ++i) {
    if (std::ssize(resources.queues) == i) {
      std::unique_ptr<Queue> queue;
      OCTAVO_TRY(resources.device.MakeQueue(traits, queue));
      resources.queues.push_back(std::move(queue));
    }
    const auto start = [&](int64_t slice) { return static_cast<int32_t>(slice * batch / count); };
    Slice& slice = slices_.emplace_back(Slice{start(i), start(i + 1) - start(i)});
    Work own = work;
    std::vector<SlicedNode> nodes;
    nodes.reserve(work.nodes.size());
    for (const NodeView*& node : own.nodes) {
      if (count > 1) node = &nodes.emplace_back(*node, slice.samples);
    }
    OCTAVO_TRY(slice.program.Build(resources, i, own));
  }
  return {};
}

size_t Pipeline::commands() const {
  size_t count = 0;
  for (const Slice& slice : slices_) count += slice.program.commands();
  return count;
}

std::byte* Pipeline::Slice::PartOf(const Route& whole, const Program::Crossing& crossing) const {
  return whole.bytes.data() + crossing.bytes / samples * first_sample;
}

Status Pipeline::Slice::Start(Queue& queue, const Routes& routes, const RunRequest& request) const {
  if (request.stream) OCTAVO_TRY(queue.Follow(*request.stream));
  const Program::Crossing& fault = program.fault();
  if (fault.bytes > 0) {
    std::memset(fault.pinned, -1, fault.bytes);
    OCTAVO_TRY(Enqueue(queue, fault.device, fault.pinned, fault.bytes));
  }
  for (size_t i = 0; i < routes.inputs.size(); ++i) {
    const Program::Crossing& input = program.inputs()[i];
    const std::byte* from = PartOf(routes.inputs[i], input);
    if (routes.inputs[i].is_direct) {
      OCTAVO_TRY(Enqueue(queue, input.device, from, input.bytes));
      continue;
    }
    for (size_t at = 0; at < input.bytes; at += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, input.bytes - at);
      CopyOnHost(input.pinned + at, from + at, bytes, request.executor);
      OCTAVO_TRY(Enqueue(queue, input.device + at, input.pinned + at, bytes));
    }
  }
  return queue.Replay(program.recording());
}

Status Pipeline::Slice::Send(Queue& queue, const Routes& routes) const {
  const Program::Crossing& fault = program.fault();
  for (size_t i = 0; i < routes.outputs.size(); ++i) {
    const Program::Crossing& output = program.outputs()[i];
    const Route& route = routes.outputs[i];
    OCTAVO_TRY(Enqueue(queue, route.is_direct ? PartOf(route, output) : output.pinned,
                       output.device, output.bytes));
  }
  return fault.bytes > 0 ? Enqueue(queue, fault.pinned, fault.device, fault.bytes) : Status();
}

Status Pipeline::Slice::Finish(const Routes& routes, const RunRequest& request) const {
  int32_t faulty = -1;
  if (program.fault().bytes > 0) std::memcpy(&faulty, program.fault().pinned, sizeof(faulty));
  if (faulty >= 0) return program.Explain(faulty);
  for (size_t i = 0; i < routes.outputs.size(); ++i) {
    const Program::Crossing& output = program.outputs()[i];
    if (routes.outputs[i].is_direct) continue;
    CopyOnHost(PartOf(routes.outputs[i], output), output.pinned, output.bytes, request.executor);
  }
  return {};
}

Status Pipeline::FindRoutes(Device& device, const RunRequest& request, Routes& routes) const {
  const Program& program = slices_[0].program;
  const size_t batch = slices_.back().first_sample + slices_.back().samples;
  const bool may_fail = program.fault().bytes > 0;
  routes.needs_host = !request.stream || may_fail;
  const auto add = [&](const Program::Crossing& crossing, bool is_output) {
    const Place place = request.place(crossing.id);
    const std::span bytes(place.bytes, crossing.bytes / slices_[0].samples * batch);
    const auto is_overwritten = [&](const Route& input) { return Overlap(input.bytes, bytes); };
    const bool overwrites = is_output && std::ranges::any_of(routes.inputs, is_overwritten);
    // A run that fails must leave state as it was.
    const bool is_direct = place.on_device || (!(overwrites && may_fail) && device.IsPinned(bytes));
    (is_output ? routes.outputs : routes.inputs).push_back({bytes, is_direct});
    routes.sends_late |= overwrites && is_direct && slices_.size() > 1;
    routes.needs_host |= !place.on_device;
    return place.on_device ? device.CheckOwner(place.bytes) : Status();
  };
  for (const Program::Crossing& input : program.inputs()) OCTAVO_TRY(add(input, false));
  for (const Program::Crossing& output : program.outputs()) OCTAVO_TRY(add(output, true));
  return {};
}

Status Pipeline::Launch(Resources& resources, const Routes& routes,
                        const RunRequest& request) const {
  for (size_t i = 0; i < slices_.size(); ++i) {
    OCTAVO_TRY(slices_[i].Start(*resources.queues[i], routes, request));
    if (!routes.sends_late) OCTAVO_TRY(slices_[i].Send(*resources.queues[i], routes));
  }
  if (!routes.sends_late) return {};
  for (size_t i = 0; i < slices_.size(); ++i) OCTAVO_TRY(resources.queues[i]->Wait());
  for (size_t i = 0; i < slices_.size(); ++i)
    OCTAVO_TRY(slices_[i].Send(*resources.queues[i], routes));
  return {};
}

Status Pipeline::Run(Resources& resources, const RunRequest& request) const {
  Routes routes;
  OCTAVO_TRY(FindRoutes(resources.device, request, routes));
  const bool needs_host = routes.needs_host;
  Status status = Launch(resources, routes, request);
  // The stream waits only once all slices have started. Otherwise each would wait for the one
  // before.
  for (size_t i = 0; i < slices_.size() && status.ok() && !needs_host; ++i)
    status = resources.queues[i]->Precede(*request.stream);
  if (status.ok() && !needs_host) return {};
  // Every queue is waited for even after a failure, as the caller may then free its memory.
  for (size_t i = 0; i < slices_.size(); ++i) {
    const Status waited = resources.queues[i]->Wait();
    if (status.ok()) status = waited;
  }
  for (size_t i = 0; i < slices_.size() && status.ok(); ++i)
    status = slices_[i].Finish(routes, request);
  return status;
}

}  // namespace octavo::cuda
