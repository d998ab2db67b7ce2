// No file crashes us: a damaged one either runs or is refused with an Error.

#include <algorithm>
#include <cstring>
#include <random>

#include "data/samples.h"
#include "formats/read_model.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "graph/ir/summary.h"
#include "runtime/ops/rearrange.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/cases/manifest.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// Whether it ran. A model that damage has made huge is valid, and only loaded.
bool Runs(std::span<const std::byte> bytes, const char* backend) {
  try {
    AlignedBuffer file(bytes);
    const OwnedModel model = IsTfliteFile(file.span())
                                 ? CompileSimplified(ImportTflite(std::move(file)))
                                 : OwnedModel(std::move(file));
    if (model->arena_bytes() > 1 << 22 || Macs(*model) > 1 << 24) return false;
    Runner runner(model, RunOptions{backend});
    for (size_t i = 0; i < model->inputs().size(); ++i)
      RandomSamples(1).Read(0, i, model->tensor(model->inputs()[i]), runner.input(i));
    runner.Invoke();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Overwrites `words` seeded places in each file, or with 0 every one of them.
void Damage(size_t words) {
  std::mt19937 random(1);
  int ran = 0;
  int refused = 0;
  for (const Case& test : OperatorCases()) {
    CAPTURE(test.name);
    for (const Bytes& whole : {AsBytes<std::byte>(ReadFile(test.model).span()),
                               AsBytes(ReadModel(test.model).bytes())}) {
      for (int cut = 0; cut < 8; ++cut)
        Runs(std::span(whole).first(random() % whole.size()), "auto");
      for (size_t i = 0; i < (words == 0 ? std::min<size_t>(whole.size() / 4, 1500) : words); ++i) {
        const size_t word =
            words == 0 && whole.size() / 4 <= 1500 ? i : random() % (whole.size() / 4);
        for (const int32_t value : {0, -1, INT32_MAX}) {
          CAPTURE(word);
          CAPTURE(value);
          Bytes damaged = whole;
          std::memcpy(&damaged[4 * word], &value, 4);
          ++(Runs(damaged, i % 2 == 0 ? "auto" : "reference") ? ran : refused);
        }
      }
    }
  }
  CHECK(ran > 1000);
  CHECK(refused > 1000);
}

TEST_CASE("one-operator models with some words overwritten run or are refused") {
  SKIP_WITHOUT_SHARED();
  Damage(24);
}

TEST_CASE("one-operator models with each word overwritten run or are refused" *
          doctest::test_suite("full")) {
  SKIP_WITHOUT_SHARED();
  Damage(0);
}

TEST_CASE("a negative extent is refused by name before anything computes with it") {
  constexpr int32_t kExtent = 0x12345;  // No other word of the file has this value.
  Graph graph;
  const TensorId x = AddInput(graph, {.name = "x", .shape = {kExtent}});
  graph.outputs = {
      AddNode(graph, ops::kSlice, {x}, {.name = "y"}, {{ops::kRanges, Ints{8, INT32_MIN, -2}}})};
  Bytes file = ExportTflite(graph);
  const auto word = std::ranges::search(file, ToBytes(Ints{kExtent}));
  REQUIRE(!word.empty());
  std::ranges::fill(word, std::byte{0xFF});
  CHECK_ERROR(ImportTflite(AlignedBuffer(file)), "'x' has shape [-1], with a negative extent");
}

}  // namespace
}  // namespace octavo::testing
