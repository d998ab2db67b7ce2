#include "hosted/thread_pool.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>
#include <chrono>
#include <exception>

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

// How many forks lie between the process that made the first pool and this one.
std::atomic<uint32_t> generation = 0;

}  // namespace

ThreadPool::ThreadPool(int threads) : mailboxes_(std::max(threads, 1)) {
#ifndef _WIN32
  [[maybe_unused]] static const int kWatched =
      ::pthread_atfork(nullptr, nullptr, [] { ++generation; });
#endif
  try {
    Start();
  } catch (...) {
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Start() {
  generation_ = generation;
  workers_ = std::make_unique<std::vector<std::thread>>();
  for (int i = 1; i < std::ssize(mailboxes_); ++i) workers_->emplace_back([this, i] { Work(i); });
}

// Their handles name threads of the parent, which can be neither joined nor detached here.
void ThreadPool::AbandonInheritedWorkers() {
  [[maybe_unused]] const auto* leaked = workers_.release();
  for (Mailbox& mailbox : mailboxes_) mailbox.state.store(kIdle);
}

void ThreadPool::Stop() {
  if (generation_ != generation) AbandonInheritedWorkers();
  if (!workers_) return;
  for (Mailbox& mailbox : mailboxes_) {
    mailbox.state.store(kStop);
    mailbox.state.notify_one();
  }
  for (std::thread& worker : *workers_) worker.join();
}

// The caller never waits for a worker to wake: it takes back any offer that is still open.
void ThreadPool::Run(int count, Task task, const void* context) {
  if (generation_ != generation.load(std::memory_order_relaxed)) {
    AbandonInheritedWorkers();
    try {
      Start();
    } catch (const std::exception&) {
      // The caller takes the shares of the workers that could not be started.
    }
  }
  const int shares = std::min(count, static_cast<int>(mailboxes_.size()));
  task_ = task;
  context_ = context;
  count_ = count;
  unfinished_.store(shares, std::memory_order_relaxed);
  for (int thread = shares - 1; thread >= 0; --thread) {
    mailboxes_[thread].state.store(kOffered);
    if (thread > 0) mailboxes_[thread].state.notify_one();
  }
  for (int thread = 0; thread < shares; ++thread) TryShare(thread);
  while (!SpinUntil([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    std::this_thread::yield();
  }
}

bool ThreadPool::TryShare(int thread) {
  std::atomic<int32_t>& state = mailboxes_[thread].state;
  int32_t expected = kOffered;
  if (state.load(std::memory_order_relaxed) != kOffered ||
      !state.compare_exchange_strong(expected, kIdle, std::memory_order_acquire))
    return false;
  for (int i = thread; i < count_; i += static_cast<int>(mailboxes_.size())) task_(context_, i);
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

void ThreadPool::Work(int thread) {
  std::atomic<int32_t>& state = mailboxes_[thread].state;
  while (state.load(std::memory_order_relaxed) != kStop) {
    if (TryShare(thread)) continue;
    if (!SpinUntil([&] { return state.load(std::memory_order_relaxed) != kIdle; }))
      state.wait(kIdle);
  }
}

}  // namespace octavo
