#include "kernels/cuda/self_test_cases.h"

namespace octavo::cuda::self_test {

std::vector<TestCase> FloatCases() { return {}; }

}  // namespace octavo::cuda::self_test
