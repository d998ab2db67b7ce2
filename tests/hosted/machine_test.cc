// What the hosted back ends ask of the machine: a known answer, threads and cores.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <memory>
#include <random>
#include <thread>

#include "hosted/cores.h"
#include "hosted/features.h"
#include "hosted/fused_multiply_add.h"
#include "hosted/self_test.h"
#include "hosted/thread_pool.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/all.h"
#include "tests/kernels/tile_model.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Runs the reference's call, then changes the last bit of its result.
struct FaultyCall {
  BoundCall right;
  Operand output;
  size_t bytes;

  Status Run(const Frame& frame) const {
    OCTAVO_TRY(right.run(right.call, frame));
    frame.Write<uint8_t>(output)[bytes - 1] ^= 1;
    return {};
  }
};

bool PrepareFaulty(PrepareContext& context) {
  const TensorView output = context.node().output(0);
  const auto kernels = reference::kBackend.kernels;
  return std::ranges::find(kernels, context.node().op().family, &Kernel::family)
             ->prepare(context) &&
         context.Bind(FaultyCall{context.bound(), output, output.bytes()});
}

BACKEND_TEST_CASE("the self-test passes") { CHECK(PassesSelfTest(backend.chain)); }

TEST_CASE("the self-test finds one wrong bit in any of its operators") {
  for (const Operator* op : std::initializer_list<const Operator*>{
           &ops::kConv, &ops::kDepthwiseConv, &ops::kFullyConnected, &ops::kAdd, &ops::kRequantize,
           &ops::kCachedAttention}) {
    const Kernel kernel{op->family, PrepareFaulty};
    const Backend faulty{"faulty", {&kernel, 1}};
    CHECK_FALSE(PassesSelfTest(std::array{&faulty, &reference::kBackend}));
  }
}

TEST_CASE("the self-test finds one wrong bit in a layer with two-level scales") {
  const Kernel kernel{&ops::kWeightedSumFamily, [](PrepareContext& context) {
                        return context.node().input(ops::kFilter).quantization.two_level() &&
                               PrepareFaulty(context);
                      }};
  const Backend faulty{"faulty", {&kernel, 1}};
  CHECK_FALSE(PassesSelfTest(std::array{&faulty, &reference::kBackend}));
}

TEST_CASE("the self-test multiplies tiles") {
  const BackendChoice& vectors = *FindBackend("avx512");
  SKIP_UNLESS(vectors.unavailable == nullptr, vectors.unavailable);
  const int64_t before = ModelledTileProducts();
  CHECK(PassesSelfTest(std::array{ModelledAmx(), vectors.chain[0], &reference::kBackend}));
  CHECK(ModelledTileProducts() > before + 100);
}

TEST_CASE("a tile palette smaller than the kernels' is declined") {
  const TilePalette sapphire_rapids{8, 16, 64, 16, 64};
  CHECK(sapphire_rapids.Suffices());
  for (const auto field : {&TilePalette::tiles, &TilePalette::rows, &TilePalette::row_bytes,
                           &TilePalette::product_rows, &TilePalette::product_row_bytes}) {
    TilePalette smaller = sapphire_rapids;
    --(smaller.*field);
    CHECK_FALSE(smaller.Suffices());
  }
}

// Each task waits for the other to start, so one thread alone would never finish.
void RunTwoAtOnce(ThreadPool& pool) {
  std::atomic<int> started = 0;
  const auto meet = [&](int /*task*/) {
    ++started;
    while (started < 2) std::this_thread::yield();
  };
  Frame{.executor = &pool}.ParallelFor(2, meet);
}

TEST_CASE("a thread pool works and ends in the child of a fork") {
  for (const bool used_in_child : {true, false}) {
    auto pool = std::make_unique<ThreadPool>(2);
    RunTwoAtOnce(*pool);
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(60);
      if (used_in_child) RunTwoAtOnce(*pool);
      pool.reset();
      ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    RunTwoAtOnce(*pool);
  }
}

std::optional<int> QuotaWith(std::initializer_list<std::pair<const char*, const char*>> files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return CpuQuota(root.path());
}

TEST_CASE("a container's CPU quota is found in either version of control groups") {
  constexpr const char* kOwn = "proc/self/cgroup";
  CHECK_FALSE(QuotaWith({}));
  CHECK_FALSE(QuotaWith({{kOwn, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}));
  CHECK(QuotaWith({{kOwn, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}) == 2);
  CHECK(QuotaWith({{kOwn, "0::/pod/job\n"},
                   {"sys/fs/cgroup/pod/cpu.max", "300000 100000\n"},
                   {"sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n"}}) == 3);
  for (const auto& [quota, cores] : {std::pair("50000\n", 1), {"-1\n", 0}}) {
    CHECK(QuotaWith({{kOwn, "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n"},
                     {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                     {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}})
              .value_or(0) == cores);
  }
}

TEST_CASE("the fused multiply-add for Windows rounds once") {
  // The first products are so nearly half a step of `c` that double cannot tell them from a tie.
  std::mt19937 random(0);
  int differing = 0;
  int rounded_twice = 0;
  for (int i = 0; i < 100000; ++i) {
    const float step = std::ldexp(static_cast<float>(random() % 64), -23);
    const float a = (random() % 2 == 0 ? 1.0F : -1.0F) * (1 + step);
    const float b = std::ldexp(1 - step, -24);
    const float c = std::bit_cast<float>(0x3F800000U + static_cast<uint32_t>(random() % 4096));
    differing += FusedMultiplyAdd(a, b, c) != std::fma(a, b, c) ? 1 : 0;
    rounded_twice += static_cast<float>(double{a} * b + c) != std::fma(a, b, c) ? 1 : 0;

    const auto any = [&] { return std::bit_cast<float>(static_cast<uint32_t>(random())); };
    const std::array terms = {any(), any(), any()};
    const float expected = std::fma(terms[0], terms[1], terms[2]);
    const float found = FusedMultiplyAdd(terms[0], terms[1], terms[2]);
    differing += (std::isnan(expected) ? std::isnan(found) : found == expected) ? 0 : 1;
  }
  CHECK(differing == 0);
  CHECK(rounded_twice > 1000);
}

}  // namespace
}  // namespace octavo::testing
