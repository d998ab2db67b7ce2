// Runs integer cases on emulated cores, both loaded on the device and prepared ahead of time. One
// image holds every kernel, and reads the cases from a file.

#include "formats/firmware.h"
#include "formats/plan/plan.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/embedding/layers.h"
#include "tests/embedding/small_cases.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

namespace fs = std::filesystem;

struct Board {
  const char* toolchain;
  const char* core;  // That plans are made for.
  const char* compiler = "gcc";
  const char* flags = "";
};

// In the form that board/run_cases.cc reads.
class Jobs {
 public:
  void AddLoaded(const SmallCase& test) {
    const LoaderNeeds needs = NeedsOfLoader(test.model);
    Add(test, "loaded", test.model.bytes(), needs.interpreter_bytes, needs.kernels,
        LinkableKernels());
  }

  void AddPlanned(const SmallCase& test, const FirmwareTarget& target) {
    const FirmwarePlan plan = MakePlan(test.model, target);
    Add(test, "planned", plan.bytes, plan.interpreter_bytes, plan.kernels, PlanKernels());
  }

  void Check(std::span<const std::byte> results) const {
    for (const auto& [name, expected] : expected_) {
      REQUIRE_MESSAGE(results.size() >= expected.size(), "it stopped at ", name);
      CHECK_MESSAGE(std::ranges::equal(results.first(expected.size()), expected), name);
      results = results.subspan(expected.size());
    }
  }

  Bytes file;

 private:
  void Append(std::span<const std::byte> bytes) {
    file.insert(file.end(), bytes.begin(), bytes.end());
  }
  void Append(size_t word) { Append(ToBytes(std::vector{static_cast<uint32_t>(word)})); }

  void Add(const SmallCase& test, std::string_view mode, std::span<const std::byte> data,
           size_t arena_bytes, std::span<const LinkableKernel> kernels,
           std::span<const LinkableKernel> all) {
    for (const size_t word :
         {size_t{mode == "planned"}, data.size(), arena_bytes, test.samples.size(), kernels.size()})
      Append(word);
    for (const LinkableKernel& own : kernels)
      Append(std::ranges::find(all, own.kernel, &LinkableKernel::kernel) - all.begin());
    Append(data);
    for (const Bytes& sample : test.samples) Append(sample);
    for (const Bytes& result : test.results)
      expected_.emplace_back(fmt::format("{}, {}", test.name, mode), result);
  }

  std::vector<std::pair<std::string, Bytes>> expected_;
};

void RunOn(const Board& board, uint32_t count) {
  const fs::path bundle = fs::path(OCTAVO_BINARY_DIR) / "octavo-runtime";
  const bool riscv = board.toolchain == std::string_view("rv32");
  const std::string tools =
      fmt::format("arm-none-eabi-g++ {} {}",
                  riscv ? "riscv64-unknown-elf-gcc qemu-system-riscv32" : "qemu-system-arm",
                  board.compiler == std::string_view("clang") ? "clang++-19" : "");
  SKIP_UNLESS(
      fs::exists(bundle) &&
          Shell(bundle, "for tool in " + tools + "; do command -v $tool || exit 1; done").succeeded,
      "the source bundle or one of these is absent: " + tools);

  Jobs jobs;
  std::vector<SmallCase> cases = NodeCases(count);
  if (fs::exists(SharedPath("operators")))
    std::ranges::move(SharedCases(), std::back_inserter(cases));
  std::ranges::move(NetworkCases(count), std::back_inserter(cases));
  for (const SmallCase& test : cases) {
    jobs.AddLoaded(test);
    FirmwareTarget target = *FindTarget(board.core);
    jobs.AddPlanned(test, target);
    target.arena_limit = MakePlan(test.model, target).interpreter_bytes * 3 / 4;
    ErrorOf([&] { jobs.AddPlanned(test, target); });  // In patches, where that reaches the limit.
  }

  const fs::path folder =
      fs::path(OCTAVO_BINARY_DIR) / "tests/firmware" /
      fmt::format("{}-{}{}", board.toolchain, board.compiler, board.flags[0] != 0 ? "-flags" : "");
  fs::create_directories(folder);
  WriteFile(folder / "jobs.bin", jobs.file);
  WriteFile(folder / "results.bin", Bytes());
  const ShellResult run = Shell(
      folder,
      fmt::format("cmake -G Ninja -S {} -B . --toolchain {} -DBUNDLE={} -DFIRMWARE_COMPILER={} "
                  "-DFIRMWARE_FLAGS='{}' && cmake --build . -j2 && "
                  "timeout 240 cmake --build . --target run_all",
                  Quoted(SourcePath("tests/embedding/board")),
                  Quoted(bundle / "example" / fmt::format("{}.cmake", board.toolchain)),
                  Quoted(bundle), board.compiler, board.flags));
  CHECK_MESSAGE(run.succeeded,
                run.output.substr(run.output.size() - std::min<size_t>(run.output.size(), 3000)));
  jobs.Check(ReadFile(folder / "results.bin").span());
}

constexpr uint32_t kSample = 40;
constexpr uint32_t kAll = 200;
constexpr const char* kTrapping = "-O2 -mno-unaligned-access";

TEST_CASE("a Cortex-M4 gives the host's bits in both modes") {
  RunOn({"cortex-m4", "cortex-m4"}, kSample);
}
TEST_CASE("a Cortex-M55 gives the host's bits in both modes") {
  RunOn({"cortex-m55", "cortex-m55"}, kSample);
}

TEST_SUITE("full") {
  TEST_CASE("an RV32 gives the host's bits in both modes") { RunOn({"rv32", "rv32"}, kAll); }
  TEST_CASE("a Cortex-M0+ gives the host's bits") {
    RunOn({"cortex-m0plus", "cortex-m0plus"}, kAll);
  }
  TEST_CASE("a Cortex-M4F that traps unaligned loads gives the host's bits") {
    RunOn({"cortex-m4f", "cortex-m4", "gcc", kTrapping}, kAll);
  }
  TEST_CASE("a Cortex-M55 that traps unaligned loads runs a Cortex-M4's plans") {
    RunOn({"cortex-m55", "cortex-m4", "gcc", kTrapping}, kAll);
  }
  TEST_CASE("a Cortex-M4 gives the host's bits with Clang, and runs a Cortex-M55's plans") {
    RunOn({"cortex-m4", "cortex-m55", "clang"}, kAll);
  }
  TEST_CASE("a Cortex-M55 gives the host's bits with Clang") {
    RunOn({"cortex-m55", "cortex-m55", "clang", "-O2"}, kAll);
  }
}

}  // namespace
}  // namespace octavo::testing
