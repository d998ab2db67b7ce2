// octavo-gpu-check [BACKEND]: compares every kernel and two whole networks with the reference, and
// prints timings. It needs no files. Naming a CPU back end tries the program itself.
//
// Exit status: 0 all agree, 1 a difference or a failure, 2 the back end is unavailable.

#include <fmt/format-inl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "hosted/backends.h"
#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/support/graphs.h"

// What {fmt}'s shared library would add to format-inl.h.
template char fmt::detail::decimal_point_impl(fmt::detail::locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(fmt::detail::locale_ref)
    -> fmt::detail::thousands_sep_result<char>;

namespace octavo::testing {
namespace {

using Clock = std::chrono::steady_clock;

// Gives the number that differ.
int CheckKernels(const BackendChoice& backend) {
  int taken = 0;
  int wrong = 0;
  const auto check = [&](const KernelCase& test) {
    Runner runner(test.model, RunOptions{backend.name});
    if (runner.prepared().steps()[0].backend != backend.chain[0]) return;
    ++taken;
    const std::vector<Bytes> outputs = Invoke(runner, test.inputs);
    Runner reference(test.model, RunOptions{"reference"});
    const bool exact = backend.name == std::string_view("cuda");  // Even in floats.
    if (exact ? outputs == Invoke(reference, test.inputs)
              : CompareWithReference(test, outputs).empty())
      return;
    ++wrong;
    fmt::print("DIFFERS: {}; {}\n", test.description, CompareWithReference(test, outputs));
  };
  for (uint32_t seed = 0; seed < 200; ++seed) {
    for (const KernelFamily family : kKernelFamilies) check(MakeKernelCase(family, seed));
    check(MakeExtraCase(seed));
  }
  check(MakeLargeCase());
  fmt::print("{} one-node models ran on {}, and {} differ from the reference.\n", taken,
             backend.name, wrong);
  return wrong;
}

// From the input in the host's memory to the output there.
double MedianMilliseconds(Runner& runner, const Bytes& input) {
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::seconds(2); Clock::now() < end;) {
    std::ranges::copy(input, runner.input(0).begin());
    const auto start = Clock::now();
    runner.Invoke();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// A batch repeats three images, so that the reference need only run those.
int CheckNetwork(const BackendChoice& backend, const char* name,
                 OwnedModel (*make)(int32_t, int32_t)) {
  constexpr int32_t kSide = 224;
  Runner reference(make(1, kSide), RunOptions{"reference"});
  std::vector<Bytes> images;
  std::vector<Bytes> logits;
  for (uint32_t seed = 0; seed < 3; ++seed) {
    logits.push_back(
        Invoke(reference, {images.emplace_back(SeededBytes(reference.input(0).size(), seed))})[0]);
  }
  int wrong = 0;
  for (const int32_t batch : {1, 128}) {
    Bytes input;
    Bytes expected;
    for (int32_t i = 0; i < batch; ++i) {
      input.insert(input.end(), images[i % 3].begin(), images[i % 3].end());
      expected.insert(expected.end(), logits[i % 3].begin(), logits[i % 3].end());
    }
    Runner runner(make(batch, kSide), RunOptions{backend.name});
    const bool same = Invoke(runner, {input})[0] == expected;
    const double time = MedianMilliseconds(runner, input);
    fmt::print("{:<12} int8 batch {:>3}: {:9.3f} ms, {:8.0f} images/s, {} steps, {}\n", name, batch,
               time, 1000 * batch / time, runner.prepared().steps().size(),
               same ? "exact" : "DIFFERS");
    wrong += same ? 0 : 1;
  }
  return wrong;
}

int Check(const char* name) {
  const BackendChoice* backend = FindBackend(name);
  if (backend == nullptr || backend->unavailable != nullptr) {
    fmt::print(stderr, "octavo-gpu-check: back end '{}' is unavailable: {}\n", name,
               backend == nullptr ? "there is none of that name" : backend->unavailable);
    return 2;
  }
  int wrong = CheckKernels(*backend);
  wrong += CheckNetwork(*backend, "MobileNetV2", MakeMobileNetV2);
  wrong += CheckNetwork(*backend, "ResNet-50", MakeResNet50);
  fmt::print("{}\n", wrong == 0 ? "Passed." : "FAILED.");
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace octavo::testing

int main(int argc, char** argv) {
  try {
    return octavo::testing::Check(argc > 1 ? argv[1] : "cuda");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "octavo-gpu-check: error: %s\n", error.what());
    return 1;
  }
}
