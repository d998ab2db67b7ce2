// Pools. A maximum or a mean over a box is that over each of its axes in turn.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

Window ReadWindow(NodeReader& node, TensorId input) {
  if (!node.Has("kernel_shape")) throw Error("attribute 'kernel_shape' is missing");
  Window window(node,
                Spatial("kernel_shape", node.IntList("kernel_shape"), SpatialAxes(node, input), 1));
  window.ResolveSame(node.dims(input));
  return window;
}

// With "ceil_mode" a last window may hang over the end, as long as it starts before the padding.
Window WithOverhang(NodeReader& node, Window window, const Dims& input) {
  if (node.Int("ceil_mode", 0) == 0 || window.same()) return window;
  for (size_t axis = 0; axis < window.slides.size(); ++axis) {
    Slide& slide = window.slides[axis];
    const Dim start = input[2 + axis] + slide.before;
    const Dim slack = start + slide.after - slide.span();
    const Dim last = CeilDivide(Max(slack, 0), slide.stride) * slide.stride;
    slide.after = slide.after + Less(last, start) * (last - slack);
  }
  return window;
}

TensorId CombineTaps(NodeReader& node, const Operator& op, const std::vector<TensorId>& taps) {
  Value result(node, taps[0]);
  for (size_t i = 1; i < taps.size(); ++i) result = result.Apply(op, taps[i]);
  return result;
}

// The least value of the tensor's type. Pools take only floats and codes, which saturate.
TensorId Lowest(NodeReader& node, TensorId like) { return node.Scalar(like, -INFINITY); }

// A window, and the part of its padding that counts as zeros. The rest does not count.
struct Pooling {
  explicit Pooling(const Window& own) : window(own), zeros(own.slides.size()) {}
  Pooling(Window own, Window counted) : window(std::move(own)), zeros(std::move(counted)) {}

  // The window along an axis that has been given its zeros.
  Slide Rest(size_t axis) const {
    Slide slide = window.slides[axis];
    slide.before = slide.before - zeros.slides[axis].before;
    slide.after = slide.after - zeros.slides[axis].after;
    return slide;
  }

  Window window;
  Window zeros;
};

// Our pools have no dilation.
TensorId PoolByTaps(NodeReader& node, const Operator& op, TensorId x, const Pooling& pooling) {
  for (int axis = 2; axis < node.rank(x); ++axis) {
    const Slide& slide = pooling.window.slides[axis - 2];
    if (&op == &ops::kMaxPool) {
      x = CombineTaps(node, ops::kMaximum, Taps(node, x, axis, slide, Lowest(node, x)));
      continue;
    }
    const Slide& zeros = pooling.zeros.slides[axis - 2];
    const TensorId ones =
        node.BroadcastTo(node.Scalar(x, 1), {zeros.before + node.dims(x)[axis] + zeros.after});
    const Value counts(node,
                       CombineTaps(node, ops::kAdd, Taps(node, ones, 0, pooling.Rest(axis - 2))));
    const Value sums(node, CombineTaps(node, ops::kAdd, Taps(node, x, axis, slide)));
    x = sums / counts.Along(axis, node.rank(x));
  }
  return x;
}

// Slides the window's axes `rows` and `columns` over an image. -1 stands for an axis left as it is.
TensorId PoolImage(NodeReader& node, const Operator& op, TensorId image, const Pooling& pooling,
                   int rows, int columns) {
  Window plane(2);
  Dims amounts(8);
  for (int i = 0; i < 2; ++i) {
    const int axis = i == 0 ? rows : columns;
    if (axis < 0) continue;
    plane.slides[i] = pooling.Rest(axis);
    amounts[2 + 2 * i] = pooling.zeros.slides[axis].before;
    amounts[3 + 2 * i] = pooling.zeros.slides[axis].after;
  }
  if (amounts != Dims(8)) image = node.Add(ops::kPad, {image}, {{ops::kAmounts, amounts}});
  Attributes attributes = plane.PlaneAttributes();
  attributes.Set(ops::kWindowSize, plane.PlaneTaps());
  return node.Add(op, {image}, attributes);
}

TensorId Pool(NodeReader& node, const Operator& op, TensorId input, const Pooling& pooling) {
  const auto is_dilated = [](const Slide& slide) { return slide.dilation > 1; };
  if (std::ranges::any_of(pooling.window.slides, is_dilated))
    return PoolByTaps(node, op, input, pooling);
  const int rank = node.rank(input);
  if (rank < 5)
    return node.FromImage(PoolImage(node, op, node.ToImage(input), pooling, rank - 4, rank - 3),
                          rank);
  const TensorId volume = node.ChannelsLast(input);
  const Dims from = node.dims(volume);
  TensorId x = node.Reshape(volume, {from[0] * from[1], from[2], from[3], from[4]});
  x = PoolImage(node, op, x, pooling, 1, 2);
  const Dims to = node.dims(x);
  x = PoolImage(node, op, node.Reshape(x, {from[0], from[1], to[1] * to[2], to[3]}), pooling, 0,
                -1);
  return node.ChannelsFirst(node.Reshape(x, {from[0], node.dims(x)[1], to[1], to[2], to[3]}));
}

// Where in the flattened input each maximum first occurs.
TensorId FindMaxima(NodeReader& node, TensorId input, const Window& window) {
  const Dims shape = node.dims(input);
  Value values(node, input);
  Value places = FlatPositions(node, shape);
  for (int axis = shape.rank(); axis-- > 2;) {
    const Slide& slide = window.slides[axis - 2];
    const std::vector<TensorId> taps = Taps(node, values, axis, slide, Lowest(node, values));
    std::vector<TensorId> candidates = Taps(node, places, axis, slide, places.Like(INT32_MAX));
    values = values.Like(CombineTaps(node, ops::kMaximum, taps));
    for (size_t i = 0; i < taps.size(); ++i)
      candidates[i] =
          places.Like(candidates[i]).Where(values.Compare(ops::kLessEqual, taps[i]), INT32_MAX);
    places = places.Like(CombineTaps(node, ops::kMinimum, candidates));
  }
  if (node.Int("storage_order", 0) != 0) {  // It counts with the spatial axes in reverse.
    Dims reversed = shape;
    Ints order = AxesBetween(0, shape.rank());
    std::reverse(reversed.begin() + 2, reversed.end());
    std::reverse(order.begin() + 2, order.end());
    const Value table = FlatPositions(node, reversed).Transpose(order).Along(0, 1);
    places = table.Apply(ops::kGather, places.AtMost(shape.elements() - 1));
  }
  return places.Cast(DataType::kInt64);
}

void TranslateMaxPool(NodeReader& node) {
  node.Ignore("storage_order");  // Unless there are indices.
  TensorId input = node.Input(0);
  // Any scale gives the same maximum.
  const bool plain = IsCodeType(node.type(input)) && node.graph()[input].quantization.empty();
  if (plain) input = node.Rescaled(input, {{1}, {0}});
  const Window window = WithOverhang(node, ReadWindow(node, input), node.dims(input));
  if (node.HasOutput(1)) node.SetOutput(FindMaxima(node, node.Dequantized(input), window), 1);
  const TensorId result = Pool(node, ops::kMaxPool, input, Pooling(window));
  node.SetOutput(plain ? node.Rescaled(result, {}) : result);
}

void TranslateMaxUnpool(NodeReader& node) {
  const Value x(node, node.Input(0));
  const Window window = ReadWindow(node, x);
  Dims shape = x.dims();
  for (int axis = 2; axis < shape.rank(); ++axis) {
    const Slide& slide = window.slides[axis - 2];
    shape[axis] = (shape[axis] - 1) * slide.stride + slide.span() - slide.before - slide.after;
  }
  // ONNX's reference and ONNX Runtime disagree on which shape the indices would then address.
  if (const Dims stated = node.DimsOrInput("output_shape", 2);
      !stated.empty() && stated.values() != shape.values()) {
    throw Error("an output shape other than {} is not supported",
                ToString(shape, node.graph().axes));
  }
  const TensorId zeros = node.BroadcastTo(x.Like(0), {shape.elements()});
  const Value indices = x.Like(node.Input(1)).Along(0, 1);
  node.SetOutput(
      node.Reshape(node.Add(ops::kScatterElements, {zeros, indices, x.Along(0, 1)}), shape));
}

// (sum of |x|^p)^(1 / p), given a function that sums.
void TranslateNorm(NodeReader& node, const std::function<TensorId(TensorId)>& sum) {
  const int32_t p = node.Int("p", 2);
  if (p < 1) throw Error("p {} is not supported", p);
  const Value x(node, node.Input(0));
  if (p == 2) return node.SetOutput(x.Like(sum(x.Apply(ops::kSquare))).Apply(ops::kSqrt));
  node.SetOutput(x.Like(sum(x.Apply(ops::kAbs).Apply(ops::kPow, p))).Apply(ops::kPow, 1.0 / p));
}

void TranslateLpPool(NodeReader& node) {
  TranslateNorm(node, [&](TensorId x) -> TensorId {
    const Window window = WithOverhang(node, ReadWindow(node, x), node.dims(x));
    double count = 1;
    for (const Slide& slide : window.slides) count *= slide.taps;
    return Value(node, Pool(node, ops::kAveragePool, x, {window, window})) * count;
  });
}

void TranslateGlobalLpPool(NodeReader& node) {
  TranslateNorm(node, [&](TensorId x) { return GlobalPool(node, ops::kSum, x); });
}

// Local response normalization, whose window slides along the channels.
void TranslateLrn(NodeReader& node) {
  const Value x(node, node.Input(0));
  const int32_t size = node.Int("size");
  if (size < 1) throw Error("its size is {}", size);
  const int channels = ResolveAxis(1, node.rank(x));
  const int32_t others = x.dims()[channels].fixed() - 1;
  const int32_t before = std::min((size - 1) / 2, others);
  const int32_t after = std::min(size / 2, others);
  const Slide slide{.taps = before + 1 + after, .before = before, .after = after};
  const Value sums =
      x.Like(CombineTaps(node, ops::kAdd, Taps(node, x.Apply(ops::kSquare), channels, slide)));
  const Value base = sums * (double{node.Real("alpha", 1e-4F)} / size) + node.Real("bias", 1);
  node.SetOutput(x * base.Apply(ops::kPow, -node.Real("beta", 0.75F)));
}

}  // namespace

TensorId AveragePool(NodeReader& node, TensorId input) {
  const Window stated = ReadWindow(node, input);
  const Window window = WithOverhang(node, stated, node.dims(input));
  return Pool(node, ops::kAveragePool, input,
              node.Int("count_include_pad", 0) != 0 ? Pooling(window, stated) : Pooling(window));
}

TensorId GlobalPool(NodeReader& node, const Operator& op, TensorId input) {
  return Reduce(node, op, input, AxesBetween(2, node.rank(input)));
}

Translators PoolTranslators() {
  return {
      {"AveragePool", [](NodeReader& node) { node.SetOutput(AveragePool(node, node.Input(0))); }},
      {"GlobalAveragePool",
       [](NodeReader& node) { node.SetOutput(GlobalPool(node, ops::kMean, node.Input(0))); }},
      {"GlobalLpPool", TranslateGlobalLpPool},
      {"GlobalMaxPool",
       [](NodeReader& node) { node.SetOutput(GlobalPool(node, ops::kReduceMax, node.Input(0))); }},
      {"LpPool", TranslateLpPool},
      {"LRN", TranslateLrn},
      {"MaxPool", TranslateMaxPool, kTakesCodes},
      {"MaxUnpool", TranslateMaxUnpool},
  };
}

}  // namespace octavo::onnx
