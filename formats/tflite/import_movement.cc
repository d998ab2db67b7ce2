#include <algorithm>
#include <numeric>

#include "formats/tflite/translators.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

void ExpectCount(const Dims& values, size_t count, const char* role) {
  if (values.size() != count)
    throw Error("its {} has {} values, expected {}", role, values.size(), count);
}

void Transpose(OperatorReader& reader) {
  Ints permutation = reader.ConstantInts(1, "permutation");
  for (int32_t& axis : permutation) axis = ResolveAxis(axis, reader.rank(reader.input(0)));
  reader.Transpose(reader.input(0), permutation, reader.output());
}

void Tile(OperatorReader& reader) {
  reader.Finish(ops::kTile, {reader.input(0)}, {{ops::kRepeats, reader.InputDims(1, "repeats")}});
}

// Inputs with a scale other than the output's are brought to it first.
TensorId AtOutputScale(OperatorReader& reader, TensorId input) {
  if (reader.graph()[input].quantization == reader.graph()[reader.output()].quantization)
    return input;
  return reader.Add(ops::kRequantize, {input}, {}, reader.TemporaryLike(reader.output()));
}

void Concatenation(OperatorReader& reader) {
  const auto& options = reader.options<ConcatenationOptions>();
  if (options.fused_activation_function() != ActivationFunctionType::NONE) {
    throw Error("it cannot have a fused activation");
  }
  std::vector<TensorId> parts;
  for (size_t i = 0; i < reader.inputs().size(); ++i) {
    parts.push_back(AtOutputScale(reader, reader.input(i)));
    reader.Charge();
  }
  reader.Concat(parts, options.axis(), reader.output());
}

void Pack(OperatorReader& reader) {
  const int axis = reader.options<PackOptions>().axis();
  std::vector<TensorId> parts;
  for (size_t i = 0; i < reader.inputs().size(); ++i) {
    parts.push_back(reader.Reshape(reader.input(i), WithAxis(reader.dims(reader.input(i)), axis)));
  }
  reader.Concat(parts, axis, reader.output());
}

void Unpack(OperatorReader& reader) {
  const Dims shape = reader.dims(reader.input(0));
  const int axis = ResolveAxis(reader.options<UnpackOptions>().axis(), shape.rank());
  if (shape[axis].fixed() != std::ssize(reader.outputs())) {
    throw Error("axis {} of {} does not unpack into {}", axis, ToString(shape, reader.graph().axes),
                reader.outputs().size());
  }
  for (int32_t i = 0; i < shape[axis].fixed(); ++i) {
    reader.Reshape(reader.Slice(reader.input(0), axis, i, i + 1), WithoutAxis(shape, axis),
                   reader.output(i));
  }
}

// One of the sizes may be -1, for whatever the others leave.
void SplitInto(OperatorReader& reader, TensorId input, int axis, Ints sizes) {
  const int32_t extent = reader.dims(input)[axis].fixed();
  const auto total = [&] { return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}); };
  ExpectCount(sizes, reader.outputs().size(), "list of sizes");
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = SaturateToInt32(extent - total() - 1);
  }
  if (total() != extent || std::ranges::any_of(sizes, [](int32_t size) { return size < 0; })) {
    throw Error("an axis of {} does not split into those {} parts", extent, sizes.size());
  }
  int32_t begin = 0;
  for (size_t i = 0; i < sizes.size(); begin += sizes[i++]) {
    reader.Slice(input, axis, begin, begin + sizes[i], reader.output(i));
  }
}

void SplitEvenly(OperatorReader& reader) {
  const TensorId input = reader.input(1);
  const int axis = ResolveAxis(reader.ConstantInt(0, "axis"), reader.rank(input));
  const auto parts = std::max(static_cast<int32_t>(reader.outputs().size()), 1);
  SplitInto(reader, input, axis, Ints(parts, reader.dims(input)[axis].fixed() / parts));
}

void SplitV(OperatorReader& reader) {
  const int axis = ResolveAxis(reader.ConstantInt(2, "axis"), reader.rank(reader.input(0)));
  SplitInto(reader, reader.input(0), axis, reader.ConstantInts(1, "sizes"));
}

void Slice(OperatorReader& reader) {
  const Shape shape = reader.graph()[reader.input(0)].shape;
  const Dims begins = reader.InputDims(1, "begin");
  const Dims sizes = reader.InputDims(2, "size");
  ExpectCount(begins, shape.rank(), "begin");
  ExpectCount(sizes, shape.rank(), "size");
  Dims ranges;
  Dim holds = 1;  // A slice that reaches past the end is an error, where ours would be cut short.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim end = begins[axis] + sizes[axis];
    if (begins[axis].value() < 0 || sizes[axis].value() < -1 || end.value() > shape[axis]) {
      throw Error("{} elements from {} on lie outside axis {} of {}", sizes[axis].value(),
                  begins[axis].value(), axis, ToString(shape));
    }
    holds = Min(holds, 1 - Less(reader.dims(reader.input(0))[axis], end));
    ranges.insert(ranges.end(), {begins[axis], sizes[axis] == -1 ? INT32_MAX : end, 1});
  }
  reader.Slice(reader.Require(reader.input(0), holds), ranges, reader.output());
}

void StridedSlice(OperatorReader& reader) {
  const auto& options = reader.options<StridedSliceOptions>();
  const Dims shape = reader.dims(reader.input(0));
  const std::string described = ToString(shape, reader.graph().axes);
  const Dims begins = reader.InputDims(1, "begin");
  const Dims ends = reader.InputDims(2, "end");
  const Ints steps = reader.ConstantInts(3, "strides");
  ExpectCount(ends, begins.size(), "end");
  ExpectCount(steps, begins.size(), "list of strides");
  const auto count = static_cast<int>(begins.size());
  if (count > 2 * kMaxRank) throw Error("it has {} ranges for shape {}", count, described);
  Dims ranges = WholeRanges(shape.rank());
  Ints result;  // The input's axis that each of the result's is, or -1 for a new one.
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    const auto in = [&](int32_t mask) { return (mask >> i & 1) != 0; };
    if (in(options.ellipsis_mask())) {
      int later = 0;
      for (int k = i + 1; k < count; ++k) later += 1 - (options.new_axis_mask() >> k & 1);
      while (axis < shape.rank() - later) result.push_back(axis++);
      continue;
    }
    if (in(options.new_axis_mask())) {
      result.push_back(-1);
      continue;
    }
    if (axis == shape.rank()) throw Error("it has more ranges than {} has axes", described);
    const bool forward = steps[i] > 0;
    if (steps[i] == 0) throw Error("stride {} is zero", i);
    Dim* range = &ranges[3 * axis];
    range[0] = in(options.begin_mask()) ? (forward ? 0 : -1) : begins[i];
    range[1] = options.offset() ? range[0] + ends[i] : ends[i];
    if (in(options.end_mask())) range[1] = forward ? INT32_MAX : INT32_MIN;
    range[2] = steps[i];
    if (in(options.shrink_axis_mask())) {
      range[1] = range[0] == -1 ? INT32_MAX : range[0] + 1;
      range[2] = 1;
    } else {
      result.push_back(axis);
    }
    ++axis;
  }
  while (axis < shape.rank()) result.push_back(axis++);
  if (options.new_axis_mask() == 0 && options.shrink_axis_mask() == 0) {
    reader.Slice(reader.input(0), ranges, reader.output());
    return;
  }
  const TensorId sliced = reader.Slice(reader.input(0), ranges);
  Dims dims;
  for (const int32_t own : result) dims.push_back(own < 0 ? 1 : reader.dims(sliced)[own]);
  reader.Reshape(sliced, dims, reader.output());
}

void Reverse(OperatorReader& reader) {
  const int rank = reader.rank(reader.input(0));
  Dims ranges = WholeRanges(rank);
  for (const int32_t axis : ResolveAxes(reader.ConstantInts(1, "axes"), rank)) {
    std::ranges::copy(Ints{-1, INT32_MIN, -1}, &ranges[3 * axis]);
  }
  reader.Slice(reader.input(0), ranges, reader.output());
}

void Pad(OperatorReader& reader) {
  Attributes attributes{{ops::kAmounts, reader.InputDims(1, "padding")}};
  if (reader.code() == BuiltinOperator::MIRROR_PAD) {
    const bool reflect = reader.options<MirrorPadOptions>().mode() == MirrorPadMode::REFLECT;
    attributes.Set(ops::kPadMode, reflect ? ops::PadMode::kReflect : ops::PadMode::kSymmetric);
  }
  reader.Finish(ops::kPad, {reader.input(0), reader.optional_input(2)}, attributes);
}

// `axis` lets a table of quantized rows have a float result.
void GatherAlong(OperatorReader& reader, TensorId table, TensorId indices, const Attributes& axis) {
  if (reader.type(reader.output()) == reader.type(table)) {
    reader.Finish(ops::kGather, {table, indices}, axis);
  } else if (reader.graph().View(table).quantization.per_channel() ||
             reader.type(table) == DataType::kInt4) {
    reader.Finish(ops::kGather, {reader.Dequantized(table), indices}, axis);
  } else {
    reader.Finish(ops::kDequantize, {reader.Add(ops::kGather, {table, indices}, axis)});
  }
}

void Gather(OperatorReader& reader) {
  const auto& options = reader.options<GatherOptions>();
  const int32_t batch_dims = options.batch_dims();
  GatherAlong(
      reader, reader.input(0), reader.input(1),
      {{ops::kAxis, ResolveAxis(options.axis(), reader.rank(reader.input(0)))},
       {ops::kBatchDims, batch_dims + (batch_dims < 0 ? reader.rank(reader.input(1)) : 0)}});
}

void EmbeddingLookup(OperatorReader& reader) {
  GatherAlong(reader, reader.input(1), reader.input(0), {});
}

void SpaceToDepth(OperatorReader& reader) {
  reader.SpaceToDepth(reader.input(0), reader.options<SpaceToDepthOptions>().block_size(),
                      reader.output());
}

void DepthToSpace(OperatorReader& reader) {
  reader.DepthToSpace(reader.input(0), reader.options<DepthToSpaceOptions>().block_size(),
                      reader.output());
}

// The operands of SPACE_TO_BATCH_ND and its inverse, with one spatial axis taken as two.
struct Blocks {
  explicit Blocks(OperatorReader& reader)
      : input(reader.input(0)),
        sizes(reader.ConstantInts(1, "block shape")),
        margins(reader.InputDims(2, "margins")),
        flat(reader.rank(input) == 3) {
    if (flat) {
      input = reader.Reshape(input, WithAxis(reader.dims(input), 2));
      sizes.push_back(1);
      margins.insert(margins.end(), {0, 0});
    }
    ThrowIfFailed(ops::CheckRank("input", reader.graph().View(input), 4));
    ExpectCount(sizes, 2, "block shape");
    ExpectCount(margins, 4, "list of margins");
    if (std::ranges::min(sizes) < 1 || std::ranges::min(margins.values()) < 0) {
      throw Error("its blocks must be positive and its margins not negative");
    }
  }

  void Finish(OperatorReader& reader, TensorId result, const Dims& shape) const {
    reader.Reshape(result, flat ? WithoutAxis(shape, 2) : shape, reader.output());
  }

  TensorId input;
  Ints sizes;
  Dims margins;
  bool flat;
};

void SpaceToBatch(OperatorReader& reader) {
  const Blocks blocks(reader);
  const auto& [input, sizes, margins, flat] = blocks;
  const TensorId padded = reader.Add(
      ops::kPad, {input},
      {{ops::kAmounts, Dims{0, 0, margins[0], margins[1], margins[2], margins[3], 0, 0}}});
  const Dims shape = reader.dims(padded);
  const Dim height = FloorDivide(shape[1], sizes[0]);
  const Dim width = FloorDivide(shape[2], sizes[1]);
  const TensorId split =
      reader.Reshape(padded, {shape[0], height, sizes[0], width, sizes[1], shape[3]});
  blocks.Finish(reader, reader.Transpose(split, {2, 4, 0, 1, 3, 5}),
                {shape[0] * sizes[0] * sizes[1], height, width, shape[3]});
}

void BatchToSpace(OperatorReader& reader) {
  const Blocks blocks(reader);
  const auto& [input, sizes, margins, flat] = blocks;
  const Dims shape = reader.dims(input);
  const Dim batch = FloorDivide(shape[0], Dim(sizes[0]) * sizes[1]);
  const TensorId split =
      reader.Reshape(input, {sizes[0], sizes[1], batch, shape[1], shape[2], shape[3]});
  const Dim height = shape[1] * sizes[0];
  const Dim width = shape[2] * sizes[1];
  const TensorId whole =
      reader.Reshape(reader.Transpose(split, {2, 3, 0, 4, 1, 5}), {batch, height, width, shape[3]});
  const TensorId cropped =
      reader.Slice(whole, {0, INT32_MAX, 1, margins[0], Max(height - margins[1], 0), 1, margins[2],
                           Max(width - margins[3], 0), 1, 0, INT32_MAX, 1});
  blocks.Finish(reader, cropped, reader.dims(cropped));
}

}  // namespace

std::vector<Translator> MovementTranslators() {
  return {
      {BuiltinOperator::BATCH_TO_SPACE_ND, BatchToSpace},
      {BuiltinOperator::CONCATENATION, Concatenation},
      {BuiltinOperator::DEPTH_TO_SPACE, DepthToSpace},
      {BuiltinOperator::EMBEDDING_LOOKUP, EmbeddingLookup},
      {BuiltinOperator::GATHER, Gather},
      {BuiltinOperator::MIRROR_PAD, Pad},
      {BuiltinOperator::PACK, Pack},
      {BuiltinOperator::PAD, Pad},
      {BuiltinOperator::PADV2, Pad},
      {BuiltinOperator::REVERSE_V2, Reverse},
      {BuiltinOperator::SLICE, Slice},
      {BuiltinOperator::SPACE_TO_BATCH_ND, SpaceToBatch},
      {BuiltinOperator::SPACE_TO_DEPTH, SpaceToDepth},
      {BuiltinOperator::SPLIT, SplitEvenly},
      {BuiltinOperator::SPLIT_V, SplitV},
      {BuiltinOperator::STRIDED_SLICE, StridedSlice},
      {BuiltinOperator::TILE, Tile},
      {BuiltinOperator::TRANSPOSE, Transpose},
      {BuiltinOperator::UNPACK, Unpack},
  };
}

}  // namespace octavo::tflite
