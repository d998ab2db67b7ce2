// Holds every back end to the outputs of TensorFlow Lite and ONNX Runtime.
//
//   OCTAVO_CASES='conv_*,kws_int8' cases_test -tc='*on reference'
//
// Cases chosen in that way must pass even if they are listed as unsupported.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "data/npz.h"
#include "formats/read_model.h"
#include "support/error.h"
#include "tests/cases/manifest.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

// One array per tensor, each [samples, *tensor shape] in the tensor's type.
std::vector<Array> OpenArrays(const std::string& path, const char* prefix, const Model& model,
                              std::span<const TensorId> ids) {
  const NpzReader file(DataFile::Open(path));
  if (file.keys().size() != ids.size()) {
    throw Error("the model has {} {}s, expected {}", ids.size(), prefix, file.keys().size());
  }
  std::vector<Array> arrays;
  for (const TensorId id : ids) {
    const Array array = file.Open(fmt::format("{}_{}", prefix, arrays.size()));
    const TensorView tensor = model.tensor(id);
    if (array.type() != ElementType::Of(tensor.type) ||
        !std::ranges::equal(std::span(array.shape()).subspan(1), tensor.shape)) {
      throw Error("{} {} is {} {}, and the case has {} {}", prefix, arrays.size(),
                  Name(tensor.type), ToString(tensor.shape), array.type().name(),
                  ToString(array.shape()));
    }
    arrays.push_back(array);
  }
  return arrays;
}

void Compare(const Case& test, const Array& actual, const Array& expected) {
  const std::vector<double> found = actual.ReadNumbers(0, actual.elements());
  const std::vector<double> wanted = expected.ReadNumbers(0, expected.elements());
  double peak = 1;
  for (const double value : wanted) {
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  }
  const double allowed = expected.type().kind == 'f' ? test.tolerance * peak : test.steps;
  std::vector<size_t> wrong;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
    if (!same && !(std::abs(found[i] - wanted[i]) <= allowed)) wrong.push_back(i);
  }
  if (wrong.empty()) return;
  throw Error("{}: {} of {} values are off by more than {}; value {} is {}, expected {}",
              actual.name(), wrong.size(), wanted.size(), allowed, wrong[0], found[wrong[0]],
              wanted[wrong[0]]);
}

void RunAndCompare(const Case& test, const OwnedModel& model, const RunOptions& options) {
  const auto inputs = OpenArrays(test.arrays + ".inputs.npz", "input", *model, model->inputs());
  const auto expected =
      OpenArrays(test.arrays + ".expected.npz", "output", *model, model->outputs());
  std::vector<DataFile> outputs;
  for (size_t i = 0; i < expected.size(); ++i) {
    outputs.push_back(DataFile::Scratch(fmt::format("output {}", i)));
  }
  Runner runner(model, options);
  for (int64_t sample = 0; sample < expected[0].shape()[0]; ++sample) {
    if (!test.stream) runner.interpreter().ResetState();
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].Read(sample * model->tensor(model->inputs()[i]).elements(), runner.input(i));
    }
    runner.Invoke();
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].Append(runner.output(i));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Compare(test, Array(outputs[i], 0, expected[i].type(), expected[i].shape()), expected[i]);
  }
}

void Check(const Case& test, const BackendChoice& backend) {
  std::vector<InputShape> shapes;
  if (test.name == "silero_vad_onnx") shapes = {{"input", {1, 576}}};  // Its length is open.
  const OwnedModel model = ReadModel(test.model, {shapes});
  RunAndCompare(test, model, {.backend = backend.name});
  WithContext("after a round trip through .octavo", [&] {
    const OwnedModel again = Compile(ToGraph(*OwnedModel(AlignedBuffer(model.bytes()))));
    RunAndCompare(test, again, {.backend = backend.name, .threads = 2});
  });
}

void CheckAll(const std::vector<Case>& cases, const BackendChoice& backend) {
  for (const Case& test : cases) {
    if (IsUnsupported(test) && std::getenv("OCTAVO_CASES") == nullptr) continue;
    const std::string error = ErrorOf([&] { Check(test, backend); });
    CHECK_MESSAGE((error == "no error"),
                  fmt::format("{}{}: {}", test.name, test.stream ? " streamed" : "", error));
  }
}

BACKEND_TEST_CASE("one-operator models") {
  SKIP_WITHOUT_SHARED();
  CheckAll(OperatorCases(), backend);
}

BACKEND_TEST_CASE("real models") {
  SKIP_WITHOUT_SHARED();
  CheckAll(CorpusCases(), backend);
}

}  // namespace
}  // namespace octavo::testing
