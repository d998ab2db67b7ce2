#include <chrono>

#include "hosted/backends.h"
#include "kernels/cuda/step.h"
#include "support/error.h"
#include "tests/cuda/check/check.h"

namespace octavo::testing {
namespace {

std::vector<cuda::Command> recorded;

class WatchedQueue final : public cuda::Queue {
 public:
  Status Enqueue(std::span<const cuda::Command> commands) override {
    return real->Enqueue(commands);
  }
  Status Record(std::span<const cuda::Command> commands,
                std::unique_ptr<cuda::Recording>& recording) override {
    recorded.assign(commands.begin(), commands.end());
    return real->Record(commands, recording);
  }
  Status Replay(const cuda::Recording& recording) override { return real->Replay(recording); }
  Status Wait() override { return real->Wait(); }
  Status Follow(cuda::Stream stream) override { return real->Follow(stream); }
  Status Precede(cuda::Stream stream) override { return real->Precede(stream); }

  std::unique_ptr<cuda::Queue> real;
};

class WatchedDevice final : public cuda::Device {
 public:
  cuda::DeviceTraits traits() const override { return settings; }
  Status Allocate(size_t bytes, cuda::MemoryKind kind, std::shared_ptr<void>& memory) override {
    return cuda::Gpu(0).Allocate(bytes, kind, memory);
  }
  std::shared_ptr<void> Pin(std::span<std::byte> memory) override {
    return cuda::Gpu(0).Pin(memory);
  }
  bool IsPinned(std::span<const std::byte> memory) override {
    return cuda::Gpu(0).IsPinned(memory);
  }
  Status MakeQueue(const cuda::DeviceTraits& traits, std::unique_ptr<cuda::Queue>& queue) override {
    auto watched = std::make_unique<WatchedQueue>();
    OCTAVO_TRY(cuda::Gpu(0).MakeQueue(traits, watched->real));
    queue = std::move(watched);
    return {};
  }
  Status CheckOwner(const void* memory) override { return cuda::Gpu(0).CheckOwner(memory); }
  Status Copy(std::span<const cuda::Transfer> transfers, cuda::Stream stream) override {
    return cuda::Gpu(0).Copy(transfers, stream);
  }

  cuda::DeviceTraits settings = {};
} watched_device;

Status OpenWatched(cuda::Device*& device) {
  device = &watched_device;
  return {};
}

PrepareOptions OnWatchedDevice() {
  static const std::vector kChain = [] {
    std::vector chain = {&cuda::BackendOn<OpenWatched, cuda::Runs::kAll>()};
    for (const Backend* backend : FindBackend("auto")->chain) chain.push_back(backend);
    return chain;
  }();
  return {kChain};
}

}  // namespace

// A step reads the traits when it first runs.
GpuRunner::GpuRunner(const OwnedModel& model,
                     const std::function<void(cuda::DeviceTraits&)>& adjust)
    : Runner(model, OnWatchedDevice()) {
  watched_device.settings = cuda::Gpu(0).traits();
  if (adjust) adjust(watched_device.settings);
}

bool GpuRunner::is_on_gpu() const {
  const Step& first = prepared().steps()[0];
  return first.backend == OnWatchedDevice().backends[0] && first.node_count == model().node_count();
}

std::span<const cuda::Command> GpuRunner::last_recording() { return recorded; }

double MedianMilliseconds(double seconds, const std::function<void()>& action) {
  using Clock = std::chrono::steady_clock;
  action();
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::duration<double>(seconds);
       times.size() < 3 || Clock::now() < end;) {
    const auto start = Clock::now();
    action();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void Require(const Status& status) {
  if (!status.ok()) throw Error("{}", status.message());
}

}  // namespace octavo::testing
