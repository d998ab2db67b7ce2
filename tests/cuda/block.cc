#include "tests/cuda/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/kernels/warpgroup.h"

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
constexpr std::byte kRubbish{0xA5};
constexpr size_t kStackWords = 8192 + 40;  // Uneven, so that the stacks spread over the cache.

enum class State : uint8_t { kReady, kShuffle, kLoad, kTile, kBarrier, kDone };

struct PendingCopy {
  int offset;
  const void* from;
  int group;
};

struct Thread {
  void* stack_pointer = nullptr;
  State state = State::kDone;
  // The operands of the instruction that it waits at.
  int32_t value = 0;
  int mask = 0;
  uint32_t* words = nullptr;
  const uint32_t* a = nullptr;
  uint32_t b[2] = {};
  int32_t* sums = nullptr;

  std::vector<PendingCopy> copies;
  int groups = 0;
  bool has_unpublished_copies = false;
  std::vector<std::array<uint32_t, 4>> group_a;  // Of a product by warpgroups that has started.
  int group_b_at = 0;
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
  std::minstd_rand random;
} block;

// Null if the 16 bytes there are not shared memory.
std::byte* SharedChunk(int offset) {
  if (offset >= 0 && offset % cuda::kChunk == 0 &&
      offset + cuda::kChunk <= std::ssize(block.shared))
    return &block.shared[offset];
  block.broken_rule = "a chunk of shared memory is out of bounds or not aligned";
  return nullptr;
}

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
  thread.copies.clear();
}

void Shuffle(std::span<Thread> warp) {
  std::array<int32_t, kWarp> values;
  for (int lane = 0; lane < kWarp; ++lane) values[lane] = warp[lane].value;
  for (int lane = 0; lane < kWarp; ++lane)
    warp[lane].value = values[(lane ^ warp[lane].mask) % kWarp];
}

void LoadMatrices(std::span<Thread> warp) {
  for (int lane = 0; lane < kWarp; ++lane) {
    const std::byte* row = SharedChunk(warp[lane].value);
    for (int t = 0; t < 4 && row != nullptr; ++t)
      std::memcpy(&warp[lane % 8 * 4 + t].words[lane / 8], row + 4 * t, 4);
  }
}

// Gathers whole matrices from the lanes, by the layout of mma.m16n8k32 for 8-bit integers.
void MultiplyTiles(std::span<Thread> warp) {
  int8_t rows[16][32];
  int8_t columns[8][32];
  for (int lane = 0; lane < kWarp; ++lane) {
    const int group = lane / 4;
    const int depth = lane % 4 * 4;
    for (int i = 0; i < 4; ++i)
      std::memcpy(&rows[group + 8 * (i % 2)][16 * (i / 2) + depth], &warp[lane].a[i], 4);
    for (int i = 0; i < 2; ++i) std::memcpy(&columns[group][16 * i + depth], &warp[lane].b[i], 4);
  }
  if (Blocks().faulty_tiles) rows[3][5] = 0;
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int8_t* row = rows[i < 2 ? lane / 4 : lane / 4 + 8];
      const int8_t* column = columns[lane % 4 * 2 + i % 2];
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
    } else if (state == State::kLoad) {
      LoadMatrices(warp);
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

const char* RunBlock(int32_t index, int threads, size_t shared_bytes,
                     const std::function<void()>& kernel) {
  if (threads < kWarp || threads > kMaxBlockThreads || threads % kWarp != 0) {
    return "a block must be 1 to 32 whole warps";
  }
  block.index = index;
  block.kernel = &kernel;
  block.shared = std::vector<std::byte>(shared_bytes, kRubbish);
  block.broken_rule = nullptr;
  const std::span all(block.threads.data(), threads);
  std::ranges::for_each(all, Start);
  std::vector<int> warps(threads / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  while (block.broken_rule == nullptr && all[0].state != State::kDone) {
    std::ranges::shuffle(warps, block.random);
    for (const int warp : warps) RunWarp(warp * kWarp);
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

void AwaitEarlierKernels() {
  if (auto& awaited = testing::Blocks().when_awaited) std::exchange(awaited, nullptr)();
}
void AdmitNextKernel() {}

std::byte* SharedBytes() { return block.shared.data(); }

// Until the wait, the place holds neither the old bytes nor the new.
void CopyAsync(int offset, const void* from) {
  if (reinterpret_cast<uintptr_t>(from) % kChunk != 0) block.broken_rule = "a copy is not aligned";
  std::byte* to = testing::SharedChunk(offset);
  if (to == nullptr) return;
  testing::CheckedCopy(to, from);  // It may read from now on.
  std::fill_n(to, kChunk, testing::kRubbish);
  Current().copies.push_back({offset, from, Current().groups});
}

void CopyAsyncIf(bool wanted, int offset, const void* from) {
  if (wanted) CopyAsync(offset, from);
}

void CommitCopies() { ++Current().groups; }

void AwaitCopies(int pending) {
  std::erase_if(Current().copies, [&](const testing::PendingCopy& copy) {
    if (copy.group >= Current().groups - pending) return false;
    testing::CheckedCopy(&block.shared[copy.offset], copy.from);
    Current().has_unpublished_copies = true;
    return true;
  });
}

void Prefetch(const void* /*address*/) {}

int32_t ShuffleXor(int32_t value, int mask) {
  Current().value = value;
  Current().mask = mask;
  Yield(State::kShuffle);
  return Current().value;
}

uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i)
    word |= static_cast<uint32_t>(bytes >> (selector >> (4 * i) & 7) * 8 & 255) << (8 * i);
  return word;
}

uint32_t PackBytes(int32_t a, int32_t b, int32_t c, int32_t d) {
  uint32_t word = 0;
  for (const int32_t value : {d, c, b, a}) word = word << 8 | (std::clamp(value, -128, 127) & 255);
  return word;
}

uint32_t PackUnsignedBytes(int32_t a, int32_t b, int32_t c, int32_t d) {
  uint32_t word = 0;
  for (const int32_t value : {d, c, b, a}) word = word << 8 | std::clamp(value, 0, 255);
  return word;
}

uint32_t MaxHalves(uint32_t a, uint32_t b) {
  const auto larger = [&](int shift) -> uint32_t {
    return std::max(static_cast<int16_t>(a >> shift), static_cast<int16_t>(b >> shift)) & 65535;
  };
  return larger(16) << 16 | larger(0);
}

int64_t MultiplyAdd(int32_t a, int32_t b, int64_t addend) {
  int64_t result = 0;
  if (__builtin_add_overflow(int64_t{a} * b, addend, &result))
    block.broken_rule = "a multiply-add overflowed";
  return result;
}

int32_t Dot4(uint32_t a, uint32_t b, int32_t sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

int32_t Dot2(uint32_t halves, uint32_t bytes, bool upper, int32_t sum) {
  for (int i = 0; i < 2; ++i) {
    sum += static_cast<int16_t>(halves >> (16 * i)) *
           static_cast<int8_t>(bytes >> (8 * i + (upper ? 16 : 0)));
  }
  return sum;
}

void LoadMatrices(int offset, uint32_t (&words)[4]) {
  Current().value = offset;
  Current().words = words;
  Yield(State::kLoad);
}

void MultiplyTile(const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int32_t (&sums)[4]) {
  Current().a = a;
  Current().b[0] = b0;
  Current().b[1] = b1;
  Current().sums = sums;
  Yield(State::kTile);
}

void PublishToWarpgroups() { Current().has_unpublished_copies = false; }

void StartGroupProduct(std::span<const uint32_t[4]> a, int b_at) {
  if (Current().has_unpublished_copies) block.broken_rule = "a copy was not published";
  if (b_at % 1024 != 0) block.broken_rule = "an operand of a warpgroup is not aligned";
  Current().group_a.clear();
  for (const auto& part : a) Current().group_a.push_back(std::to_array(part));
  Current().group_b_at = b_at;
}

// As late as it may. The hardware swizzles by address: bits 7 and up flip bits 4 and up.
void FinishGroupProduct(std::span<int32_t[4]> sums) {
  const int lane = block.current % kWarp;
  const auto line_bytes = static_cast<int>(32 * Current().group_a.size());
  const auto word = [&](int column, int depth) {
    const int at = Current().group_b_at + column * line_bytes + depth;
    uint32_t words[4] = {};
    if (const std::byte* chunk = testing::SharedChunk(at ^ (at >> 3 & (line_bytes - kChunk))))
      std::memcpy(words, chunk, kChunk);
    return words[lane % 4];
  };
  for (int depth = 0; depth < line_bytes; depth += 32) {
    const auto [a0, a1, a2, a3] = Current().group_a[depth / 32];
    for (int j = 0; j < std::ssize(sums); ++j) {
      const int column = 8 * j + lane / 4;
      MultiplyTile({a0, a1, a2, a3}, word(column, depth), word(column, depth + kChunk), sums[j]);
    }
  }
}

}  // namespace octavo::cuda
