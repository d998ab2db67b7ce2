#include "graph/edit/builder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/compile/runner.h"
#include "graph/edit/input_shapes.h"
#include "graph/edit/symbols.h"
#include "graph/ir/check.h"
#include "graph/ir/open_shapes.h"
#include "graph/lowering/lower.h"
#include "runtime/ops/all.h"
#include "runtime/ops/broadcast.h"
#include "support/error.h"

namespace octavo {
namespace {

bool IsWorthFolding(const Graph& graph, const Node& node) {
  if (node.op == &ops::kDequantize || node.op == &ops::kFakeQuant || node.attributes.is_open())
    return false;
  int64_t growth = 0;
  std::set<ConstantData> read;
  for (const TensorId id : node.inputs) {
    if (id == kNoTensor) continue;
    if (!graph[id].is_constant()) return false;
    if (read.insert(graph[id].data).second) growth -= ByteSize(graph[id].type, graph[id].shape);
  }
  for (const TensorId id : node.outputs) growth += ByteSize(graph[id].type, graph[id].shape);
  constexpr int64_t kLargestGrowth = 4 << 20;
  // Converting should be quick even where running is not.
  constexpr int64_t kMaxSteps = 1 << 26;
  const GraphNode view(graph, node);
  const Family& family = *node.op->family;
  int64_t steps = Macs(view);
  if (&family == &ops::kPoolFamily || &family == &ops::kDetectionFamily) {
    steps = int64_t{view.input(0).elements()} * view.output(0).elements();
  }
  return growth <= kLargestGrowth && steps <= kMaxSteps;
}

template <typename T>
T OnlyValue(const std::vector<T>& values, const char* role) {
  if (values.size() != 1) throw Error("its {} has {} values, expected 1", role, values.size());
  return values[0];
}

}  // namespace

TensorId AppendWithNewOutput(Builder& builder, Node node) {
  const TensorId output = node.outputs[0] = builder.TemporaryLike(node.outputs[0]);
  builder.Append(std::move(node));
  return output;
}

std::vector<ConstantData> EvaluateNode(const Graph& graph, const Node& node) {
  Runner runner(Compile(IsolateNode(graph, node)), RunOptions{.backend = "reference"});
  runner.Invoke();
  std::vector<ConstantData> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) results.push_back(MakeData(runner.output(i)));
  return results;
}

bool FoldNode(Graph& graph, const Node& node) {
  if (!IsWorthFolding(graph, node)) return false;
  std::vector<ConstantData> results = {graph[node.inputs[0]].data};
  if (node.op != &ops::kReshape) {
    results = EvaluateNode(graph, node);
  } else if (graph[node.inputs[0]].type != graph[node.outputs[0]].type) {
    return false;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    graph[node.outputs[i]].kind = TensorKind::kConstant;
    graph[node.outputs[i]].data = results[i];
  }
  return true;
}

void Builder::Append(Node node) {
  Rebatch(graph_, node);
  InferShapes(graph_, node);
  Lower(graph_, node);
  if (FoldNode(graph_, node)) return;
  if (const std::optional<Symbols> symbols = FoldSymbols(graph_, node)) {
    const TensorId output = node.outputs[0];
    if (symbols->denominator == 1) {
      Extents(type(output), shape(output), symbols->numerators, output);
      return;
    }
    graph_.symbols[output] = *symbols;
  }
  graph_.nodes.push_back(std::move(node));
}

Shape Builder::shape(TensorId id) const {
  const Tensor& tensor = graph_[id];
  if (!tensor.is_open()) return tensor.shape;
  throw Error(ErrorKind::kOpenShape, "it needs a fixed shape, and '{}' has {}", tensor.name,
              ToString(tensor.open_shape, graph_.axes));
}

TensorId Builder::Add(const Operator& op, std::vector<TensorId> inputs, Attributes attributes,
                      TensorId into) {
  if (inputs.empty() || inputs[0] == kNoTensor) throw Error("input 0 is missing");
  if (into == kNoTensor) into = TemporaryLike(inputs[0]);
  Append({graph_[into].name, &op, std::move(inputs), {into}, std::move(attributes)});
  return into;
}

TensorId Builder::Temporary(DataType type, Quantization quantization) {
  return graph_.AddTensor({.name = fmt::format("{}/{}", prefix_, made_++),
                           .type = type,
                           .quantization = std::move(quantization)});
}

TensorId Builder::Constant(DataType type, const Shape& shape, ConstantData data, TensorId into) {
  if (into == kNoTensor) into = Temporary(type);
  Tensor& tensor = graph_[into];
  tensor.type = type;
  tensor.SetDims(shape);
  tensor.kind = TensorKind::kConstant;
  tensor.data = std::move(data);
  return into;
}

TensorId Builder::ConstantLike(TensorId like, const Shape& shape, const std::vector<double>& values,
                               TensorId into) {
  if (into == kNoTensor) into = TemporaryLike(like);
  const TensorView view = graph_.View(like);
  ThrowIfFailed(ops::CheckComputable(view.name, view));
  const ConstantData data = VisitType(view.type, [&]<typename T>(T) {
    std::vector<T> stored;
    for (const double value : values) {
      if constexpr (std::is_integral_v<T>) {
        constexpr double kLimit = 0x1p62;
        stored.push_back(static_cast<T>(
            view.is_quantized()
                ? QuantizeValue(static_cast<float>(value), view.quantization.scale(),
                                {view.zero_point(), RangeOf(view.type)})
                : static_cast<int64_t>(value > -kLimit ? std::min(value, kLimit) : -kLimit)));
      } else {
        stored.push_back(static_cast<T>(value));
      }
    }
    return MakeData(stored);
  });
  return Constant(view.type, shape, data, into);
}

std::vector<double> Builder::Numbers(TensorId id, const char* role) const {
  const Tensor& tensor = graph_[id];
  if (tensor.shape.elements() == 0) return {};
  if (graph_.symbols.contains(id))
    throw Error(ErrorKind::kOpenShape, "its {} '{}' follows an open axis", role, tensor.name);
  if (!tensor.is_constant()) {
    throw Error("its {} '{}' is computed at run time, but must be a constant", role, tensor.name);
  }
  WithContext("tensor '" + tensor.name + "'", [&] {
    ThrowIfFailed(CheckTensor(graph_.View(id)));
    ThrowIfFailed(ops::CheckComputable(role, graph_.View(id)));
  });
  return VisitType(tensor.type, [&]<typename T>(T) {
    return std::vector<double>(tensor.values<T>().begin(), tensor.values<T>().end());
  });
}

Ints Builder::Integers(TensorId id, const char* role) const {
  Ints values;
  for (const double value : Numbers(id, role)) {
    ThrowIfFailed(ops::CheckIndices(role, graph_.View(id)));
    values.push_back(static_cast<int32_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX)));
  }
  return values;
}

double Builder::Number(TensorId id, const char* role) const {
  return OnlyValue(Numbers(id, role), role);
}

int32_t Builder::Integer(TensorId id, const char* role) const {
  return OnlyValue(Integers(id, role), role);
}

Dims Builder::Values(TensorId id, const char* role) const {
  const auto found = graph_.symbols.find(id);
  if (found == graph_.symbols.end() || found->second.denominator != 1) return Integers(id, role);
  Dims values = found->second.numerators;
  for (Dim& value : values) value = value.is_open() ? value : value.fixed();
  return values;
}

TensorId Builder::Extents(DataType type, const Shape& shape, const Dims& values, TensorId into) {
  if (into == kNoTensor) into = Temporary(type);
  std::vector<double> numbers;
  for (const Dim& value : values) numbers.push_back(static_cast<double>(value.value()));
  if (!values.is_open()) return ConstantLike(into, shape, numbers, into);
  Add(ops::kExtents, {ConstantLike(into, shape, std::vector<double>(values.size()))},
      {{ops::kValues, values}}, into);
  graph_.symbols[into] = {values};
  return into;
}

TensorId Builder::Require(TensorId input, const Dim& holds) {
  if (!holds.is_open() && holds != 0) return input;
  const std::optional<Symbols> symbols = SymbolsOf(graph_, input);
  if (symbols) throw Error(ErrorKind::kOpenShape, "a shape depends on a branch");
  return Add(ops::kRequire, {input}, {{ops::kHolds, Dims{holds}}});
}

TensorId Builder::Trim(TensorId input, int axis, TensorId count) {
  if (!counts_.contains(count)) {
    if (graph_.axes.size() == kMaxOpenAxes)
      throw Error("it has more than {} open axes", kMaxOpenAxes);
    graph_.axes.push_back(
        {fmt::format("count_{}", graph_.axes.size()), AxisKind::kCount, INT32_MAX});
    counts_[count] = Dim::Axis(static_cast<int>(graph_.axes.size() - 1), graph_.axes.back());
  }
  return Add(ops::kTrim, {input, count}, {{ops::kAxis, axis}, {ops::kCount, Dims{counts_[count]}}});
}

TensorId Builder::Range(TensorId start, TensorId limit, TensorId step, TensorId into) {
  if (!graph_.symbols.contains(start) && !graph_.symbols.contains(limit)) {
    const std::vector<double> values = Sequence(start, limit, step);
    return ConstantLike(into == kNoTensor ? start : into, {static_cast<int32_t>(values.size())},
                        values, into);
  }
  Dims ends;
  for (const TensorId id : {start, limit, step}) {
    const std::optional<Symbols> symbols = SymbolsOf(graph_, id);
    if (!symbols || symbols->numerators.size() != 1 || symbols->denominator != 1)
      throw Error(ErrorKind::kOpenShape, "an open range needs whole numbers");
    ends.push_back(symbols->numerators[0]);
  }
  const int32_t sign = ends[2].fixed() < 0 ? -1 : 1;
  const Dim count = CeilDivide((ends[1] - ends[0]) * sign, ends[2] * sign);
  return Add(ops::kArange, {start, step}, {{ops::kCount, Dims{count}}}, into);
}

std::vector<double> Builder::Sequence(TensorId start, TensorId limit, TensorId step) const {
  const double first = Number(start, "start");
  const double stride = Number(step, "step");
  double count = (Number(limit, "limit") - first) / stride;
  count = std::ceil(type(step) == DataType::kFloat32 ? static_cast<float>(count) : count);
  constexpr double kLimit = 1 << 24;
  if (!(count <= kLimit))
    throw Error("a range of {} values exceeds the limit of {}", count, kLimit);
  std::vector<double> values;
  for (int i = 0; i < count; ++i) values.push_back(first + i * stride);
  return values;
}

TensorId Builder::Cast(TensorId input, DataType to) {
  if (type(input) == to) return input;
  if (is_empty(input)) return Constant(to, shape(input), MakeData(Bytes()));
  return Add(ops::kCast, {input}, {}, Temporary(to));
}

TensorId Builder::Compare(const Operator& op, TensorId left, TensorId right) {
  return Add(op, {left, right}, {}, Temporary(DataType::kBool));
}

TensorId Builder::Select(TensorId condition, TensorId yes, TensorId no) {
  return Add(ops::kSelect, {condition, yes, no}, {}, TemporaryLike(yes));
}

TensorId Builder::Reshape(TensorId input, const Dims& shape, TensorId into) {
  const Shape present = ToShape(shape.values());
  if (into == kNoTensor && shape == dims(input) && graph_[input].kind != TensorKind::kState) {
    return input;
  }
  if (is_empty(input)) return ConstantLike(input, present, {}, into);
  return Add(ops::kReshape, {input}, {{ops::kShape, shape}}, into);
}

TensorId Builder::Transpose(TensorId input, const Ints& permutation, TensorId into) {
  return Add(ops::kTranspose, {input}, {{ops::kPermutation, permutation}}, into);
}

TensorId Builder::Slice(TensorId input, const Dims& ranges, TensorId into) {
  Dims result = dims(input);
  for (int axis = 0; axis < result.rank() && ranges.rank() == 3 * result.rank(); ++axis) {
    const Dim* range = &ranges[3 * axis];
    if (range[2] == 0) continue;
    result[axis] = result[axis].is_open() || range[0].is_open() || range[1].is_open()
                       ? SliceCount(result[axis], range[0], range[1], range[2].fixed())
                       : ops::SliceAxis(result[axis].fixed(), range[0].fixed(), range[1].fixed(),
                                        range[2].fixed())
                             .count;
  }
  if (result.elements() == 0) return ConstantLike(input, Shape(result.values()), {}, into);
  return Add(ops::kSlice, {input}, {{ops::kRanges, ranges}}, into);
}

TensorId Builder::Slice(TensorId input, int axis, const Dim& begin, const Dim& end, TensorId into) {
  return Slice(input, RangesAlong(rank(input), axis, begin, end), into);
}

TensorId Builder::Concat(std::vector<TensorId> inputs, int axis, TensorId into) {
  if (inputs.empty() || std::ranges::count(inputs, kNoTensor) > 0)
    throw Error("an input is missing");
  const TensorId first = inputs[0];
  std::erase_if(inputs, [&](TensorId id) { return is_empty(id); });
  if (inputs.size() <= 1) return Copy(inputs.empty() ? first : inputs[0], into);
  axis = ResolveAxis(axis, rank(inputs[0]));
  return Add(ops::kConcat, std::move(inputs), {{ops::kAxis, axis}}, into);
}

TensorId Builder::BroadcastTo(TensorId input, const Dims& shape, TensorId into) {
  const Shape present = ToShape(shape.values());
  Shape unused;
  ThrowIfFailed(ops::BroadcastShapes(graph_[input].shape, present, unused));
  if (std::ranges::count(shape, Dim(0)) > 0) return ConstantLike(input, present, {}, into);
  const Dims result = Broadcast(dims(input), shape);
  Dims padded = dims(input);
  while (padded.rank() < result.rank()) padded = WithAxis(padded, 0);
  if (padded == result) return Reshape(input, result, into);
  Dims repeats;
  Dim holds = 1;  // That no open axis of the input has to be repeated.
  for (int axis = 0; axis < result.rank(); ++axis) {
    repeats.push_back(padded[axis] == 1 ? result[axis] : 1);
    if (padded[axis] != 1) holds = Min(holds, Equal(padded[axis], result[axis]));
  }
  return Add(ops::kTile, {Require(Reshape(input, padded), holds)}, {{ops::kRepeats, repeats}},
             into);
}

void Builder::Assign(TensorId state, TensorId value) {
  Append({graph_[state].name + "/assign", &ops::kAssign, {state, value}, {}});
}

TensorId Builder::SpaceToDepth(TensorId input, int32_t block, TensorId into) {
  ThrowIfFailed(ops::CheckRank("input", graph_.View(input), 4));
  if (block < 1) throw Error("the block size is {}", block);
  const Dims image = dims(input);
  const Dim height = FloorDivide(image[1], block);
  const Dim width = FloorDivide(image[2], block);
  const TensorId split = Reshape(input, {image[0], height, block, width, block, image[3]});
  return Reshape(Transpose(split, {0, 1, 3, 2, 4, 5}), {image[0], height, width, -1}, into);
}

TensorId Builder::DepthToSpace(TensorId input, int32_t block, TensorId into) {
  ThrowIfFailed(ops::CheckRank("input", graph_.View(input), 4));
  const Dims image = dims(input);
  const TensorId split = Reshape(input, {image[0], image[1], image[2], block, block, -1});
  return Reshape(Transpose(split, {0, 1, 3, 2, 4, 5}),
                 {image[0], image[1] * block, image[2] * block, -1}, into);
}

TensorId Builder::Dequantized(TensorId input) {
  if (graph_[input].quantization.empty()) return input;
  return Add(ops::kDequantize, {input}, {}, Temporary(DataType::kFloat32));
}

Shape ToShape(const Ints& extents) {
  if (extents.size() <= kMaxRank) return Shape(extents);
  throw Error("rank {} exceeds the limit of {}", extents.size(), kMaxRank);
}

bool HasNegativeExtent(const Shape& shape) {
  return std::ranges::any_of(shape, [](int32_t extent) { return extent < 0; });
}

int ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw Error("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints ResolveAxes(Ints axes, int rank) {
  for (int32_t& axis : axes) axis = ResolveAxis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Ints AxesBetween(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Ints MovingAxis(int rank, int from, int to) {
  Ints permutation = AxesBetween(0, rank);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return permutation;
}

Ints InversePermutation(std::span<const int32_t> permutation) {
  Ints inverse(permutation.size());
  for (int32_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Dims WithAxis(Dims shape, int axis, const Dim& extent) {
  shape.insert(shape.begin() + ResolveAxis(axis, shape.rank() + 1), extent);
  return shape;
}

Dims WithoutAxis(Dims shape, int axis) {
  shape.erase(shape.begin() + ResolveAxis(axis, shape.rank()));
  return shape;
}

Dims WholeRanges(int rank) {
  Dims ranges;
  for (int axis = 0; axis < rank; ++axis) ranges.insert(ranges.end(), {0, INT32_MAX, 1});
  return ranges;
}

Dims RangesAlong(int rank, int axis, const Dim& begin, const Dim& end, const Dim& step) {
  Dims ranges = WholeRanges(rank);
  std::ranges::copy(Dims{begin, end, step}, ranges.begin() + 3 * ResolveAxis(axis, rank));
  return ranges;
}

int SameAxis(const Dims& from, const Dims& to, int axis) {
  for (int own = 0; own < from.rank(); ++own) {
    if (from[own] == to[axis] && from.elements(0, own) == to.elements(0, axis)) return own;
  }
  return -1;
}

}  // namespace octavo
