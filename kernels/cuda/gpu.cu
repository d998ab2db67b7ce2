// The Device on the CUDA runtime, with the kernels that every GPU can run.

#include <cuda.h>
#include <cuda_runtime.h>

#include <array>
#include <atomic>
#include <mutex>
#include <string>

#include "kernels/cuda/device.h"
#include "kernels/cuda/entry.cuh"

namespace octavo::cuda {
namespace {

template <typename Kernel>
const void* EntryOf(const Kernel& kernel) {
  if constexpr (!ByWarpgroups<Kernel>) {
    return reinterpret_cast<const void*>(Entry<Kernel>);
  } else if constexpr (OCTAVO_CUDA_WARPGROUPS) {
    return WarpgroupEntry(kernel);
  } else {
    return nullptr;
  }
}

// After these, every call on that GPU fails until the process ends. Others are cleared by reading.
bool IsSticky(cudaError_t error) {
  constexpr std::array kSticky = {
      cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,      cudaErrorAssert,
      cudaErrorHardwareStackError,  cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
      cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,          cudaErrorLaunchFailure,
      cudaErrorECCUncorrectable,    cudaErrorNvlinkUncorrectable};
  return std::ranges::count(kSticky, error) > 0;
}

Status Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return {};
  const char* cause = cudaGetErrorString(error);
  if (IsSticky(error)) {
    return Unsupported("CUDA failed while {}: {}; this process cannot use that GPU again", action,
                       cause);
  }
  (void)cudaGetLastError();  // So that the next call is not blamed for it.
  if (error == cudaErrorMemoryAllocation)
    return OutOfMemory("CUDA failed while {}: {}", action, cause);
  return Unsupported("CUDA failed while {}: {}", action, cause);
}

// What only the driver's own interface offers. A call that it lacks is null.
struct DriverCalls {
  DriverCalls() {
    Find("cuCtxGetCurrent", get_context);
    Find("cuCtxSetCurrent", set_context);
    Find("cuPointerGetAttributes", describe_pointer);
  }

  template <typename Function>
  static void Find(const char* name, Function*& function) {
    auto* address = reinterpret_cast<void**>(&function);
#if CUDART_VERSION >= 12050
    (void)cudaGetDriverEntryPointByVersion(name, address, 12000, cudaEnableDefault);
#else
    (void)cudaGetDriverEntryPoint(name, address, cudaEnableDefault);
#endif
  }

  decltype(cuCtxGetCurrent)* get_context = nullptr;
  decltype(cuCtxSetCurrent)* set_context = nullptr;
  decltype(cuPointerGetAttributes)* describe_pointer = nullptr;
};

const DriverCalls& Driver() {
  static const DriverCalls kCalls;
  return kCalls;
}

// Makes a GPU the calling thread's for a while. The caller's own choice is put back as a context,
// since selecting a device by number would start it, at a cost of hundreds of megabytes.
class Selection {
 public:
  explicit Selection(int ordinal) {
    restores_ = Driver().get_context != nullptr && Driver().set_context != nullptr &&
                Driver().get_context(&before_) == CUDA_SUCCESS;
    status_ = Check(cudaSetDevice(ordinal), "selecting the GPU");
  }
  Selection(const Selection&) = delete;
  ~Selection() {
    if (restores_) Driver().set_context(before_);
  }

  const Status& status() const { return status_; }

 private:
  CUcontext before_ = nullptr;
  bool restores_;
  Status status_;
};

#define OCTAVO_SELECT(ordinal)        \
  const Selection selection(ordinal); \
  OCTAVO_TRY(selection.status())

struct Graph final : Recording {
  explicit Graph(int own) : ordinal(own) {}
  ~Graph() override {
    const Selection selection(ordinal);
    if (graph != nullptr) (void)cudaGraphExecDestroy(graph);
  }

  int ordinal;
  cudaGraphExec_t graph = nullptr;
};

// The GPU that has the memory, or `otherwise`.
int OwnerOf(const void* memory, int otherwise) {
  cudaPointerAttributes attributes;
  const bool known =
      Check(cudaPointerGetAttributes(&attributes, memory), "looking at a pointer").ok();
  return known && attributes.type == cudaMemoryTypeDevice ? attributes.device : otherwise;
}

Status RefuseCapture(Stream stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  OCTAVO_TRY(Check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture),
                   "looking at the caller's stream"));
  if (capture == cudaStreamCaptureStatusNone) return {};
  return InvalidArgument("the stream is being captured, and a run cannot be part of another graph");
}

class StreamQueue final : public Queue {
 public:
  StreamQueue(int ordinal, const DeviceTraits& traits) : ordinal_(ordinal), traits_(traits) {}
  ~StreamQueue() override {
    const Selection selection(ordinal_);
    if (event_ != nullptr) (void)cudaEventDestroy(event_);
    if (stream_ != nullptr) (void)cudaStreamDestroy(stream_);
  }

  Status Create() {
    OCTAVO_SELECT(ordinal_);
    OCTAVO_TRY(
        Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream"));
    return Check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
  }

  Status Enqueue(std::span<const Command> commands) override {
    OCTAVO_SELECT(ordinal_);
    bool follows_kernel = false;
    for (const Command& command : commands) {
      OCTAVO_TRY(std::visit([&](const auto& one) { return Start(one, follows_kernel); }, command));
      follows_kernel = !std::holds_alternative<Transfer>(command);
    }
    return {};
  }

  Status Record(std::span<const Command> commands, std::unique_ptr<Recording>& recording) override {
    OCTAVO_SELECT(ordinal_);
    auto result = std::make_unique<Graph>(ordinal_);
    OCTAVO_TRY(Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
                     "capturing a graph"));
    Status status = Enqueue(commands);
    cudaGraph_t captured = nullptr;
    const Status ended = Check(cudaStreamEndCapture(stream_, &captured), "capturing a graph");
    if (status.ok()) status = ended;
    if (status.ok())
      status =
          Check(cudaGraphInstantiateWithFlags(&result->graph, captured, 0), "building a graph");
    if (captured != nullptr) (void)cudaGraphDestroy(captured);
    if (status.ok()) recording = std::move(result);
    return status;
  }

  Status Replay(const Recording& recording) override {
    OCTAVO_SELECT(ordinal_);
    return Check(cudaGraphLaunch(static_cast<const Graph&>(recording).graph, stream_),
                 "launching a graph");
  }

  Status Wait() override {
    OCTAVO_SELECT(ordinal_);
    return Check(cudaStreamSynchronize(stream_), "running kernels");
  }

  Status Follow(Stream stream) override {
    OCTAVO_SELECT(ordinal_);
    OCTAVO_TRY(RefuseCapture(stream));

    return Order(static_cast<cudaStream_t>(stream), stream_);
  }
  Status Precede(Stream stream) override {
    return Order(stream_, static_cast<cudaStream_t>(stream));
  }

 private:
  Status Order(cudaStream_t first, cudaStream_t second) const {
    OCTAVO_SELECT(ordinal_);
    OCTAVO_TRY(Check(cudaEventRecord(event_, first), "joining the caller's stream"));
    return Check(cudaStreamWaitEvent(second, event_), "joining the caller's stream");
  }

  Status Start(const Transfer& transfer, bool /*follows_kernel*/) const {
    return Check(
        cudaMemcpyAsync(transfer.to, transfer.from, transfer.bytes, cudaMemcpyDefault, stream_),
        "copying");
  }

  template <typename Kernel>
  Status Start(const Kernel& kernel, bool follows_kernel) const {
    return Launch(EntryOf(kernel), &kernel, BlocksOf(kernel), ThreadsOf<Kernel>(),
                  SharedBytesOf(kernel), follows_kernel);
  }

  Status Launch(const void* entry, const void* kernel, int64_t blocks, int threads,
                size_t shared_bytes, bool follows_kernel) const {
    constexpr size_t kSharedBytesUnasked = size_t{48} << 10;
    if (shared_bytes > kSharedBytesUnasked) {
      OCTAVO_TRY(Check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(traits_.shared_bytes)),
                       "asking for shared memory"));
    }
    // Only code that was compiled for Hopper or later has AwaitEarlierKernels in it.
    cudaFuncAttributes compiled;
    OCTAVO_TRY(Check(cudaFuncGetAttributes(&compiled, entry), "loading a kernel"));
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const bool overlaps = follows_kernel && compiled.ptxVersion >= 90 && traits_.overlaps_kernels;
    const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)),
                                    dim3(threads),
                                    shared_bytes,
                                    stream_,
                                    &overlap,
                                    overlaps ? 1U : 0U};
    void* arguments[] = {const_cast<void*>(kernel)};
    return Check(cudaLaunchKernelExC(&config, entry, arguments), "launching a kernel");
  }

  int ordinal_;
  DeviceTraits traits_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  // Empty if it can be used.
  const std::string& Open(int ordinal) {
    std::call_once(opened_, [&] { obstacle_ = Inspect(ordinal_ = ordinal); });
    return obstacle_;
  }

  DeviceTraits traits() const override { return traits_; }

  Status Allocate(size_t bytes, MemoryKind kind, std::shared_ptr<void>& memory) override {
    OCTAVO_SELECT(ordinal_);
    const bool pinned = kind == MemoryKind::kPinnedHost;
    void* data = nullptr;
    OCTAVO_TRY(Check(pinned ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes), "allocating")
                   .Within("{} bytes of {} memory", {bytes, pinned ? "pinned" : "GPU"}));
    memory.reset(data, [pinned, ordinal = ordinal_](void* own) {
      const Selection selected(ordinal);
      (void)(pinned ? cudaFreeHost(own) : cudaFree(own));
    });
    return {};
  }

  std::shared_ptr<void> Pin(std::span<std::byte> memory) override {
    const Selection selection(ordinal_);
    if (!selection.status().ok() ||
        !Check(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterPortable), "pinning")
             .ok())
      return nullptr;
    return {memory.data(), [ordinal = ordinal_](void* own) {
              const Selection selected(ordinal);
              (void)cudaHostUnregister(own);
            }};
  }

  bool IsPinned(std::span<const std::byte> memory) override {
    const auto first = reinterpret_cast<CUdeviceptr>(memory.data());
    unsigned type = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void* answers[] = {&type, &start, &size};
    return Driver().describe_pointer != nullptr &&
           Driver().describe_pointer(std::size(asked), asked, answers, first) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_HOST && start <= first && first + memory.size() <= start + size;
  }

  Status MakeQueue(const DeviceTraits& traits, std::unique_ptr<Queue>& queue) override {
    auto created = std::make_unique<StreamQueue>(ordinal_, traits);
    OCTAVO_TRY(created->Create());
    queue = std::move(created);
    return {};
  }

  Status CheckOwner(const void* memory) override {
    OCTAVO_SELECT(ordinal_);
    const int owner = OwnerOf(memory, ordinal_);
    if (owner == ordinal_) return {};
    return InvalidArgument("a tensor is on cuda:{}, but the model on cuda:{}", owner, ordinal_);
  }

  Status Copy(std::span<const Transfer> transfers, Stream stream) override {
    if (transfers.empty()) return {};
    OCTAVO_SELECT(OwnerOf(transfers[0].from, OwnerOf(transfers[0].to, ordinal_)));
    OCTAVO_TRY(RefuseCapture(stream));
    auto* own = static_cast<cudaStream_t>(stream);
    for (const auto& [to, from, bytes] : transfers)
      OCTAVO_TRY(Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, own), "copying"));
    return Check(cudaStreamSynchronize(own), "copying");
  }

 private:
  std::string Inspect(int ordinal) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
      return "no NVIDIA driver is installed";
    int count = 0;
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaSuccess && ordinal >= count)
      return "the last GPU that CUDA shows is cuda:" + std::to_string(count - 1);
    if (error == cudaSuccess) error = cudaGetDeviceProperties(&properties, ordinal);
    if (error != cudaSuccess) return cudaGetErrorString(error);
    traits_ = {properties.multiProcessorCount, properties.sharedMemPerBlockOptin};
    // A graph can hold the overlap only from CUDA 12.3 on.
    traits_.overlaps_kernels = std::min(driver, CUDART_VERSION) >= 12030;
    traits_.has_warpgroups =
        OCTAVO_CUDA_WARPGROUPS && properties.major == 9 && properties.minor == 0;
    if (10 * properties.major + properties.minor >= 75) return "";
    return std::string(properties.name) + " is older than compute capability 7.5";
  }

  std::once_flag opened_;
  std::string obstacle_;
  int ordinal_ = 0;
  DeviceTraits traits_ = {};
};

CudaDevice& DeviceAt(int ordinal) {
  static std::array<CudaDevice, kMaxGpus> devices;
  return devices[ordinal];
}

}  // namespace

const char* WhyNoGpu(int ordinal) {
  const std::string& obstacle = DeviceAt(ordinal).Open(ordinal);
  return obstacle.empty() ? nullptr : obstacle.c_str();
}

Device& Gpu(int ordinal) { return DeviceAt(ordinal); }

}  // namespace octavo::cuda
