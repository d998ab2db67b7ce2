// Builds the firmware example from the source bundle, and runs it on an emulated Cortex-M4.
// The emulator's clock counts instructions, so every figure here is the same on any machine.

#include "formats/firmware.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <sstream>

#include "formats/c_header.h"
#include "formats/plan/plan.h"
#include "formats/read_model.h"
#include "formats/write_model.h"
#include "graph/ir/summary.h"
#include "runtime/ops/softmax.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

namespace fs = std::filesystem;

const fs::path kBinaryFolder = OCTAVO_BINARY_DIR;

#define SKIP_WITHOUT_BOARD()                                                     \
  SKIP_UNLESS(Shell(kBinaryFolder,                                               \
                    "test -d octavo-runtime && command -v arm-none-eabi-g++ && " \
                    "command -v qemu-system-arm")                                \
                  .succeeded,                                                    \
              "gcc-arm-none-eabi, qemu-system-arm or the source bundle is absent")

int64_t NumberAfter(const std::string& text, const std::string& label) {
  REQUIRE_MESSAGE(text.find(label) != std::string::npos, text);
  return std::stoll(text.substr(text.find(label) + label.size()));
}

struct Figures {
  int64_t code_bytes;  // All of the flash but the model: the example and the C library too.
  int64_t ram_bytes;
  int64_t instructions;
  int64_t stack_bytes;
};

// Holds a folder against tests that run at the same time.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : file_(::open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    REQUIRE(::flock(file_, LOCK_EX) == 0);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { ::close(file_); }

 private:
  int file_;
};

std::string Build(const fs::path& folder) {
  return fmt::format(
      "cmake -S {} -B . --toolchain cortex-m4.cmake -DMODEL={} && cmake --build . -j2",
      Quoted(kBinaryFolder / "octavo-runtime/example"), Quoted(folder / "model.h"));
}

// Models that name the same `build` share a compiled runtime, if they have the same types.
Figures RunOnBoard(const OwnedModel& model, const char* build,
                   const std::optional<FirmwareTarget>& target = {}) {
  const fs::path folder = kBinaryFolder / "tests/firmware" / build;
  fs::create_directories(folder);
  const FolderLock lock(folder);
  const auto run = [&](const std::string& command) {
    const ShellResult result = Shell(folder, command);
    REQUIRE_MESSAGE(result.succeeded, result.output);
    return result.output;
  };
  Runner host(model, RunOptions{"reference"});
  Bytes samples;
  Bytes expected;
  for (size_t sample = 0; sample < 3; ++sample) {
    const std::vector<Bytes> inputs = SeededInputs(*model, sample);
    for (const Bytes& bytes : inputs) samples.insert(samples.end(), bytes.begin(), bytes.end());
    for (const Bytes& bytes : Invoke(host, inputs))
      expected.insert(expected.end(), bytes.begin(), bytes.end());
  }
  WriteFile(folder / "input.bin", samples);
  WriteModel(model, folder / "model.h", {}, target);
  run(Build(folder));
  const std::string printed =
      run("timeout 120 qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=0 "
          "-kernel firmware");
  CHECK(std::ranges::equal(ReadFile(folder / "output.bin").span(), expected));
  const std::string header = ReadText(folder / "model.h");
  const bool open = header.find("octavo_open_shapes") != std::string::npos;
  const int64_t spare =
      NumberAfter(header, "_ARENA_BYTES ") - NumberAfter(printed, "arena bytes: ");
  CHECK((open ? spare >= 0 : spare == 0));

  // Without an FPU, any floating-point arithmetic would be a call to one of __aeabi_f* or d*.
  const std::string symbols = run("arm-none-eabi-nm firmware");
  CHECK_CONTAINS(symbols.c_str(), "octavo_invoke");
  CHECK((symbols.find("Binding") != std::string::npos) == open);
  for (const char* banned : {"malloc", "sbrk", "_Znw", "__aeabi_f", "__aeabi_d", "__cxa_"}) {
    if (open && std::string_view(banned).starts_with("__aeabi"))
      continue;  // It derives multipliers.
    CHECK_MESSAGE(symbols.find(banned) == std::string::npos, "it links ", std::string(banned));
  }
  CHECK((symbols.find("CheckNode") == std::string::npos) == target.has_value());
  CHECK((!target || symbols.find("Infer") == std::string::npos));
  int64_t text = 0;
  int64_t data = 0;
  int64_t zeroed = 0;
  REQUIRE(static_cast<bool>(std::istringstream(run("arm-none-eabi-size firmware | tail -1")) >>
                            text >> data >> zeroed));
  const int64_t model_bytes =
      std::stoll(run("arm-none-eabi-nm -S -td firmware | awk '$4 == \"model_data\" { print $2 }'"));
  const Figures figures{text + data - model_bytes, data + zeroed,
                        NumberAfter(printed, "nanoseconds: "),
                        NumberAfter(printed, "stack bytes: ")};
  MESSAGE(fmt::format("model {} B, code {} B, RAM {} B, stack {} B, {} instructions, {} MACs",
                      model_bytes, figures.code_bytes, figures.ram_bytes, figures.stack_bytes,
                      figures.instructions, Macs(*model)));
  return figures;
}

TEST_CASE("a Cortex-M4 runs the example from its header") {
  SKIP_WITHOUT_BOARD();
  RunOnBoard(QuantizedExample(), "int8");
  RunOnBoard(QuantizedExample(), "planned", FindTarget("cortex-m4"));
}

TEST_CASE("a plan is refused by a runtime that lacks its types") {
  SKIP_WITHOUT_BOARD();
  const fs::path folder = kBinaryFolder / "tests/firmware/planned";
  fs::create_directories(folder);
  const FolderLock lock(folder);
  std::string header =
      ToCHeader(Compile(RandomLayers(DataType::kInt16, 3, 1)), "model", *FindTarget("cortex-m4"));
  header.replace(header.find("TYPES 0xa00000"), 14, "TYPES 0x200000");
  WriteFile(folder / "model.h", std::as_bytes(std::span(header)));
  CHECK_CONTAINS(Shell(folder, Build(folder) + " && cmake --build . --target run").output,
                 "OCTAVO_TYPES lacks a type");
}

TEST_CASE("a plan with a reference kernel links no checker") {
  SKIP_WITHOUT_BOARD();
  Graph graph;
  const Tensor form{"x", DataType::kInt8, {3, 5}, {{0.05F}, {3}}};
  graph.outputs = {AddNode(graph, ops::kLogSoftmax, {AddInput(graph, form)},
                           {"y", form.type, {}, {{0x1p-4F}, {127}}})};
  RunOnBoard(Compile(graph), "planned", FindTarget("cortex-m4"));
}

TEST_CASE("a Cortex-M4 gives the host's bits for open shapes" * doctest::test_suite("full")) {
  SKIP_WITHOUT_BOARD();
  RunOnBoard(Compile(OpenSequenceModel(8, {{"steps", 20}})), "open");
}

TEST_CASE("a Cortex-M4 spots keywords within its budgets") {
  SKIP_WITHOUT_BOARD();
  SKIP_WITHOUT_SHARED();
  const OwnedModel model = ReadModel(SharedPath("corpus/models/kws_int8.tflite"));
  const Figures loaded = RunOnBoard(model, "int8");
  CHECK(loaded.code_bytes <= 41000);
  CHECK(loaded.ram_bytes <= 20000);
  const auto target = FindTarget("cortex-m4");
  const Figures planned = RunOnBoard(model, "planned", target);
  CHECK(planned.code_bytes <= 12000);
  CHECK(planned.stack_bytes < 1000);
  const FirmwarePlan plan = MakePlan(ForPlanning(model), *target);
  CHECK(planned.ram_bytes - plan.ram_bytes() < OCTAVO_ALIGNMENT);
  CHECK(planned.code_bytes <= plan.code_bytes);
  CHECK(planned.code_bytes >= plan.code_bytes * 2 / 3);
  for (const Figures& figures : {loaded, planned}) {
    CHECK(figures.instructions <= 2.1 * Macs(*model));
    CHECK(figures.instructions >=
          Macs(*model) / 2);  // No instruction does more, so the clock runs.
  }
}

}  // namespace
}  // namespace octavo::testing
