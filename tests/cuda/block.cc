#include "tests/cuda/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "kernels/cuda/kernels/commands.h"
#include "kernels/cuda/kernels/hardware.h"

// Saves the callee's registers and stack in `*from`, and resumes `to`. swapcontext would make a
// system call each time, and there are millions.
extern "C" void octavo_switch_stacks(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl octavo_switch_stacks
  .type octavo_switch_stacks, @function
octavo_switch_stacks:
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
  .popsection
)");

namespace octavo::testing {
namespace {

using cuda::kWarp;

constexpr int kMaxBlockThreads = 1024;
constexpr size_t kMaxSharedBytes = size_t{48} * 1024;
constexpr size_t kStackWords = 8192 + 40;  // Uneven, so that the stacks spread over the cache.

enum class State : uint8_t { kReady, kShuffle, kTile, kBarrier, kDone };

struct Thread {
  void* stack_pointer = nullptr;
  State state = State::kDone;
  int64_t value = 0;
  int mask = 0;
  const uint32_t* a = nullptr;
  const uint32_t* b = nullptr;
  int32_t* sums = nullptr;
  std::vector<void*> stack;
};

struct Block {
  std::array<Thread, kMaxBlockThreads> threads;
  int current = 0;
  int32_t index = 0;
  void* scheduler = nullptr;
  const std::function<void()>* kernel = nullptr;
  std::vector<std::byte> shared;
  const char* broken_rule = nullptr;
} block;

Thread& Current() { return block.threads[block.current]; }

void Yield(State state) {
  Current().state = state;
  octavo_switch_stacks(&Current().stack_pointer, block.scheduler);
}

// A thread that has finished one kernel waits here for the next.
void Serve() {
  for (;;) {
    (*block.kernel)();
    Yield(State::kDone);
  }
}

void Start(Thread& thread) {
  // One that a broken kernel left half way starts afresh too.
  if (thread.stack.empty() || thread.state != State::kDone) {
    thread.stack = std::vector<void*>(kStackWords);
    // Six registers, the address to return to, and a slot that aligns the stack as a call would.
    thread.stack[kStackWords - 2] = reinterpret_cast<void*>(&Serve);
    thread.stack_pointer = &thread.stack[kStackWords - 8];
  }
  thread.state = State::kReady;
}

void Shuffle(std::span<Thread> warp) {
  std::array<int64_t, kWarp> values;
  for (int lane = 0; lane < kWarp; ++lane) values[lane] = warp[lane].value;
  for (int lane = 0; lane < kWarp; ++lane)
    warp[lane].value = values[(lane ^ warp[lane].mask) % kWarp];
}

// Gathers whole matrices from the lanes, by the layout of mma.m16n8k32 for 8-bit integers.
void MultiplyTiles(std::span<Thread> warp) {
  int16_t rows[16][32];
  int16_t columns[8][32];
  for (int lane = 0; lane < kWarp; ++lane) {
    const int group = lane / 4;
    for (int i = 0; i < 16; ++i) {
      const int depth = lane % 4 * 4 + i % 4;
      const auto byte = [&](const uint32_t* words) {
        return static_cast<int8_t>(words[i / 4] >> (i % 4 * 8));
      };
      rows[i < 4 || (i >= 8 && i < 12) ? group : group + 8][i < 8 ? depth : depth + 16] =
          byte(warp[lane].a);
      if (i < 8) columns[group][i < 4 ? depth : depth + 16] = byte(warp[lane].b);
    }
  }
  if (Blocks().faulty_tiles) rows[3][5] = 0;
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int16_t* row = rows[i < 2 ? lane / 4 : lane / 4 + 8];
      const int16_t* column = columns[lane % 4 * 2 + i % 2];
      int32_t sum = 0;
      for (int depth = 0; depth < 32; ++depth) sum += row[depth] * column[depth];
      int32_t& total = warp[lane].sums[i];
      if (__builtin_add_overflow(total, sum, &total)) block.broken_rule = "a tile's sum overflowed";
    }
  }
  ++Blocks().tile_products;
}

// Until it is at a barrier or done.
void RunWarp(int first) {
  const std::span warp(&block.threads[first], kWarp);
  while (block.broken_rule == nullptr) {
    for (block.current = first; block.current < first + kWarp; ++block.current) {
      octavo_switch_stacks(&block.scheduler, Current().stack_pointer);
    }
    const State state = warp[0].state;
    if (std::ranges::count(warp, state, &Thread::state) != kWarp) {
      block.broken_rule = "the lanes of a warp did not all reach the same instruction";
    } else if (state == State::kShuffle) {
      Shuffle(warp);
    } else if (state == State::kTile) {
      MultiplyTiles(warp);
    } else {
      return;
    }
  }
}

}  // namespace

BlockState& Blocks() {
  static BlockState state;
  return state;
}

const char* RunBlock(int32_t index, int threads, const std::function<void()>& kernel) {
  if (threads < kWarp || threads > kMaxBlockThreads || threads % kWarp != 0) {
    return "a block must be 1 to 32 whole warps";
  }
  block.index = index;
  block.kernel = &kernel;
  block.shared = std::vector<std::byte>();
  block.broken_rule = nullptr;
  const std::span all(block.threads.data(), threads);
  std::ranges::for_each(all, Start);
  while (block.broken_rule == nullptr && all[0].state != State::kDone) {
    for (int first = 0; first < threads; first += kWarp)
      RunWarp(index % 2 == 0 ? first : threads - kWarp - first);
    if (block.broken_rule == nullptr &&
        std::ranges::count(all, all[0].state, &Thread::state) != threads) {
      return "the threads of a block did not all reach a barrier";
    }
  }
  return block.broken_rule;
}

}  // namespace octavo::testing

namespace octavo::cuda {

using testing::block;
using testing::Current;
using testing::State;
using testing::Yield;

int ThreadIndex() { return block.current; }
int32_t BlockIndex() { return block.index; }
void SyncBlock() { Yield(State::kBarrier); }

void* SharedBytes(size_t bytes) {
  if (block.shared.empty()) block.shared.assign(bytes, std::byte{0xA5});
  if (bytes != block.shared.size() || bytes > testing::kMaxSharedBytes) {
    block.broken_rule = "a kernel has one piece of shared memory, of at most 48 KiB";
  }
  return block.shared.data();
}

int64_t ShuffleXor(int64_t value, int mask) {
  Current().value = value;
  Current().mask = mask;
  Yield(State::kShuffle);
  return Current().value;
}

int32_t Dot4(uint32_t a, uint32_t b, int32_t sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

void MultiplyTile(const uint32_t (&a)[4], const uint32_t (&b)[2], int32_t (&sums)[4]) {
  Current().a = a;
  Current().b = b;
  Current().sums = sums;
  Yield(State::kTile);
}

}  // namespace octavo::cuda
