#include "tests/kernels/cached_attention_cases.h"

#include <algorithm>
#include <cmath>

#include "runtime/ops/cached_attention.h"
#include "tests/kernels/seeded_maker.h"

namespace octavo::testing {
namespace {

class CachedAttentionMaker : SeededMaker {
 public:
  explicit CachedAttentionMaker(uint32_t seed) : SeededMaker(seed) {}

  KernelCase Make() {
    const bool is_long = OneIn(8);
    const int32_t batch = OneIn(4) ? 2 : 1;
    const int32_t key_heads = is_long ? 1 : Between(1, 3);
    const int32_t heads = key_heads * Pick({1, 1, 2, 3, 4, 7});
    const int32_t depth = OneIn(2) ? Between(1, 40) : Pick({16, 32, 48, 64, 80});
    const int32_t context = ops::kKeyTile * (is_long ? Between(32, 70) : Between(1, 6));
    const int32_t rows = OneIn(3) ? 1 : Between(1, is_long ? 4 : 16);
    const int32_t last_start = context - rows;
    position_ = OneIn(3) ? Pick({0, last_start}) : Between(0, last_start);
    has_faults_ = OneIn(5);

    std::vector inputs(ops::kSines + 1, kNoTensor);
    const bool joined = OneIn(2);
    inputs[ops::kNewQueries] = Input({batch, rows, (heads + (joined ? 2 * key_heads : 0)) * depth});
    if (!joined) {
      inputs[ops::kNewKeys] = Input({batch, rows, key_heads * depth});
      inputs[ops::kNewValues] = Input({batch, rows, key_heads * depth});
    }
    inputs[ops::kTokenPositions] = AddInput(graph_, {"positions", DataType::kInt32, {rows}});
    inputs_.push_back(ToBytes(Ints(rows, position_)));
    if (depth > 1 && !OneIn(4)) {
      const int32_t pairs = OneIn(2) ? depth / 2 : Between(1, depth / 2);
      inputs[ops::kCosines] = Input({rows, pairs});
      inputs[ops::kSines] = Input({rows, pairs});
    }
    const Shape keys = {batch, key_heads, context / ops::kKeyTile, depth, ops::kKeyTile};
    const Shape values = {batch, key_heads, context, depth};
    if (OneIn(3)) {
      inputs[ops::kKeyCache] = FloatState(keys, -2, [&](int32_t i) {
        return i / (depth * ops::kKeyTile) * ops::kKeyTile % context + i % ops::kKeyTile;
      });
      inputs[ops::kValueCache] =
          FloatState(values, -2, [&](int32_t i) { return i / depth % context; });
    } else {
      inputs[ops::kKeyCache] = CodeState(keys);
      inputs[ops::kValueCache] = CodeState(values);
      inputs[ops::kCacheScales] =
          FloatState({batch, key_heads, 2, context}, 1.9F, [&](int32_t i) { return i % context; });
    }
    return Finish(Add(ops::kCachedAttention, inputs,
                      {{ops::kHeads, heads},
                       {ops::kScoreScale, Pick({0.125F, 0.125F, 1e-3F, 1e-6F, 0.0F, -0.5F, 30.0F})},
                       {ops::kInterleavedPairs, OneIn(2)}}));
  }

 private:
  TensorId Input(const Shape& shape) {
    const float reach = OneIn(6) ? Pick({0.0F, 1e-33F, 1e-12F, 1e17F}) : 2;
    Floats values = RandomFloats(shape.elements(), random_(), -reach, reach);
    if (has_faults_ && OneIn(2))
      values[random_() % values.size()] = Pick({NAN, -NAN, INFINITY, -INFINITY, 3e38F});
    inputs_.push_back(ToBytes(values));
    return AddInput(graph_, {NewName(), DataType::kFloat32, shape});
  }

  TensorId State(DataType type, const Shape& shape, ConstantData data) {
    return graph_.AddTensor({NewName(), type, shape, {}, TensorKind::kState, std::move(data)});
  }

  // Whatever lies past the text so far is NaN.
  template <typename PositionOf>
  TensorId FloatState(const Shape& shape, float low, const PositionOf& position_of) {
    Floats values = RandomFloats(shape.elements(), random_(), low, 2);
    for (int32_t i = 0; i < std::ssize(values); ++i) {
      if (position_of(i) >= position_) values[i] = NAN;
    }
    return State(DataType::kFloat32, shape, MakeData(values));
  }

  TensorId CodeState(const Shape& shape) {
    std::vector<int8_t> codes(shape.elements(), INT8_MIN);
    if (!OneIn(4)) std::ranges::generate(codes, [&] { return static_cast<int8_t>(random_()); });
    return State(DataType::kInt8, shape, MakeData(codes));
  }

  int32_t position_ = 0;
  bool has_faults_ = false;
};

}  // namespace

KernelCase MakeCachedAttentionCase(uint32_t seed) { return CachedAttentionMaker(seed).Make(); }

}  // namespace octavo::testing
