// A ready Executor for hosted programs.

#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "runtime/executor.h"

namespace octavo {

// The caller of Run works too, so `threads` threads take one fewer workers. Between layers they
// spin, to start within a fraction of a microsecond; left idle for longer they sleep.
// One thread calls Run at a time.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void Run(int count, Task task, const void* context) override;

 private:
  static constexpr int32_t kStop = INT32_MIN;

  void Work();
  void Stop();
  bool RunOneTask();

  // Written by Run before it publishes `unclaimed_`, and read only by a thread that holds a task.
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<int32_t> unclaimed_ = 0;  // Tasks are claimed from the top down.
  std::atomic<int32_t> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace octavo
