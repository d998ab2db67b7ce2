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

  // The runs between one branch and the next.
  std::vector<Code> Blocks() const {
    std::vector<Code> blocks;
    for (size_t first = 0, i = 0; i < size(); ++i) {
      if ((*this)[i].find("BRA") == std::string::npos) continue;
      blocks.emplace_back(data() + first, i + 1 - first);
      first = i + 1;
    }
    return blocks;
  }
};

// The shortest piece that has so many of an instruction.
Code ShortestWith(std::vector<Code> pieces, const char* instruction, int count) {
  std::erase_if(pieces, [&](const Code& piece) { return piece.Count(instruction) < count; });
  REQUIRE_MESSAGE(!pieces.empty(), std::string(instruction));
  return std::ranges::min(pieces, {}, &Code::length);
}

class Disassembly {
 public:
  Disassembly(const std::string& tools, const std::string& arguments) {
    const ShellResult result = Shell(OCTAVO_BINARY_DIR, tools + "cuobjdump -sass " + arguments);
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

// For the tiles that large products take. The others wait for memory, not for instructions.
void CheckProduct(const Code& code, const cuda::Tile& tile, const std::string& name) {
  constexpr int kSums = 64;  // Of a lane.
  if (tile.rows * tile.columns != kSums * tile.threads()) return;
  const int step = ShortestWith(code.Loops(), tile.by_warpgroups ? "IGMMA" : "IMMA", 1).length();
  const double rectified =
      ShortestWith(code.Blocks(), "I2IP.U8", kSums / 2).length() / double{kSums};
  const double plain = ShortestWith(code.Blocks(), "IMAD.WIDE", kSums).length() / double{kSums};
  // Less any stores among them, each with its predicate and its address.
  const Code add = ShortestWith(code.Blocks(), "IDP", 2 * kSums);
  const double adding = (add.length() - 4 * add.Count("STG")) / double{kSums};
  MESSAGE(
      fmt::format("{} {}x{}x{}: {} in a step; for each output {:.1f} if rectified, else {:.1f}, "
                  "and {:.1f} for an add",
                  name, tile.rows, tile.columns, tile.depth, step, rectified, plain, adding));
  const int copies = tile.stage_bytes() / cuda::kChunk / tile.threads();
  CHECK(step <= 125 + 10 * copies);  // With the branches that few steps take.
  CHECK(rectified <= 4);
  CHECK(plain <= 7);
  CHECK(adding <= 6);
}

TEST_CASE("the kernels keep to their budgets of instructions, and none spills") {
  SKIP_UNLESS(OCTAVO_CUDA, "this build has no CUDA");
  const char* folder = std::getenv("OCTAVO_CUDA_TOOLS");
  const std::string tools = folder == nullptr ? "" : "PATH=" + Quoted(folder) + ":$PATH; ";
  SKIP_UNLESS(
      Shell(OCTAVO_BINARY_DIR, tools + "command -v cuobjdump && command -v nvdisasm").succeeded,
      "cuobjdump or nvdisasm is absent");
  size_t warpgroup_kernels = 0;
  for (const int architecture : {90, 80}) {
    const bool has_warpgroups = architecture == 90;
    CAPTURE(architecture);
    SKIP_UNLESS(
        std::string_view(OCTAVO_CUDA_ARCHITECTURES).find(fmt::format(",{},", architecture)) !=
            std::string_view::npos,
        "this build has no machine code for that GPU");
    Disassembly all(tools, fmt::format("-arch sm_{} kernels/cuda/gpu.o", architecture));
    if (has_warpgroups) {
      Disassembly warpgroups(tools, "kernels/cuda/warpgroups.o");
      warpgroup_kernels = warpgroups.kernels.size();
      all.kernels.merge(warpgroups.kernels);
    }
    const size_t absent = has_warpgroups ? 0 : warpgroup_kernels;
    CHECK(all.kernels.size() + absent == std::variant_size_v<cuda::Command> - 1);
    for (const auto& [name, lines] : all.kernels) {
      const Code code(lines);
      CHECK_MESSAGE(code.Count("LDL") + code.Count("STL") == 0, name, " uses local memory");
      if (name.find("ProductILi") != name.npos)
        CHECK_MESSAGE(code.Count("IMMA") + code.Count("IGMMA") > 0, name);
    }
    for (size_t i = 0; i < std::size(cuda::kByteTiles); ++i) {
      CHECK(cuda::kByteTiles[i].resident >= 2);
      if (cuda::kByteTiles[i].by_warpgroups && !has_warpgroups) continue;
      CheckProduct(all[fmt::format("ByteProductILi{}E", i)], cuda::kByteTiles[i],
                   fmt::format("sm_{}", architecture));
    }
    // The whole kernel, with its code for the last few bytes.
    MESSAGE("a lone add has ", all["ByteSum"].length(), " for 16 bytes");
    CHECK(all["ByteSum"].length() <= 16 * cuda::kChunk);
    CHECK(all["ByteSum"].Count("LDG.E.128") == 2);
  }
}

}  // namespace
}  // namespace octavo::testing
