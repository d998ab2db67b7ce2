// A ready Executor for hosted programs.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/executor.h"

namespace octavo {

// The caller of Run works too, so `threads` threads take one fewer workers. Between layers they
// spin, to start within a fraction of a microsecond; left idle for longer they sleep.
// Task i is offered to thread i, so that a thread finds the rows that it wrote for the last layer
// in its own cache. One thread calls Run at a time. In the child of a fork, which inherits no
// threads, the first Run starts new ones.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void Run(int count, Task task, const void* context) override;

 private:
  enum State : int32_t { kIdle, kOffered, kStop };
  struct alignas(64) Mailbox {
    std::atomic<int32_t> state = kIdle;
  };

  void Start();
  void Work(int thread);
  void Stop();
  void AbandonInheritedWorkers();
  bool TryShare(int thread);

  // Written by Run before it makes an offer, and read only by a thread that took one.
  Task task_ = nullptr;
  const void* context_ = nullptr;
  int count_ = 0;
  std::atomic<int32_t> unfinished_ = 0;
  std::vector<Mailbox> mailboxes_;  // By thread; the caller is 0.
  std::unique_ptr<std::vector<std::thread>> workers_;
  uint32_t generation_ = 0;  // Of the process that started them.
};

}  // namespace octavo
