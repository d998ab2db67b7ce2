// Nodes on the images, rows and sequences of quantized tensors.

#include <algorithm>

#include "kernels/cuda/translate_codes.h"

namespace octavo::cuda::codes {
namespace {

int32_t EnoughBlocks(const Assembler& to) { return 2 * to.traits().multiprocessors; }

// With fewer pixels, some threads of every block would have none.
bool SuitsChannelSums(int32_t pixels, int32_t channels) {
  return channels % kGroup == 0 && pixels >= kBlockThreads / kWarp && pixels <= kMostSummedCodes;
}

void AddChannelSums(const NodeView& node, int32_t pixels, int32_t channels,
                    const SumScaling& scaling, Assembler& to) {
  const int32_t groups = node.output(0).elements() / kGroup;
  int across = kWarp;
  while (across > 1 && groups / across < EnoughBlocks(to) && kBlockThreads / across < pixels)
    across /= 2;
  to.Add(ChannelSums{to[node.input(0)], to[node.output(0)], groups, pixels, channels / kGroup,
                     across, &node.op() == &ops::kAveragePool, scaling});
}

bool IsGlobal(const ops::WindowAxis& axis) {
  const ops::PoolExtent extent = ops::ExtentAt(axis, 0);
  return axis.output == 1 && extent.begin == 0 && extent.end == axis.input;
}

void TranslatePool(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  const ops::Window window = ops::ReadPool(node).window;
  const int32_t channels = output.shape.last();
  const bool average = &node.op() == &ops::kAveragePool;
  const CodeRange range = ops::ReadOutputCodes(node).range;
  const auto pool = [&](int32_t thread_channels) {
    return Pool{output.elements() / thread_channels, to[node.input(0)],          to[output], window,
                {output.shape[1], output.shape[2]},  channels / thread_channels, average,    range};
  };
  const int32_t cells = std::min(window.rows.taps, window.rows.input) *
                        std::min(window.columns.taps, window.columns.input);
  const int32_t chunk_channels = kChunk / ElementBytes(output);
  if (!average && channels % chunk_channels == 0) {
    to.Add(ChunkMaxPool{pool(chunk_channels)});
  } else if (average && IsGlobal(window.rows) && IsGlobal(window.columns) &&
             SuitsChannelSums(cells, channels)) {
    AddChannelSums(node, cells, channels, {.codes = {0, range}}, to);
  } else if (average && channels % kGroup == 0 && cells <= kMostSummedCodes) {
    to.Add(GroupAveragePool{pool(kGroup)});
  } else {
    to.Add(pool(1));
  }
}

void TranslateResize(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  const int32_t thread_channels = output.shape.last() % kGroup == 0 ? kGroup : 1;
  to.Add(Resize{output.elements() / thread_channels,
                to[input],
                to[output],
                input.shape[1],
                input.shape[2],
                {output.shape[1], output.shape[2]},
                output.shape.last() / thread_channels,
                thread_channels == kGroup,
                to.Upload(node.get(ops::kPositions))});
}

Reduce ReduceOf(Reduce::Kind kind, const NodeView& node, const ops::Walk& kept,
                const ops::Walk& reduced, Assembler& to) {
  // A warp shares a result if its lanes then read neighbours, or if there are few results.
  const bool shared = reduced.size() >= kWarp && (reduced.row_step() == 1 || kept.size() < 4096);
  return {kind,           to[node.input(0)], to[node.output(0)], kept.size(),
          reduced.size(), Offsets(kept),     Offsets(reduced),   shared ? kWarp : 1};
}

bool SupportsReduce(const NodeView& node) { return OnCodes(node) && &node.op() != &ops::kProduct; }

void TranslateReduce(const NodeView& node, Assembler& to) {
  const auto [kept, reduced] = ops::ReadReduction(node);
  if (node.op().rule.output != OutputRange::kMeasured) {
    const auto kind = &node.op() == &ops::kReduceMax ? Reduce::Kind::kMax : Reduce::Kind::kMin;
    return to.Add(ReduceOf(kind, node, kept, reduced, to));
  }
  const SumScaling scaling{node.input(0).zero_point(), node.get(ops::kHeadroom),
                           ops::Multipliers(node)[0], ops::ReadOutputCodes(node)};
  if (reduced.depth() == 1 && SuitsChannelSums(reduced.size(), reduced.row_step()))
    return AddChannelSums(node, reduced.size(), reduced.row_step(), scaling, to);
  Reduce reduce = ReduceOf(Reduce::Kind::kSum, node, kept, reduced, to);
  reduce.scaling = scaling;
  to.Add(reduce);
}

void TranslateArgExtreme(const NodeView& node, Assembler& to) {
  const ops::AxisSplit axis(node.input(0).shape, node.get(ops::kAxis));
  ops::Walk kept = InOrder(axis.inner);
  kept.AddOuter(axis.outer, axis.extent * axis.inner);
  ops::Walk reduced;
  reduced.AddOuter(axis.extent, axis.inner);
  const auto kind = &node.op() == &ops::kArgMax ? Reduce::Kind::kArgMax : Reduce::Kind::kArgMin;
  to.Add(ReduceOf(kind, node, kept, reduced, to));
}

// The fewest threads, a power of two up to `most`, that leave each at most `share` of `length`.
int LanesFor(int32_t length, int32_t share, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint32_t>(std::min<int64_t>(DivideUp(length, share), most))));
}

void TranslateSoftmax(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const int32_t length = input.shape.last();
  const int32_t rows = RowsOf(input);
  // Every thread inverts its row's sum, so long shares are less work, and short ones finish sooner.
  const int32_t share = std::clamp(input.elements() / (EnoughBlocks(to) * kBlockThreads), 2, 16);
  Softmax softmax{Softmax::Form::kBytes,
                  to[input],
                  to[node.output(0)],
                  rows,
                  length,
                  LanesFor(length, share, kBlockThreads),
                  nullptr,
                  {},
                  {0, RangeOf(node.output(0).type)}};
  if (&node.op() == &ops::kLogSoftmax) {
    softmax.form = Softmax::Form::kLogarithm;
    softmax.step = ops::Multipliers(node)[0];
    softmax.codes = ops::ReadOutputCodes(node);
  } else if (input.type == DataType::kInt16) {
    softmax.form = Softmax::Form::kWide;
    softmax.step = ops::Multipliers(node)[0];
    softmax.table = to.Upload(node.get(ops::kTable));
  } else {
    softmax.table = to.Upload(node.get(ops::kExponentials));
  }
  to.Add(softmax);
}

// A lane takes about four chunks of a row, or eight single weights.
int LanesForWeights(int32_t length) {
  return LanesFor(length, length % kChunk == 0 ? 4 * kChunk : 8, kWarp);
}

// The launches of the first step, each of which has all the blocks that its matrix can use.
std::vector<Recurrent> SpreadStep(const Recurrent& whole, const DeviceTraits& traits) {
  const ops::Recurrence& shape = whole.shape;
  std::vector<Recurrent> launches;
  const auto add = [&](int stages, int64_t rows = 1, Divisor lanes = 1) {
    Recurrent& launch = launches.emplace_back(whole);
    launch.turns = 1;
    launch.stages = stages;
    launch.parts =
        static_cast<int32_t>(std::min(DivideUp(rows * lanes.value(), Recurrent::kThreads),
                                      DivideUp(traits.multiprocessors, shape.batch)));
  };
  add(Recurrent::kGates, shape.gate_cells(), whole.hidden_lanes);
  if (shape.gru && !shape.reset_after) add(Recurrent::kReset);
  if (shape.gru) add(Recurrent::kCandidate, shape.cells, whole.hidden_lanes);
  if (shape.projected) {
    add(Recurrent::kUpdate);
    add(Recurrent::kProjection, shape.width, whole.projection_lanes);
  }
  add((shape.projected ? 0 : Recurrent::kUpdate) | Recurrent::kOutput);
  return launches;
}

void AddSteps(Recurrent whole, Assembler& to) {
  constexpr int32_t kMostSpreadSteps = 16384;  // Each is several nodes of the graph.
  const ops::Recurrence& shape = whole.shape;
  std::vector<Recurrent> launches = SpreadStep(whole, to.traits());
  const size_t weights = static_cast<size_t>(shape.gate_cells()) * shape.width;
  const size_t spared = weights - weights / launches[0].parts.value();
  if (spared < launches.size() * to.traits().launch_bytes || shape.steps > kMostSpreadSteps)
    return to.Add(whole);
  whole.turns = 0;
  whole.stages = Recurrent::kStart;
  to.Add(whole);
  for (int32_t turn = 0; turn < shape.steps; ++turn) {
    for (Recurrent& launch : launches) {
      launch.first_turn = turn;
      to.Add(launch);
    }
  }
}

void TranslateRecurrent(const NodeView& node, Assembler& to) {
  const ops::Recurrence shape = ops::ReadRecurrence(node);
  const size_t gate_sums = size_t{ops::kGateCount} * shape.batch * shape.cells;
  const size_t input_sums = static_cast<size_t>(shape.steps) * shape.batch * shape.gate_cells();
  auto* sums = static_cast<int16_t*>(to.Scratch((gate_sums + input_sums) * sizeof(int16_t)));
  RecurrentLayer layer{shape, shape.cells, to.UploadMultipliers(node),
                       sums == nullptr ? nullptr : sums + gate_sums};
  for (int i = 0; i < node.input_count(); ++i) layer.inputs[i] = to[node.input(i)];
  to.Add(RecurrentInputSums{layer, node.input(0).zero_point(), LanesForWeights(shape.features)});
  AddSteps(
      Recurrent{layer, ops::ReadQuantizedCell(node), LanesForWeights(shape.width),
                LanesForWeights(shape.cells), to[node.output(0)], to[node.output(ops::kLastHidden)],
                As<int16_t>(to[node.output(ops::kLastCell)]), sums},
      to);
}

constexpr Translator kRowTranslators[] = {
    {&ops::kRecurrentFamily, OnCodes, TranslateRecurrent},
    {&ops::kPoolFamily, OnCodes, TranslatePool},
    {&ops::kResizeFamily, OnCodes, TranslateResize},
    {&ops::kReduceFamily, SupportsReduce, TranslateReduce},
    {&ops::kArgExtremeFamily, OnCodes, TranslateArgExtreme},
    {&ops::kSoftmaxFamily, OnCodes, TranslateSoftmax},
    {&ops::kLogSoftmaxFamily, OnCodes, TranslateSoftmax},
};

}  // namespace

std::span<const Translator> RowTranslators() { return kRowTranslators; }

}  // namespace octavo::cuda::codes
