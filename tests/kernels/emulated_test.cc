// Processors that this machine is not, under qemu.

#include <cstdlib>

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/kernels/cases.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

template <typename... Arguments>
bool Succeeds(fmt::format_string<Arguments...> command, Arguments&&... arguments) {
  return std::system(fmt::format(command, std::forward<Arguments>(arguments)...).c_str()) == 0;
}

#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;  // Its shadow memory does not fit qemu's.
#else
constexpr bool kSanitized = false;
#endif

TEST_CASE("the same programs quantize and give the same bits on older x86 processors") {
  SKIP_UNLESS(!kSanitized && FindBackend("neon")->unavailable != nullptr &&
                  Succeeds("command -v qemu-x86_64 >/dev/null"),
              "it needs qemu-x86_64 and an ordinary x86 build");
  const TemporaryFolder folder;
  const std::string example = SourcePath("examples/fashion_mnist");
  const std::string prefix =
      fmt::format("cd '{}' && PATH='{}':$PATH", folder.path().string(), OCTAVO_PROGRAMS);
  REQUIRE(
      Succeeds("{} && qemu-x86_64 -cpu Nehalem $(command -v octavo) quantize '{}/model.tflite' "
               "--recipe dynamic --min-sqnr 0 -o old.octavo >/dev/null",
               prefix, example));
  REQUIRE(
      Succeeds("{0} && octavo quantize '{1}/model.tflite' --calibration '{1}/calibration.npy' -o "
               "model.octavo >/dev/null",
               prefix, example));
  const auto report = [&](const char* emulator) {
    REQUIRE(
        Succeeds("{} && {} $(command -v octavo-bench) model.octavo --seconds 0 >report 2>/dev/null",
                 prefix, emulator));
    return ReadText(folder / "report");
  };
  const std::string native = report("");
  for (const auto& [emulator, backend] : {std::pair("qemu-x86_64 -cpu Nehalem", "on gemmlowp"),
                                          {"qemu-x86_64 -cpu Haswell", "on avx2"}}) {
    const std::string emulated = report(emulator);
    CHECK_CONTAINS(emulated, backend);
    CHECK_CONTAINS(emulated, native.substr(native.find("checksum")));
  }
}

TEST_CASE("the NEON kernels give the reference's bits, with and without the dot product") {
  SKIP_UNLESS(
      !kSanitized &&
          Succeeds(
              "command -v aarch64-linux-gnu-g++ >/dev/null && command -v qemu-aarch64 >/dev/null"),
      "it needs aarch64-linux-gnu-g++ and qemu-aarch64, and gains nothing from a sanitizer");
  const TemporaryFolder folder;
  const std::string place = folder.path();
  REQUIRE(Succeeds("bash '{}' '{}' '{}'", SourcePath("tests/kernels/build_for_arm.sh").string(),
                   place, OCTAVO_GENERATED));
  std::vector<KernelCase> cases;
  for (const KernelFamily family : kKernelFamilies) {
    for (uint32_t seed = 0; seed < 60; ++seed) {
      const KernelCase& test = cases.emplace_back(MakeKernelCase(family, seed));
      Bytes inputs;
      for (const Bytes& input : test.inputs)
        inputs.insert(inputs.end(), input.begin(), input.end());
      WriteFile(folder / fmt::format("{}.octavo", cases.size()), test.model.bytes());
      WriteFile(folder / fmt::format("{}.in", cases.size()), inputs);
    }
  }
  for (const auto& [processor, kind] : {std::pair("cortex-a53", "plain"), {"cortex-a76", "dot"}}) {
    REQUIRE(Succeeds("qemu-aarch64 -cpu {0} '{1}/run_cases' '{1}' {2}", processor, place, kind));
    size_t taken = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
      const std::filesystem::path output = folder / fmt::format("{}.out", i + 1);
      if (!std::filesystem::exists(output)) continue;
      ++taken;
      const AlignedBuffer file = ReadFile(output);
      std::vector<Bytes> outputs;
      for (std::span rest = file.span(); const TensorId id : cases[i].model->outputs()) {
        outputs.push_back(AsBytes<std::byte>(rest.first(cases[i].model->tensor(id).bytes())));
        rest = rest.subspan(outputs.back().size());
      }
      CHECK(CompareWithReference(cases[i], outputs) == "");
      std::filesystem::remove(output);
    }
    CHECK(taken > cases.size() * 3 / 4);
  }
}

}  // namespace
}  // namespace octavo::testing
