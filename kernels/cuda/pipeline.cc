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

Place Pipeline::Slice::PlaceOf(const Program::Crossing& crossing, const RunRequest& request) const {
  const Place whole = request.place(crossing.id);
  return {whole.bytes + crossing.bytes / samples * first_sample, whole.on_device};
}

Status Pipeline::Slice::Start(Queue& queue, const RunRequest& request, bool& needs_host) const {
  if (request.stream) OCTAVO_TRY(queue.Follow(*request.stream));
  const Program::Crossing& fault = program.fault();
  if (fault.bytes > 0) {
    needs_host = true;
    std::memset(fault.pinned, -1, fault.bytes);
    OCTAVO_TRY(Enqueue(queue, fault.device, fault.pinned, fault.bytes));
  }
  for (const Program::Crossing& input : program.inputs()) {
    const Place place = PlaceOf(input, request);
    if (place.on_device) {
      OCTAVO_TRY(Enqueue(queue, input.device, place.bytes, input.bytes));
      continue;
    }
    needs_host = true;
    for (size_t at = 0; at < input.bytes; at += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, input.bytes - at);
      CopyOnHost(input.pinned + at, place.bytes + at, bytes, request.executor);
      OCTAVO_TRY(Enqueue(queue, input.device + at, input.pinned + at, bytes));
    }
  }
  OCTAVO_TRY(queue.Replay(program.recording()));
  for (const Program::Crossing& output : program.outputs()) {
    const Place place = PlaceOf(output, request);
    needs_host |= !place.on_device;
    OCTAVO_TRY(
        Enqueue(queue, place.on_device ? place.bytes : output.pinned, output.device, output.bytes));
  }
  return fault.bytes > 0 ? Enqueue(queue, fault.pinned, fault.device, fault.bytes) : Status();
}

Status Pipeline::Slice::Finish(const RunRequest& request) const {
  int32_t faulty = -1;
  if (program.fault().bytes > 0) std::memcpy(&faulty, program.fault().pinned, sizeof(faulty));
  if (faulty >= 0) return program.Explain(faulty);
  for (const Program::Crossing& output : program.outputs()) {
    const Place place = PlaceOf(output, request);
    if (!place.on_device) CopyOnHost(place.bytes, output.pinned, output.bytes, request.executor);
  }
  return {};
}

Status Pipeline::Run(Resources& resources, const RunRequest& request) const {
  for (const auto* side : {&slices_[0].program.inputs(), &slices_[0].program.outputs()}) {
    for (const Program::Crossing& crossing : *side) {
      const Place place = request.place(crossing.id);
      if (place.on_device) OCTAVO_TRY(resources.device.CheckOwner(place.bytes));
    }
  }
  Status status;
  bool needs_host = !request.stream;
  for (size_t i = 0; i < slices_.size() && status.ok(); ++i)
    status = slices_[i].Start(*resources.queues[i], request, needs_host);
  // The stream waits only once all slices have started. Otherwise each would wait for the one
  // before.
  for (size_t i = 0; i < slices_.size() && status.ok() && !needs_host; ++i)
    status = resources.queues[i]->Precede(*request.stream);
  if (status.ok() && !needs_host) return {};
  // Every queue is waited for even after a failure, as the caller may then free its memory.
  for (size_t i = 0; i < slices_.size(); ++i) {
    const Status waited = resources.queues[i]->Wait();
    if (status.ok()) status = waited.ok() ? slices_[i].Finish(request) : waited;
  }
  return status;
}

}  // namespace octavo::cuda
