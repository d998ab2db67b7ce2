// What nvcc made, and how a build with it behaves on this machine, with a GPU or without.

#include <cstdlib>

#include "support/error.h"
#include "support/text.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

const std::filesystem::path kBinaryFolder = OCTAVO_BINARY_DIR;

TEST_CASE("auto never chooses cuda, and an unavailable cuda says why") {
  CHECK(FindBackend("auto")->name != std::string_view("cuda"));
  const char* why = FindBackend("cuda")->unavailable;
  if (why != nullptr)
    CHECK_ERROR(Runner(Compile(RandomLayers(DataType::kInt8, 1, 0)), RunOptions{"cuda"}), why);
}

TEST_CASE("a GPU is chosen by its number") {
  CHECK(FindBackend("cuda:0") == FindBackend("cuda"));
  CHECK(FindBackend("cuda:3")->name == std::string_view("cuda:3"));
  CHECK(FindBackend("cuda:200")->unavailable != nullptr);
  for (const char* name : {"cuda:", "cuda:-1", "cuda:1x", "cuda1"})
    CHECK(FindBackend(name) == nullptr);
}

TEST_CASE("the GPU check is small and self-contained") {
  SKIP_UNLESS(OCTAVO_CUDA, "this build has no CUDA");
#ifdef __SANITIZE_ADDRESS__
  SKIP_UNLESS(false, "a sanitized program needs the sanitizer's library");
#endif
  CHECK(std::filesystem::file_size(kBinaryFolder / "bin/octavo-gpu-check") < 20000000);
  const ShellResult needed = Shell(kBinaryFolder, "objdump -p bin/octavo-gpu-check | grep NEEDED");
  CHECK_CONTAINS(needed.output, "libc.so");
  for (const std::string_view line : Split(Trim(needed.output), '\n')) {
    const bool of_glibc = std::ranges::any_of(
        std::array{"libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "ld-linux"},
        [&](const char* name) { return line.find(name) != line.npos; });
    CHECK_MESSAGE((of_glibc || line.empty()), line);
  }
}

TEST_CASE("the GPU check passes" * doctest::test_suite("full")) {
  SKIP_UNLESS(FindBackend("cuda")->unavailable == nullptr, FindBackend("cuda")->unavailable);
  const ShellResult result = Shell(kBinaryFolder, "bin/octavo-gpu-check");
  CHECK_MESSAGE(result.succeeded, result.output);
}

}  // namespace
}  // namespace octavo::testing
