#include "kernels/cuda/self_test_cases.h"

namespace octavo::cuda::self_test {

std::vector<TestCase> SumCases() {
  const TestAttribute bytes{ops::kCodeRange, {-128, 127}};
  const TestAttribute unsigned_bytes{ops::kCodeRange, {0, 255}};
  const TestAttribute halves{ops::kCodeRange, {-32768, 32767}};
  const TestAttribute same{ops::kSamePadding, {1}};
  const auto times = [](int32_t shift) {
    return TestAttribute{ops::kMultipliers, {kFraction, shift}};
  };
  const TestOperand image{kInt8, {1, 9, 9, 20}};
  return {
      {ops::kConv,
       {image, {kInt8, {40, 3, 3, 20}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-10)},
       0x2BD29761},
      {ops::kFullyConnected,
       {{kInt8, {128, 16}}, {kInt8, {16384, 16}}},
       {kInt8, {128, 16384}},
       {bytes, times(-8)},
       0x5E6A7F4D},
      {ops::kMatMul,
       {{kInt16, {9, 70}}, {kInt16, {70, 11}}},
       {kInt16, {9, 11}},
       {halves, times(-17)},
       0x4314A053},
      {ops::kFullyConnected,
       {{kUInt8, {2, 300}}, {kUInt8, {9, 300}}},
       {kUInt8, {2, 9}},
       {unsigned_bytes, times(-10)},
       0x3F698517},
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 20}}},
       image,
       {same, bytes, times(-8)},
       0xE48E9722},
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 40}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-8)},
       0xA52FEB93},
  };
}

}  // namespace octavo::cuda::self_test
