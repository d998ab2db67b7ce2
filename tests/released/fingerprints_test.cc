// Statistics of version 1 know their model by a hash of its imported graph.

#include <fstream>

#include "formats/read_model.h"
#include "quantizer/calibration/fingerprint.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

TEST_CASE("the corpus's models have the fingerprints that version 1 gave them") {
  SKIP_WITHOUT_SHARED();
  std::ifstream list(SourcePath("tests/released/version1/fingerprints.txt"));
  int count = 0;
  std::string name;
  for (uint64_t expected = 0; list >> name >> expected; ++count) {
    ImportOptions options{.opening = {.batch = false, .lengths = false}};
    if (name == "silero_vad_onnx.onnx") options.shapes = {ParseInputShape("input=1x576")};
    CHECK_MESSAGE(
        Version1Fingerprint(ReadGraph(SharedPath("corpus/models/" + name), options)) == expected,
        name);
  }
  CHECK(count == 15);
}

}  // namespace
}  // namespace octavo::testing
