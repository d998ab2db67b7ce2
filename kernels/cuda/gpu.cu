// The Device on the CUDA runtime, and the only file that nvcc compiles.

#include <cuda_runtime.h>

#include <string>

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernels/all.h"

namespace octavo::cuda {
namespace {

// __grid_constant__ lets a kernel refer to its parameters without a copy in each thread. Asking for
// only one block at a time stops the assembler from spilling registers to fit two.
template <typename Kernel>
__global__ void __launch_bounds__(ThreadsOf<Kernel>(), 1)
    Entry(const __grid_constant__ Kernel kernel) {
  RunThread(kernel);
}

Status Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return {};
  (void)cudaGetLastError();  // So that the next call is not blamed for it.
  const char* cause = cudaGetErrorString(error);
  if (error == cudaErrorMemoryAllocation)
    return OutOfMemory("CUDA failed while {}: {}", action, cause);
  return Unsupported("CUDA failed while {}: {}", action, cause);
}

class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  ~Stream() {
    if (stream_ != nullptr) (void)cudaStreamDestroy(stream_);
  }

  Status Create() {
    return Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
  }
  cudaStream_t get() const { return stream_; }
  Status Wait() const { return Check(cudaStreamSynchronize(stream_), "running kernels"); }

  Status Enqueue(std::span<const Command> commands) const {
    for (const Command& command : commands) {
      OCTAVO_TRY(std::visit([this](const auto& one) { return Start(one); }, command));
    }
    return {};
  }

 private:
  Status Start(const Transfer& transfer) const {
    return Check(
        cudaMemcpyAsync(transfer.to, transfer.from, transfer.bytes, cudaMemcpyDefault, stream_),
        "copying");
  }

  template <typename Kernel>
  Status Start(Kernel kernel) const {
    void* arguments[] = {&kernel};
    return Check(
        cudaLaunchKernel(Entry<Kernel>, dim3(static_cast<unsigned>(BlocksOf(kernel))),
                         dim3(ThreadsOf<Kernel>()), arguments, SharedBytesOf(kernel), stream_),
        "launching a kernel");
  }

  cudaStream_t stream_ = nullptr;
};

class Graph final : public Recording {
 public:
  ~Graph() override {
    if (graph_ != nullptr) (void)cudaGraphExecDestroy(graph_);
  }

  Status Capture(std::span<const Command> commands) {
    OCTAVO_TRY(stream_.Create());
    OCTAVO_TRY(Check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
                     "capturing a graph"));
    Status status = stream_.Enqueue(commands);
    cudaGraph_t captured = nullptr;
    const Status ended = Check(cudaStreamEndCapture(stream_.get(), &captured), "capturing a graph");
    if (status.ok()) status = ended;
    if (status.ok())
      status = Check(cudaGraphInstantiateWithFlags(&graph_, captured, 0), "building a graph");
    if (captured != nullptr) (void)cudaGraphDestroy(captured);
    return status;
  }

  Status Replay() override {
    OCTAVO_TRY(Check(cudaGraphLaunch(graph_, stream_.get()), "launching a graph"));
    return stream_.Wait();
  }

 private:
  Stream stream_;
  cudaGraphExec_t graph_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  Status Allocate(size_t bytes, MemoryKind kind, std::shared_ptr<void>& memory) override {
    const bool pinned = kind == MemoryKind::kPinnedHost;
    void* data = nullptr;
    OCTAVO_TRY(Check(pinned ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes), "allocating")
                   .Within("{} bytes of {} memory", {bytes, pinned ? "pinned" : "GPU"}));
    memory.reset(data, [pinned](void* own) { (void)(pinned ? cudaFreeHost(own) : cudaFree(own)); });
    return {};
  }

  Status Execute(std::span<const Command> commands) override {
    Stream stream;
    OCTAVO_TRY(stream.Create());
    const Status started = stream.Enqueue(commands);
    const Status finished = stream.Wait();  // Even after a failure, since the memory is freed next.
    return started.ok() ? finished : started;
  }

  Status Record(std::span<const Command> commands, std::unique_ptr<Recording>& recording) override {
    auto graph = std::make_unique<Graph>();
    OCTAVO_TRY(graph->Capture(commands));
    recording = std::move(graph);
    return {};
  }
};

// Empty if there is none.
std::string FindObstacle() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return "no NVIDIA driver is installed";
  int device = 0;
  cudaDeviceProp properties;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess) error = cudaGetDeviceProperties(&properties, device);
  if (error != cudaSuccess) return cudaGetErrorString(error);
  if (10 * properties.major + properties.minor >= 75) return "";
  return std::string(properties.name) + " is older than compute capability 7.5";
}

}  // namespace

const char* WhyNoGpu() {
  static const std::string kObstacle = FindObstacle();
  return kObstacle.empty() ? nullptr : kObstacle.c_str();
}

Device& Gpu() {
  static CudaDevice device;
  return device;
}

}  // namespace octavo::cuda
