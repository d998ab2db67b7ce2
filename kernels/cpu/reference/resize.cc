#include "runtime/ops/resize.h"

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

using ops::ResizePosition;

template <typename T>
T Interpolate(ResizePosition y, ResizePosition x, T top_left, T top_right, T bottom_left,
              T bottom_right) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto blend = [](ResizePosition at, float first, float second) {
      const float weight = static_cast<float>(at.weight) / ResizePosition::kOne;
      return first * (1 - weight) + second * weight;
    };
    return blend(y, blend(x, top_left, top_right), blend(x, bottom_left, bottom_right));
  } else {
    const int64_t sum = y.Blend(x.Blend(top_left, top_right), x.Blend(bottom_left, bottom_right));
    return static_cast<T>(RoundingShiftRight(sum, 2 * ResizePosition::kBits));
  }
}

template <typename T>
struct ResizeCall {
  Operand input;
  Operand output;
  Shape from;
  Shape to;
  const int32_t* positions;

  ResizePosition Position(int32_t i) const { return {positions[2 * i], positions[2 * i + 1]}; }

  void Run(const Frame& frame) const {
    const int32_t channels = from[3];
    T* result = frame.Write<T>(output);
    for (int32_t row = 0; row < to[0] * to[1]; ++row) {
      const ResizePosition y = Position(row % to[1]);
      const auto pixel = [&](int32_t at_y, int32_t at_x) {
        return frame.Read<T>(input) + ((row / to[1] * from[1] + at_y) * from[2] + at_x) * channels;
      };
      for (int32_t column = 0; column < to[2]; ++column, result += channels) {
        const ResizePosition x = Position(to[1] + column);
        const T* corners[] = {pixel(y.index, x.index), pixel(y.index, x.next()),
                              pixel(y.next(), x.index), pixel(y.next(), x.next())};
        if (x.weight == 0 && y.weight == 0) {
          std::copy_n(corners[0], channels, result);
          continue;
        }
        for (int32_t i = 0; i < channels; ++i) {
          result[i] = Interpolate(y, x, corners[0][i], corners[1][i], corners[2][i], corners[3][i]);
        }
      }
    }
  }
};

}  // namespace

bool PrepareResize(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const auto bind = [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(ResizeCall<T>{input, node.output(0), input.shape, node.output(0).shape,
                                      node.get(ops::kPositions).data()});
  };
  return Is<DataType::kFloat32>(input.type) ? bind(float{}) : VisitCodeType(input.type, bind);
}

}  // namespace octavo::reference
