#include "graph/edit/builder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/compile/runner.h"
#include "graph/edit/input_shapes.h"
#include "graph/ir/check.h"
#include "graph/lowering/lower.h"
#include "runtime/ops/all.h"
#include "runtime/ops/broadcast.h"
#include "support/error.h"

namespace octavo {
namespace {

bool IsWorthFolding(const Graph& graph, const Node& node) {
  if (node.op == &ops::kDequantize || node.op == &ops::kFakeQuant) return false;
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
  int64_t steps = family.macs != nullptr ? family.macs(view) : 0;
  if (&family == &ops::kPoolFamily || &family == &ops::kDetectionFamily) {
    steps = int64_t{view.input(0).elements()} * view.output(0).elements();
  }
  return growth <= kLargestGrowth && steps <= kMaxSteps;
}

}  // namespace

bool FoldNode(Graph& graph, const Node& node) {
  if (!IsWorthFolding(graph, node)) return false;
  std::vector<ConstantData> results = {graph[node.inputs[0]].data};
  if (node.op != &ops::kReshape) {
    Runner runner(Compile(IsolateNode(graph, node)), RunOptions{.backend = "reference"});
    runner.Invoke();
    results.clear();
    for (size_t i = 0; i < node.outputs.size(); ++i) results.push_back(MakeData(runner.output(i)));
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
  if (!FoldNode(graph_, node)) graph_.nodes.push_back(std::move(node));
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
  tensor.shape = shape;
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

std::vector<double> Builder::Sequence(TensorId start, TensorId limit, TensorId step) const {
  const auto scalar = [&](TensorId id, const char* role) {
    const std::vector<double> values = Numbers(id, role);
    if (values.size() != 1) throw Error("its {} has {} values, expected 1", role, values.size());
    return values[0];
  };
  const double first = scalar(start, "start");
  const double stride = scalar(step, "step");
  double count = (scalar(limit, "limit") - first) / stride;
  count = std::ceil(type(step) == DataType::kFloat32 ? static_cast<float>(count) : count);
  constexpr double kLimit = 1 << 24;
  if (!(count <= kLimit))
    throw Error("a range of {} values exceeds the limit of {}", count, kLimit);
  std::vector<double> values;
  for (int i = 0; i < count; ++i) values.push_back(first + i * stride);
  return values;
}

TensorId Builder::Reshape(TensorId input, const Shape& shape, TensorId into) {
  if (into == kNoTensor && shape == this->shape(input) &&
      graph_[input].kind != TensorKind::kState) {
    return input;
  }
  if (this->shape(input).elements() == 0) return ConstantLike(input, shape, {}, into);
  return Add(ops::kReshape, {input}, {{ops::kShape, ToInts(shape)}}, into);
}

TensorId Builder::Transpose(TensorId input, const Ints& permutation, TensorId into) {
  return Add(ops::kTranspose, {input}, {{ops::kPermutation, permutation}}, into);
}

TensorId Builder::Slice(TensorId input, const Ints& ranges, TensorId into) {
  Shape result = shape(input);
  for (int axis = 0; axis < result.rank() && std::ssize(ranges) == 3 * result.rank(); ++axis) {
    const int32_t* range = &ranges[3 * axis];
    if (range[2] != 0)
      result[axis] = ops::SliceAxis(result[axis], range[0], range[1], range[2]).count;
  }
  if (result.elements() == 0) return ConstantLike(input, result, {}, into);
  return Add(ops::kSlice, {input}, {{ops::kRanges, ranges}}, into);
}

TensorId Builder::Slice(TensorId input, int axis, int32_t begin, int32_t end, TensorId into) {
  Ints ranges = WholeRanges(rank(input));
  axis = ResolveAxis(axis, rank(input));
  ranges[3 * axis] = begin;
  ranges[3 * axis + 1] = end;
  return Slice(input, ranges, into);
}

TensorId Builder::Concat(std::vector<TensorId> inputs, int axis, TensorId into) {
  if (inputs.empty() || std::ranges::count(inputs, kNoTensor) > 0)
    throw Error("an input is missing");
  const TensorId first = inputs[0];
  std::erase_if(inputs, [&](TensorId id) { return shape(id).elements() == 0; });
  if (inputs.size() <= 1) return Copy(inputs.empty() ? first : inputs[0], into);
  axis = ResolveAxis(axis, rank(inputs[0]));
  return Add(ops::kConcat, std::move(inputs), {{ops::kAxis, axis}}, into);
}

TensorId Builder::BroadcastTo(TensorId input, const Shape& shape, TensorId into) {
  Shape result;
  ThrowIfFailed(ops::BroadcastShapes(this->shape(input), shape, result));
  if (std::ranges::count(shape, 0) > 0) return ConstantLike(input, shape, {}, into);
  Shape padded = this->shape(input);
  while (padded.rank() < result.rank()) padded = WithAxis(padded, 0);
  if (padded == result) return Reshape(input, result, into);
  Ints repeats;
  for (int axis = 0; axis < result.rank(); ++axis)
    repeats.push_back(padded[axis] == 1 ? result[axis] : 1);
  return Add(ops::kTile, {Reshape(input, padded)}, {{ops::kRepeats, repeats}}, into);
}

void Builder::Assign(TensorId state, TensorId value) {
  Append({graph_[state].name + "/assign", &ops::kAssign, {state, value}, {}});
}

TensorId Builder::SpaceToDepth(TensorId input, int32_t block, TensorId into) {
  ThrowIfFailed(ops::CheckRank("input", graph_.View(input), 4));
  if (block < 1) throw Error("the block size is {}", block);
  const Shape image = shape(input);
  const int32_t height = image[1] / block;
  const int32_t width = image[2] / block;
  const TensorId split = Reshape(input, {image[0], height, block, width, block, image[3]});
  return Reshape(Transpose(split, {0, 1, 3, 2, 4, 5}), {image[0], height, width, -1}, into);
}

TensorId Builder::DepthToSpace(TensorId input, int32_t block, TensorId into) {
  ThrowIfFailed(ops::CheckRank("input", graph_.View(input), 4));
  const Shape image = shape(input);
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

Shape WithAxis(const Shape& shape, int axis, int32_t extent) {
  Ints extents = ToInts(shape);
  extents.insert(extents.begin() + ResolveAxis(axis, shape.rank() + 1), extent);
  return ToShape(extents);
}

Shape WithoutAxis(const Shape& shape, int axis) {
  Ints extents = ToInts(shape);
  extents.erase(extents.begin() + ResolveAxis(axis, shape.rank()));
  return Shape(extents);
}

Ints WholeRanges(int rank) {
  Ints ranges;
  for (int axis = 0; axis < rank; ++axis) ranges.insert(ranges.end(), {0, INT32_MAX, 1});
  return ranges;
}

}  // namespace octavo
