#include "kernels/cuda/self_test_cases.h"

namespace octavo::cuda::self_test {

std::vector<TestCase> FloatCases() {
  const TestAttribute bytes{ops::kCodeRange, {-128, 127}};
  const TestAttribute strict{kStrict, {1}};
  const TestAttribute heads{ops::kHeads, {2}};
  const TestAttribute scale{ops::kScoreScale, {}, {0.125F}};
  const TestOperand floats{kFloat, {5, 70}};
  const TestOperand vector{kFloat, {70}};
  const TestOperand long_row{kFloat, {4100}};
  const TestOperand codes{kInt8, {5, 70}};
  const TestOperand flags{DataType::kBool, {5, 70}};
  const TestOperand number{kFloat, {1}};
  const TestOperand omitted{kFloat, {}};
  const TestOperand joined{kFloat, {1, 35, 240}};
  const TestOperand attended{kFloat, {1, 35, 80}};
  return {
      {ops::kAttention, {joined}, attended, {heads, scale, {ops::kInIntegers, {1}}}, 0x7BFF7883},
      {ops::kAttention,
       {joined, omitted, omitted, {kFloat, {1, 1, 35, 35}}, {kFloat, {1, 2, 35, 35}}},
       attended,
       {heads, scale, {ops::kInIntegers, {1}}},
       0x19700E07},
      {ops::kAttention, {joined}, attended, {heads, scale}, 0x50015C36},
      {ops::kLayerNorm, {floats, vector, vector}, floats, {{kFloat32Steps, {1}}}, 0x7179ED9F},
      {ops::kLayerNorm,
       {long_row, long_row, long_row},
       long_row,
       {{kFloat32Steps, {1}}},
       0xC0DF6C57},
      {ops::kLogSoftmax, {floats}, floats, {strict}, 0x016892FC},
      {ops::kL2Normalize, {codes}, codes, {bytes}, 0xDAA3C1BF},
      {ops::kDiv, {floats, vector}, floats, {}, 0xE8E209EF},
      {ops::kLess, {floats, vector}, flags, {}, 0x98971E88},
      {ops::kSelect, {flags, floats, vector}, floats, {}, 0xC0EC0581},
      {ops::kCast, {floats}, codes, {}, 0x722F63AF},
      {ops::kGelu, {floats}, floats, {strict}, 0x9CE55672},
      {ops::kEmbedding, {codes, {DataType::kInt32, {5}}}, floats, {}, 0xCBBBE361},
      {ops::kArange, {number, number}, vector, {{ops::kCount, {70}}}, 0x20288C2D},
      {ops::kMean, {floats}, vector, {{ops::kAxes, {0}}}, 0xCA1BA66F},
      {ops::kCumulativeSum, {floats}, floats, {}, 0x7C709B82},
      {ops::kFullyConnected, {floats, floats}, {kFloat, {5, 5}}, {strict}, 0x94D49CCD},
  };
}

}  // namespace octavo::cuda::self_test
