#include "kernels/cuda/self_test_cases.h"

namespace octavo::cuda::self_test {
namespace {

// Falls from `first`, by an eighth at each step.
std::vector<int32_t> Decay(size_t count, int32_t first) {
  std::vector<int32_t> words = {first};
  while (words.size() < count) words.push_back(words.back() - words.back() / 8);
  return words;
}

}  // namespace

std::vector<TestCase> CodeCases() {
  const TestAttribute bytes{ops::kCodeRange, {-128, 127}};
  const TestAttribute halves{ops::kCodeRange, {-32768, 32767}};
  const TestAttribute same{ops::kSamePadding, {1}};
  const auto times = [](int32_t shift) {
    return TestAttribute{ops::kMultipliers, {kFraction, shift}};
  };
  const TestOperand image{kInt8, {1, 9, 9, 20}};
  const TestOperand deep_image{kInt8, {2, 5, 5, 32}};
  const TestOperand rows{kInt8, {5, 70}};
  const TestOperand floats{kFloat, {5, 70}};
  TestAttribute for_each_row{ops::kMultipliers, {}};
  for (int row = 0; row < 2 * 3 * 20 + 9; ++row) {
    for_each_row.words.insert(for_each_row.words.end(),
                              {kFraction - row * 1000000, row < 120 ? -2 : -8});
  }
  const TestOperand none{kInt8, {}};
  const TestOperand square{kInt8, {20, 20}};
  const TestOperand sequences{kInt8, {2, 3, 20}};
  const TestOperand state{kInt16, {2, 20}};
  return {
      {ops::kGru,
       {sequences, none, state, none, square, square, square, none, square, square, square},
       sequences,
       {bytes,
        for_each_row,
        {ops::kHiddenCodes, {0, 8}},
        {ops::kCellConstants, {0, 0, 0, 0, 1, 1, 1, 1}}},
       0x6F7B2648,
       {{kInt8, {2, 20}}, state}},
      {ops::kAdd,
       {rows, {kInt8, {70}}},
       rows,
       {bytes,
        {ops::kHeadroom, {20}},
        {ops::kMultipliers, {kFraction, -1, kFraction, 0, kFraction, -19}}},
       0xE6F72D3D},
      {ops::kMul,
       {deep_image, {kInt8, {2, 1, 1, 32}}},
       deep_image,
       {bytes, {ops::kMultipliers, {0, 0, 0, 0, kFraction, -6}}},
       0x00427BA3},
      {ops::kTanh, {rows}, rows, {bytes, {ops::kTable, Decay(64, INT32_MAX)}}, 0xDF34F87C},
      {ops::kRequantize, {rows}, {kInt16, {5, 70}}, {halves, times(3)}, 0xFCA31E0B},
      {ops::kQuantize, {floats}, rows, {bytes}, 0x814DDD77},
      {ops::kDequantize, {rows}, floats, {}, 0x65230DA2},
      {ops::kFakeQuant, {floats}, floats, {{ops::kBits, {8}}, {ops::kNarrow, {1}}}, 0x0C4B0042},
      {ops::kTranspose, {rows}, {kInt8, {70, 5}}, {{ops::kPermutation, {1, 0}}}, 0x2BD5E9E1},
      {ops::kTranspose,
       {{kInt16, {20, 35}}},
       {kInt16, {35, 20}},
       {{ops::kPermutation, {1, 0}}},
       0x6F204664},
      {ops::kTranspose,
       {{kInt8, {3, 48}}},
       {kInt8, {48, 3}},
       {{ops::kPermutation, {1, 0}}},
       0xA968F283},
      {ops::kPad, {rows}, {kInt8, {6, 75}}, {{ops::kAmounts, {1, 0, 2, 3}}}, 0xF2D318A5},
      {ops::kGather, {rows, {DataType::kInt32, {9}}}, {kInt8, {9, 70}}, {}, 0x6BA82A17},
      {ops::kAveragePool, {image}, image, {same, bytes, {ops::kWindowSize, {3, 3}}}, 0x48F4C824},
      {ops::kAveragePool,
       {deep_image},
       deep_image,
       {same, bytes, {ops::kWindowSize, {3, 3}}},
       0x0630A158},
      {ops::kMaxPool,
       {deep_image},
       deep_image,
       {same, bytes, {ops::kWindowSize, {3, 3}}},
       0x41A8DE58},
      {ops::kResizeBilinear,
       {image},
       {kInt8, {1, 1, 2, 20}},
       {{ops::kPositions, {3, 1234567, 0, 7654321, 8, 0}}},
       0x76285265},
      {ops::kMean, {rows}, {kInt8, {5}}, {bytes, times(-3), {ops::kAxes, {1}}}, 0xF359E4C8},
      {ops::kMean,
       {deep_image},
       {kInt8, {2, 32}},
       {bytes, times(-3), {ops::kAxes, {1, 2}}},
       0x6EEA4690},
      {ops::kSoftmax, {rows}, rows, {{ops::kExponentials, Decay(256, INT32_MAX)}}, 0x4DA9384E},
  };
}

}  // namespace octavo::cuda::self_test
