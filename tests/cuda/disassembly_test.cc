// Holds nvcc's output to budgets of instructions, so that a change which slows a kernel fails on a
// machine without a GPU.

#include <cstdlib>
#include <map>

#include "kernels/cuda/commands/all.h"
#include "support/error.h"
#include "support/text.h"
#include "tests/embedding/layers.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Neighbouring instructions of one kernel. Each has 16 bytes, so an index gives an address.
struct Code : std::span<const std::string> {
  using span::span;

  int Count(std::string_view part) const {
    return static_cast<int>(std::ranges::count_if(
        *this, [&](const std::string& line) { return line.find(part) != line.npos; }));
  }
  int length() const { return static_cast<int>(size()) - Count("NOP"); }

  // From the target of each backward branch to that branch.
  std::vector<Code> Loops() const {
    std::vector<Code> loops;
    for (size_t i = 0; i < size(); ++i) {
      const std::string& line = (*this)[i];
      if (line.find("BRA") == line.npos) continue;
      const size_t target = std::stoul(line.substr(line.rfind("0x")), nullptr, 16) / 16;
      if (target < i) loops.emplace_back(data() + target, i + 1 - target);
    }
    return loops;
  }

  // The one loop that has all of `present`, and none of `absent`.
  Code LoopWith(std::initializer_list<const char*> present,
                std::initializer_list<const char*> absent = {}) const {
    std::vector<Code> loops = Loops();
    std::erase_if(loops, [&](const Code& loop) {
      const auto has = [&](const char* part) { return loop.Count(part) > 0; };
      return !std::ranges::all_of(present, has) || std::ranges::any_of(absent, has);
    });
    REQUIRE(loops.size() == 1);
    return loops[0];
  }
};

class Disassembly {
 public:
  Disassembly(const std::string& tools, int architecture) {
    const ShellResult result =
        Shell(OCTAVO_BINARY_DIR,
              fmt::format("{}cuobjdump -sass -arch sm_{} kernels/cuda/gpu.o", tools, architecture));
    REQUIRE(result.succeeded);
    std::vector<std::string>* lines = nullptr;
    for (const std::string_view line : Split(result.output, '\n')) {
      if (line.find("Function : ") != line.npos) lines = &kernels[std::string(line)];
      const size_t start = line.find("*/");
      const size_t end = line.find(';');
      if (lines != nullptr && start < end && end != line.npos)
        lines->emplace_back(line.substr(start, end - start));
    }
  }

  // By a part of its mangled name.
  Code operator[](const std::string& part) const {
    const auto found = std::ranges::find_if(
        kernels, [&](const auto& kernel) { return kernel.first.find(part) != std::string::npos; });
    REQUIRE(found != kernels.end());
    return found->second;
  }

  std::map<std::string, std::vector<std::string>> kernels;
};

void CheckProduct(const Code& code, const cuda::Tile& tile, int architecture) {
  const Code main = code.LoopWith({"IMMA", "LDSM", "LDGSTS"});
  const double others = static_cast<double>(main.length()) / main.Count("IMMA") - 1;

  // The epilogue runs from the main loop to the last store of codes in shared memory, and then
  // through one of the loops that take 16 of those at a time.
  const std::string* first = main.data() + main.size();
  const std::string* end = code.data() + code.size();
  while (end != first && end[-1].find("STS.64") == std::string::npos) --end;
  REQUIRE(end != first);
  const double rescale = Code(first, end).length() * static_cast<double>(tile.threads()) /
                         tile.warps_deep / (tile.rows * tile.columns);
  const double plain = rescale + code.LoopWith({"STG.E.128"}, {"IDP"}).length() / 16.0;
  const double adding = rescale + code.LoopWith({"STG.E.128", "IDP"}).length() / 16.0;
  MESSAGE(fmt::format(
      "sm_{} {}x{}x{}: {:.2f} others for each IMMA; {:.1f} for each output, {:.1f} with an add",
      architecture, tile.rows, tile.columns, tile.depth, others, plain, adding));
  CHECK(others <= 3);
  CHECK(plain <= 12);
  CHECK(adding - plain <= 6);
}

TEST_CASE("the kernels keep to their budgets of instructions, and none spills") {
  SKIP_UNLESS(OCTAVO_CUDA, "this build has no CUDA");
  const char* folder = std::getenv("OCTAVO_CUDA_TOOLS");
  const std::string tools = folder == nullptr ? "" : "PATH=" + Quoted(folder) + ":$PATH; ";
  SKIP_UNLESS(
      Shell(OCTAVO_BINARY_DIR, tools + "command -v cuobjdump && command -v nvdisasm").succeeded,
      "cuobjdump or nvdisasm is absent");
  for (const int architecture : {80, 90}) {
    CAPTURE(architecture);
    SKIP_UNLESS(
        std::string_view(OCTAVO_CUDA_ARCHITECTURES).find(fmt::format(",{},", architecture)) !=
            std::string_view::npos,
        "this build has no machine code for that GPU");
    const Disassembly all(tools, architecture);
    CHECK(all.kernels.size() == std::variant_size_v<cuda::Command> - 1);
    for (const auto& [name, lines] : all.kernels)
      CHECK_MESSAGE(Code(lines).Count("LDL") + Code(lines).Count("STL") == 0, name,
                    " uses local memory");
    for (size_t i = 0; i < std::size(cuda::kByteTiles); ++i) {
      CHECK(cuda::kByteTiles[i].resident >= 2);
      CheckProduct(all[fmt::format("ByteProductILi{}E", i)], cuda::kByteTiles[i], architecture);
    }
    for (size_t i = 0; i < std::size(cuda::kGeneralTiles); ++i)
      CHECK(all[fmt::format("GeneralProductILi{}E", i)].Count("IMMA") > 0);
    // The whole kernel, with its code for the last few bytes.
    MESSAGE("a lone add has ", all["ByteSum"].length(), " for 16 bytes");
    CHECK(all["ByteSum"].length() <= 16 * cuda::kChunk);
    CHECK(all["ByteSum"].Count("LDG.E.128") == 2);
  }
}

}  // namespace
}  // namespace octavo::testing
