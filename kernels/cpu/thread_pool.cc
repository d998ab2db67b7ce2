#include "kernels/cpu/thread_pool.h"

#include <chrono>

namespace octavo {
namespace {

// Longer than the gap between two layers, and short enough not to be seen as load.
constexpr std::chrono::microseconds kSpinTime{200};

// Whether `ready` came true within kSpinTime.
template <typename Ready>
bool SpinUntil(const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { Work(); });
  } catch (...) {
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  unclaimed_.store(kStop);
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

// The caller never waits for a worker to wake, only for tasks that one has already claimed.
void ThreadPool::Run(int count, Task task, const void* context) {
  task_ = task;
  context_ = context;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_.store(count);
  unclaimed_.notify_all();
  while (RunOneTask()) {
  }
  while (!SpinUntil([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    std::this_thread::yield();
  }
}

bool ThreadPool::RunOneTask() {
  int32_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0) {
    if (unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) {
      task_(context_, left - 1);
      unfinished_.fetch_sub(1, std::memory_order_release);
      return true;
    }
  }
  return false;
}

void ThreadPool::Work() {
  while (unclaimed_.load(std::memory_order_relaxed) != kStop) {
    if (RunOneTask()) continue;
    if (!SpinUntil([this] { return unclaimed_.load(std::memory_order_relaxed) != 0; })) {
      unclaimed_.wait(0);
    }
  }
}

}  // namespace octavo
