#include "kernels/cuda/commands/products.h"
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
  const TestOperand taps{kInt8, {1, 3, 3, 20}, /*is_constant=*/true};
  const TestOperand rows{kInt8, {5, 70}};
  const TestAttribute of_binary{ops::kMultipliers, {kFraction, -1, 1 << 30, 0, kFraction, -19}};
  std::vector<TestCase> cases = {
      {ops::kFullyConnected,
       {{kUInt8, {2, 300}}, {kUInt8, {9, 300}}},
       {kUInt8, {2, 9}},
       {unsigned_bytes, times(-10)},
       0x3F698517},
      {ops::kDepthwiseConv, {image, taps}, image, {same, bytes, times(-8)}, 0xE48E9722},
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 40}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-8)},
       0xA52FEB93},
      {ops::kDepthwiseConv,
       {image, taps},
       {kInt8, {1, 4, 4, 20}},
       {{ops::kStrides, {2, 2}}, bytes, times(-8)},
       0x157AB1B2},
      {ops::kDepthwiseConv,
       {image, taps},
       {kInt8, {1, 5, 5, 20}},
       {{ops::kDilations, {2, 2}}, bytes, times(-8)},
       0x6CB63866},
      {ops::kAdd, {rows, rows}, rows, {bytes, {ops::kHeadroom, {20}}, of_binary}, 0x56745202},
      {ops::kMul,
       {rows, rows},
       rows,
       {bytes, {ops::kMultipliers, {0, 0, 0, 0, kFraction, -6}}},
       0x252BD01E},
  };
  // Deep enough that every tile fills its ring of stages again. The first has a residual.
  const TestOperand wide{kInt8, {1, 6, 6, 48}};
  for (int tile = 0; tile < std::ssize(kByteTiles); ++tile) {
    cases.push_back({ops::kConv,
                     {{kInt8, {1, 6, 6, 120}}, {kInt8, {48, 3, 3, 120}, true}, {kInt8, {}}, wide},
                     wide,
                     {same, bytes, times(-11)},
                     0xF23BACB2,
                     {},
                     tile});
  }
  for (int tile = 0; tile < std::ssize(kGeneralTiles); ++tile) {
    cases.push_back({ops::kMatMul,
                     {{kInt16, {9, 1100}}, {kInt16, {1100, 11}}},
                     {kInt16, {9, 11}},
                     {halves, times(-19)},
                     0x6B46826A,
                     {},
                     tile});
  }
  return cases;
}

}  // namespace octavo::cuda::self_test
