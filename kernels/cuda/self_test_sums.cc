#include "kernels/cuda/commands/tiled_products.h"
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
      {ops::kDepthwiseConv,
       {image, {kInt8, {1, 3, 3, 40}}},
       {kInt8, {1, 9, 9, 40}},
       {same, bytes, times(-8)},
       0xA52FEB93},
      {ops::kAdd, {rows, rows}, rows, {bytes, {ops::kHeadroom, {20}}, of_binary}, 0x56745202},
      {ops::kMul,
       {rows, rows},
       rows,
       {bytes, {ops::kMultipliers, {0, 0, 0, 0, kFraction, -6}}},
       0x252BD01E},
  };
  const auto add_depthwise = [&](DataType type, const TestAttribute& window, int32_t side,
                                 uint32_t answer) {
    const bool is_wide = type == kInt16;
    cases.push_back({ops::kDepthwiseConv,
                     {{type, image.shape}, taps},
                     {type, {1, side, side, 20}},
                     {window, is_wide ? halves : bytes, times(-8), {ops::kWideRounding, {is_wide}}},
                     answer});
  };
  const TestAttribute strided{ops::kStrides, {2, 2}};
  const TestAttribute dilated{ops::kDilations, {2, 2}};
  add_depthwise(kInt8, same, 9, 0xE48E9722);
  add_depthwise(kInt8, strided, 4, 0x157AB1B2);
  add_depthwise(kInt8, dilated, 5, 0x6CB63866);
  add_depthwise(kInt16, same, 9, 0x756C3FC2);
  add_depthwise(kInt16, strided, 4, 0xF660DE79);
  add_depthwise(kInt16, dilated, 5, 0x7CD9DF11);

  // Deep enough that every tile fills its ring of stages again. The first has a residual.
  const auto add_tiles = [&](std::span<const Tile> tiles, const TestCase& test) {
    for (int tile = 0; tile < std::ssize(tiles); ++tile) cases.emplace_back(test).tile = tile;
  };
  const Shape data = {1, 6, 6, 120};
  const Shape results = {1, 6, 6, 48};
  const TestOperand filter{kInt8, {48, 3, 3, 120}, /*is_constant=*/true};
  add_tiles(kByteTiles, {ops::kConv,
                         {{kInt8, data}, filter, {kInt8, {}}, {kInt8, results}},
                         {kInt8, results},
                         {same, bytes, times(-11)},
                         0xF23BACB2});
  add_tiles(kInt16Tiles, {ops::kConv,
                          {{kInt16, data}, filter},
                          {kInt16, results},
                          {same, halves, times(-11), {ops::kWideRounding, {1}}},
                          0x54E3C4C8});
  add_tiles(kRealTiles,
            {ops::kConv, {{kInt8, data}, filter}, {kFloat, results}, {same}, 0xDDE539AC});
  add_tiles(kGeneralTiles, {ops::kMatMul,
                            {{kInt16, {9, 1100}}, {kInt16, {1100, 11}}},
                            {kInt16, {9, 11}},
                            {halves, times(-19)},
                            0x6B46826A});
  return cases;
}

}  // namespace octavo::cuda::self_test
