// Built with AddressSanitizer, as the kernels that it runs are, under which a step may touch only
// its own operands.

#include <sys/wait.h>
#include <unistd.h>

#include "kernels/cpu/reference/reference.h"
#include "tests/kernels/cases.h"
#include "tests/support/quantizing.h"
#include "tests/support/test.h"

namespace octavo::testing {
namespace {

BACKEND_TEST_CASE("kernels stay within their tensors") {
  for (const KernelFamily family : kKernelFamilies) {
    for (uint32_t seed = 0; seed < 12; ++seed) {
      const KernelCase test = MakeKernelCase(family, seed);
      Runner runner(test.model, RunOptions{backend.name});
      CHECK(CompareWithReference(test, Invoke(runner, test.inputs)) == "");
    }
  }
}

// Writes the byte at an offset from its output's start.
template <int kOffset>
struct StrayCall {
  Operand output;

  void Run(const Frame& frame) const { frame.Write<volatile uint8_t>(output)[kOffset] = 0; }
  static bool Prepare(PrepareContext& context) {
    return context.Bind(StrayCall{context.node().output(0)});
  }
};

// Whether the sanitizer stops a transpose of 24 bytes, which is the last of three.
template <int kOffset>
bool IsStopped() {
  Net net;
  const Attributes turn = {{ops::kPermutation, Ints{1, 0}}};
  TensorId x = net.Input({2, 3});
  x = net.Add(ops::kSlice, {net.Add(ops::kTile, {x}, {{ops::kRepeats, Ints{4, 1}}})},
              {{ops::kRanges, Ints{0, 4, 2, 0, 3, 1}}});
  const Kernel kernel{&ops::kTransposeFamily, StrayCall<kOffset>::Prepare};
  const Backend stray{"stray", {&kernel, 1}};
  const std::array chain = {&stray, &reference::kBackend};
  Runner runner(Compile(net.Finish({net.Add(ops::kTranspose, {x}, turn)})), PrepareOptions{chain});
  const pid_t child = ::fork();
  if (child == 0) {
    ::close(STDERR_FILENO);
    runner.Invoke();
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return status != 0;
}

TEST_CASE("a write to a gap or to a dead tensor is caught") {
  CHECK_FALSE(IsStopped<23>());
  CHECK(IsStopped<24>());
  CHECK(IsStopped<70>());
}

}  // namespace
}  // namespace octavo::testing
