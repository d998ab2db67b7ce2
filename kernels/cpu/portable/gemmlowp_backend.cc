#include "kernels/cpu/portable/gemmlowp_backend.h"

// Plain C++ kernels, as this must run on the oldest processors.
#define GEMMLOWP_ALLOW_SLOW_SCALAR_FALLBACK
#include <Eigen/Core>
#include <gemmlowp/public/gemmlowp.h>

#include <algorithm>
#include <tuple>

#include "runtime/ops/weighted_sum.h"

namespace octavo::portable {
namespace {

constexpr int32_t kPixelsAtOnce = 256;

// Copies the windows of some pixels to rows of a matrix.
template <typename T, typename Convert>
void GatherWindows(const ops::Convolution& shape, const T* input, int32_t first, int32_t count,
                   T zero, const Convert& convert, T* to) {
  const auto& [rows, columns] = shape.window;
  for (int32_t pixel = first; pixel < first + count; ++pixel) {
    const int32_t line = pixel / columns.output;
    for (int32_t tap = 0; tap < shape.taps(); ++tap, to += shape.input_channels) {
      const int32_t y = rows.Position(line % rows.output, tap / columns.taps);
      const int32_t x = columns.Position(pixel % columns.output, tap % columns.taps);
      if (rows.Inside(y) && columns.Inside(x)) {
        const T* from = input + ((line / rows.output * rows.input + y) * columns.input + x) *
                                    shape.input_channels;
        std::transform(from, from + shape.input_channels, to, convert);
      } else {
        std::fill_n(to, shape.input_channels, zero);
      }
    }
  }
}

int32_t PixelCount(const ops::Convolution& shape) {
  return shape.batch * shape.window.rows.output * shape.window.columns.output;
}

struct FloatCall {
  Operand input;
  Operand filter;
  Operand bias;
  Operand output;
  ops::Convolution shape;
  ops::RealRange clamp;

  void Run(const Frame& frame) const {
    using Matrix = Eigen::Map<const Eigen::MatrixXf>;
    auto* windows = reinterpret_cast<float*>(frame.scratch);
    const int32_t outputs = shape.output_channels;
    for (int32_t first = 0; first < PixelCount(shape); first += kPixelsAtOnce) {
      const int32_t count = std::min(kPixelsAtOnce, PixelCount(shape) - first);
      GatherWindows(shape, frame.Read<float>(input), first, count, 0.0F, std::identity(), windows);
      Eigen::Map<Eigen::MatrixXf> results(frame.Write<float>(output) + first * outputs, outputs,
                                          count);
      results.noalias() = Matrix(frame.Read<float>(filter), shape.depth(), outputs).transpose() *
                          Matrix(windows, shape.depth(), count);
      if (bias.present())
        results.colwise() += Eigen::Map<const Eigen::VectorXf>(frame.Read<float>(bias), outputs);
      results = results.unaryExpr([&](float value) { return clamp.Apply(value); });
    }
  }
};

// gemmlowp takes uint8, so int8 has its top bit flipped on the way in and out.
struct IntegerCall {
  Operand input;
  Operand output;
  ops::Convolution shape;
  const uint8_t* filter;
  const int32_t* constants;  // The biases, then the fractions, then the shifts.
  uint8_t flip;
  int32_t input_zero_point;
  int32_t filter_zero_point;
  OutputCodes codes;

  void Run(const Frame& frame) const {
    using Column = gemmlowp::VectorMap<const int32_t, gemmlowp::VectorShape::Col>;
    const int32_t outputs = shape.output_channels;
    const auto pipeline = std::make_tuple(
        gemmlowp::OutputStageBiasAddition<Column>{{constants, outputs}},
        gemmlowp::OutputStageScaleInt32ByFixedPointAndExponentPC<gemmlowp::VectorShape::Col>{
            {constants + outputs, outputs},
            {constants + 2 * outputs, outputs},
            codes.zero_point + flip},
        gemmlowp::OutputStageClamp{codes.range.min + flip, codes.range.max + flip},
        gemmlowp::OutputStageSaturatingCastToUint8());
    const auto toggle = [&](uint8_t code) { return static_cast<uint8_t>(code ^ flip); };
    auto* windows = reinterpret_cast<uint8_t*>(frame.scratch);
    gemmlowp::GemmContext context;
    for (int32_t first = 0; first < PixelCount(shape); first += kPixelsAtOnce) {
      const int32_t count = std::min(kPixelsAtOnce, PixelCount(shape) - first);
      GatherWindows(shape, frame.Read<uint8_t>(input), first, count,
                    static_cast<uint8_t>(input_zero_point + flip), toggle, windows);
      uint8_t* results = frame.Write<uint8_t>(output) + first * outputs;
      gemmlowp::MatrixMap<uint8_t, gemmlowp::MapOrder::ColMajor> result(results, outputs, count);
      gemmlowp::GemmWithOutputPipeline<uint8_t, uint8_t, gemmlowp::DefaultL8R8BitDepthParams>(
          &context,
          gemmlowp::MatrixMap<const uint8_t, gemmlowp::MapOrder::RowMajor>(filter, outputs,
                                                                           shape.depth()),
          gemmlowp::MatrixMap<const uint8_t, gemmlowp::MapOrder::ColMajor>(windows, shape.depth(),
                                                                           count),
          &result, -(filter_zero_point + flip), -(input_zero_point + flip), pipeline);
      std::transform(results, results + count * outputs, results, toggle);
    }
  }
};

bool PrepareInteger(PrepareContext& context, const ops::Convolution& shape) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(ops::kBias);
  const auto zeros = filter.quantization.zero_points;
  if (!filter.is_constant() || (bias.present() && !bias.is_constant()) ||
      node.output(0).type != input.type ||
      std::ranges::count(zeros, zeros[0]) != std::ssize(zeros)) {
    return false;
  }
  const int32_t outputs = shape.output_channels;
  const uint8_t flip = input.type == DataType::kInt8 ? 128 : 0;
  const ops::Multipliers multipliers(node);
  const auto start = [&](int32_t c) { return bias.present() ? bias.values<int32_t>()[c] : 0; };
  for (int32_t c = 0; c < outputs; ++c) {
    // The library wraps around where the reference saturates.
    const int64_t reach = std::abs(int64_t{start(c)}) + int64_t{2} * 255 * 255 * shape.depth();
    if (reach > (INT32_MAX - 512) >> std::max(multipliers[c].shift, 0)) return false;
  }
  static constexpr char kKind = 0;
  const PackKey weights{&kKind, 0};
  const PackKey channels{&kKind, 1};
  if (!context.CanPack(weights)) return false;
  const auto* flipped = context.Pack<uint8_t>(weights, filter.elements(), [&](uint8_t* to) {
    std::transform(filter.values<uint8_t>(), filter.values<uint8_t>() + filter.elements(), to,
                   [&](uint8_t code) { return code ^ flip; });
  });
  if (!context.CanPack(channels)) return false;
  const auto* constants = context.Pack<int32_t>(channels, uint64_t{3} * outputs, [&](int32_t* to) {
    for (int32_t c = 0; c < outputs; ++c) {
      to[c] = start(c);
      to[outputs + c] = multipliers[c].fraction;
      to[2 * outputs + c] = multipliers[c].shift;
    }
  });
  context.MarkPacked(ops::kFilter);
  return context.Bind(IntegerCall{input, node.output(0), shape, flipped, constants, flip,
                                  input.zero_point(), zeros[0], ops::ReadOutputCodes(node)});
}

bool PrepareWeightedSum(PrepareContext& context) {
  const NodeView& node = context.node();
  const ops::Convolution shape = ops::ReadConvolution(node);
  const DataType type = node.input(0).type;
  if (&node.op() == &ops::kDepthwiseConv || shape.groups != 1 ||
      node.input(ops::kFilter).type != type || type == DataType::kInt16 || node.get(kStrict) ||
      node.input(0).quantization.per_row())
    return false;
  context.RequestScratch(uint64_t{1} * std::min(kPixelsAtOnce, PixelCount(shape)) * shape.depth() *
                         (ElementBits(type) / 8));
  if (type != DataType::kFloat32) return PrepareInteger(context, shape);
  return context.Bind(FloatCall{node.input(0), node.input(ops::kFilter), node.input(ops::kBias),
                                node.output(0), shape, ops::ReadClamp(node)});
}

constexpr Kernel kKernels[] = {{&ops::kWeightedSumFamily, PrepareWeightedSum}};

}  // namespace

constexpr Backend kGemmlowp{"gemmlowp", kKernels};

}  // namespace octavo::portable
