// Convolutions of every kind, fully connected and matmul: chooses their kernels, and prepares their
// operands.

#include <algorithm>

#include "kernels/cuda/assembler.h"
#include "kernels/cuda/sum_layout.h"
#include "kernels/cuda/sum_ranges.h"
#include "kernels/cuda/tiles.h"
#include "kernels/cuda/translate.h"
#include "kernels/cuda/translate_bytes.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::cuda {
namespace {

// Up to so many rows, a tile would be nearly empty.
constexpr int32_t kThinRows = 4;

bool IsDepthwise(const NodeView& node) { return &node.op() == &ops::kDepthwiseConv; }

bool HasDepthwiseFours(const NodeView& node, const SumLayout& layout) {
  const TensorView filter = node.input(ops::kFilter);
  return filter.type == DataType::kInt8 && filter.is_constant() && layout.columns == 1 &&
         layout.problems % 4 == 0;
}

class Layer {
 public:
  Layer(const NodeView& node, Assembler& assembler)
      : node_(node),
        input_(node.input(0)),
        filter_(node.input(ops::kFilter)),
        bias_(node.input(node.op().rule.bias)),
        layout_(node),
        assembler_(assembler) {}

  void Translate() const {
    if (IsDepthwise(node_)) {
      constexpr int32_t kMostTaps = INT32_MAX / (32768 * 128);  // Whose sum fits 32 bits.
      const bool in_fours = is_int16_layer() && HasDepthwiseFours(node_, layout_) &&
                            layout_.weights.pieces <= kMostTaps;
      return in_fours ? AddDepthwiseFours(MakeInt16Output(0)) : AddDepthwise();
    }
    const int32_t remainder = PlaneRemainder(input_.type);
    const bool in_tiles = layout_.rows > kThinRows && layout_.HasReaches();
    if (in_tiles && layout_.columns % Int16Layer::kRun == 0 && layout_.runs && is_int16_layer())
      return AddTiled(Int16Layer{MakeProduct(/*in_pairs=*/true), MakeInt16Output(remainder)});
    if (in_tiles && layout_.columns % RealLayer::kRun == 0 && is_real_layer())
      return AddTiled(RealLayer{MakeProduct(), MakeRealOutput(remainder)});
    const GeneralLayer layer{MakeProduct(), MakeSumOutput(remainder)};
    if (in_tiles) return AddTiled(layer);
    assembler_.Add(ThinProduct{
        layer, layout_.window, layout_.transposed, static_cast<int32_t>(layout_.data.piece_bytes()),
        layout_.window.columns.taps, layer.depth >= kWarp * kChunk / 2 ? kWarp : 1});
  }

  void Translate(const ByteGroup& group) const {
    if (IsDepthwise(node_)) return AddDepthwiseFours(MakeByteOutput(group));
    AddTiled(ByteLayer{MakeProduct(), MakeByteOutput(group)});
  }

 private:
  bool is_int16_layer() const {
    return node_.output(0).type == DataType::kInt16 && layout_.weight_planes == 1 &&
           FoldsForInt16(node_, layout_.weights);
  }
  bool is_real_layer() const {
    return node_.output(0).type == DataType::kFloat32 && layout_.weight_planes == 1 &&
           (input_.type == DataType::kInt16 || HasNarrowTotals(node_, layout_.weights));
  }
  bool has_row_scales() const { return input_.quantization.per_row(); }
  bool is_constant() const {
    return filter_.is_constant() && (!bias_.present() || bias_.is_constant());
  }

  // Memory that the command `make(memory)` fills: once if it is `constant`, and else in each run.
  // `layout` tells apart the forms that one layer may need of that kind of thing.
  template <typename Make>
  void* Prepared(const char* kind, int32_t layout, bool constant, size_t bytes,
                 const Make& make) const {
    if (constant) {
      return assembler_.Pack(Cache::Key(kind, node_.output(0).id, layout), bytes,
                             [&](void* to) { assembler_.Add(make(to), /*once=*/true); });
    }
    void* memory = assembler_.Scratch(bytes, kind);
    assembler_.Add(make(memory));
    return memory;
  }

  Vectors Weights(bool for_set_up) const {
    Vectors weights = layout_.weights;
    weights.source = for_set_up ? assembler_.ForSetUp(filter_) : assembler_[filter_];
    return weights;
  }

  // `plane_remainder` is what the kernel's operand lacks of each code.
  template <typename Entry>
  const Entry* Channels(ChannelForm form, int32_t plane_remainder) const {
    const bool in_fours = IsDepthwise(node_) && form != ChannelForm::kGeneral;
    const QuantizationView& codes = filter_.quantization;
    const bool floats = node_.output(0).type == DataType::kFloat32;
    const auto count =
        static_cast<int32_t>(in_fours ? layout_.problems : layout_.padded_channels());
    const auto describe = [&](void* to) {
      DescribeChannels kernel{
          .weights = Weights(is_constant()),
          .padded_count = count,
          .bias = has_row_scales()
                      ? Elements()
                      : (is_constant() ? assembler_.ForSetUp(bias_) : assembler_[bias_]),
          .zero_points = assembler_.Upload(codes.zero_points),
          .multipliers = assembler_.UploadMultipliers(node_),
          .scales = floats ? assembler_.Upload(codes.scales) : nullptr,
          .data_scale = has_row_scales() ? 1 : input_.quantization.scale(),
          .zero_point_each = codes.zero_points.size() > 1,
          .scale_each = codes.per_channel(),
          .data_remainder = has_row_scales() ? 1 : plane_remainder - input_.zero_point(),
          .row_bias = form == ChannelForm::kReal ? RowBias() : nullptr,
          .form = form,
          .in_fours = in_fours,
          .channels = to};
      return kernel;
    };
    return static_cast<const Entry*>(Prepared("channels", static_cast<int32_t>(form), is_constant(),
                                              sizeof(Entry) * count, describe));
  }

  const float* RowBias() const { return has_row_scales() ? As<float>(assembler_[bias_]) : nullptr; }
  DataRows MakeDataRows() const {
    const void* codes = assembler_[input_].data;
    if (!has_row_scales() || codes == nullptr) return {};
    const ops::RowLayout rows(input_);
    return {rows.ScalesOf(codes), node_.output(0).elements() / rows.rows};
  }

  SumOutput MakeSumOutput(int32_t plane_remainder) const {
    return {assembler_[node_.output(0)],
            ops::ReadOutputCodes(node_),
            node_.get(ops::kWideRounding),
            ops::ReadClamp(node_),
            Channels<Channel>(ChannelForm::kGeneral, plane_remainder),
            MakeDataRows(),
            RowBias()};
  }
  Int16Output MakeInt16Output(int32_t plane_remainder) const {
    return {As<int16_t>(assembler_[node_.output(0)]), ops::ReadOutputCodes(node_),
            Channels<FoldedChannel>(ChannelForm::kInt16, plane_remainder)};
  }
  RealOutput MakeRealOutput(int32_t plane_remainder) const {
    return {As<float>(assembler_[node_.output(0)]), ops::ReadClamp(node_),
            Channels<RealChannel>(ChannelForm::kReal, plane_remainder), MakeDataRows()};
  }

  // The kernel saturates to int8, so uint8 and a narrower range are left to the tail.
  ByteOutput MakeByteOutput(const ByteGroup& group) const {
    const OutputCodes codes = ops::ReadOutputCodes(node_);
    const int32_t remainder = PlaneRemainder(node_.output(0).type);
    ByteTable stored;
    for (int32_t code = -128; code < 128; ++code) {
      stored[static_cast<uint8_t>(code)] =
          static_cast<uint8_t>(Clamp(code + remainder, codes.range.min, codes.range.max));
    }
    ByteOutput output{As<int8_t>(assembler_[group.output]), codes.zero_point - remainder, nullptr,
                      MakeTail(group, stored, assembler_)};
    output.channels = Channels<FoldedChannel>(
        output.is_rectified() ? ChannelForm::kRectifiedBytes : ChannelForm::kBytes,
        PlaneRemainder(input_.type));
    return output;
  }

  Product::Planes DataPlanes(bool in_pairs) const {
    Vectors data = layout_.data;
    data.source = assembler_[input_];
    const std::optional<Unfold>& runs = layout_.runs;
    const int64_t bytes = layout_.data_plane_bytes();
    // Data that needs no splitting and already fills its chunks is read where it lies.
    if ((input_.type == DataType::kInt8 || in_pairs) && runs &&
        runs->run_step == data.piece_bytes() && runs->lead == 0 && bytes == input_.elements() &&
        runs->line_length == runs->runs.value() * runs->run_step)
      return {static_cast<const int8_t*>(data.source.data), input_.type, PlaneCount(input_.type)};
    void* planes = assembler_.Scratch(PlaneCount(input_.type) * bytes);
    if (runs) {
      Unfold unfold = *runs;
      unfold.count = static_cast<int32_t>(bytes / kChunk);
      unfold.source = data.source;
      unfold.zero_point = input_.zero_point();
      unfold.splits = !in_pairs;
      unfold.planes = static_cast<Chunk*>(planes);
      assembler_.Add(unfold);
    } else {
      const auto words = static_cast<int32_t>(data.piece_bytes() / 4);
      const auto count = static_cast<int32_t>(bytes / 4);
      assembler_.Add(Split{.count = count,
                           .vectors = data,
                           .slab_words = words,
                           .slab_vectors = data.count(),
                           .piece_words = words,
                           .ones = false,
                           .in_pairs = false,
                           .line_step = words,
                           .plane_step = count,
                           .planes = static_cast<uint32_t*>(planes)});
    }
    return {static_cast<const int8_t*>(planes), input_.type, PlaneCount(input_.type)};
  }

  Product::Planes WeightPlanes(bool in_pairs) const {
    constexpr int kSlabWords = kSlabDepth / 4;
    const int64_t bytes = layout_.padded_channels() * layout_.padded_depth();
    Product::Planes planes{nullptr, filter_.type, layout_.weight_planes};
    const auto split = [&](void* to) {
      return Split{.count = static_cast<int32_t>(bytes / 4),
                   .vectors = Weights(filter_.is_constant()),
                   .slab_words = kSlabWords,
                   .slab_vectors = static_cast<int32_t>(layout_.padded_channels()),
                   .piece_words = static_cast<int32_t>(layout_.weights.piece_bytes() / 4),
                   .ones = planes.count > PlaneCount(filter_.type),
                   .in_pairs = in_pairs,
                   .line_step = kSlabWords << planes.shift(),
                   .plane_step = kSlabWords,
                   .planes = static_cast<uint32_t*>(to)};
    };
    planes.bytes = static_cast<const int8_t*>(
        Prepared(in_pairs ? "weights in pairs" : "weights", layout_.weights.pieces,
                 filter_.is_constant(), bytes << planes.shift(), split));
    return planes;
  }

  Product MakeProduct(bool in_pairs = false) const {
    const auto& [rows, columns] = layout_.window;
    const auto pixel_chunks = static_cast<int32_t>(layout_.pixel_chunks());
    return {.data = DataPlanes(in_pairs),
            .data_plane_bytes = static_cast<int32_t>(layout_.data_plane_bytes()),
            .weights = WeightPlanes(in_pairs),
            .slab_bytes = static_cast<int32_t>(layout_.padded_channels() * kSlabDepth
                                               << (layout_.weight_planes - 1)),
            .has_constant_weights = is_constant(),
            .data_zero_point = input_.zero_point(),
            .problems = layout_.problems,
            .rows = layout_.rows,
            .columns = layout_.columns,
            .depth = static_cast<int32_t>(layout_.weights.vector_bytes()),
            .origins = assembler_.Upload(layout_.Origins()),
            .result_step = layout_.result_step,
            .result_row = layout_.result_row,
            .pixel_chunks = pixel_chunks,
            .image_chunks = rows.input * columns.input * pixel_chunks,
            .raster = {rows.output, columns.output},
            .gathering = MakeGathering()};
  }

  Gathering MakeGathering() const {
    if (!layout_.HasReaches()) return {};
    Gathering gathering = layout_.MakeGathering();
    if (gathering.form != Gathering::Form::kTables) return gathering;
    gathering.ys = assembler_.Upload(layout_.RowReaches());
    gathering.xs = assembler_.Upload(layout_.ColumnReaches());
    gathering.by_chunk = assembler_.Upload(layout_.ChunkReaches());
    return gathering;
  }

  void AddTiled(const auto& layer) const { assembler_.Add(ChooseTile(layer, assembler_.traits())); }

  void AddDepthwise() const {
    const ops::Convolution shape = ops::ReadConvolution(node_);
    const SumOutput output = MakeSumOutput(0);
    assembler_.Add(Depthwise{node_.output(0).elements(),
                             assembler_[input_],
                             assembler_[filter_],
                             input_.zero_point(),
                             shape,
                             shape.output_channels,
                             shape.group_outputs(),
                             {shape.window.rows.output, shape.window.columns.output},
                             output});
  }

  template <typename Output>
  void AddDepthwiseFours(const Output& output) const {
    const ops::Convolution shape = ops::ReadConvolution(node_);
    const auto& [rows, columns] = shape.window;
    const int32_t channels = shape.output_channels;
    const int64_t groups = DivideUp(columns.taps, 4);
    std::vector<int8_t> weights(rows.taps * groups * channels * 4);
    for (int32_t tap = 0; tap < shape.taps(); ++tap) {
      const int32_t column = tap % columns.taps;
      int8_t* first =
          &weights[(tap / columns.taps * groups + column / 4) * channels * 4 + column % 4];
      for (int64_t i = 0; i < channels; ++i)
        first[4 * i] = filter_.values<int8_t>()[tap * channels + i];
    }
    const bool in_strips =
        rows.taps == 3 && columns.taps <= 3 && rows.dilation == 1 && rows.stride <= 2;
    const auto height = static_cast<int32_t>(DivideUp(rows.output, in_strips ? kStripPixels : 1));
    const DepthwisePixel<Output> kernel{shape.batch * height * columns.output * (channels / 4),
                                        assembler_[input_].data,
                                        reinterpret_cast<const Chunk*>(assembler_.Upload(weights)),
                                        SpreadCode(input_.type, input_.zero_point()),
                                        shape.window,
                                        channels / 4,
                                        {height, columns.output},
                                        output};
    if (!in_strips) return assembler_.Add(kernel);
    assembler_.Add(rows.stride == 1 ? Command(DepthwiseStrip<Output, 1>{kernel})
                                    : Command(DepthwiseStrip<Output, 2>{kernel}));
  }

  const NodeView& node_;
  TensorView input_;
  TensorView filter_;
  TensorView bias_;
  SumLayout layout_;
  Assembler& assembler_;
};

bool SupportsSum(const NodeView& node) {
  const TensorView input = node.input(0);
  const DataType output = node.output(0).type;
  if (node.input(ops::kFilter).quantization.two_level() || !IsCodeType(input.type) ||
      !(IsCodeType(output) || output == DataType::kFloat32))
    return false;
  return IsDepthwise(node) || SumLayout(node).IsAddressable();
}

void TranslateSum(const NodeView& node, Assembler& assembler) {
  Layer(node, assembler).Translate();
}

constexpr Translator kSumTranslators[] = {{&ops::kWeightedSumFamily, SupportsSum, TranslateSum},
                                          {&ops::kTransposeConvFamily, SupportsSum, TranslateSum},
                                          {&ops::kMatMulFamily, SupportsSum, TranslateSum}};

}  // namespace

std::span<const Translator> SumTranslators() { return kSumTranslators; }

bool IsByteLayer(const NodeView& node) {
  if (std::ranges::count(kSumTranslators, node.op().family, &Translator::family) == 0) return false;
  if (!HasByteCodes(node.input(0)) || !HasByteCodes(node.output(0))) return false;
  const SumLayout layout(node);
  if (layout.weight_planes > 1) return false;
  return (IsDepthwise(node) ? HasDepthwiseFours(node, layout) : layout.HasReaches()) &&
         FoldsForBytes(node, layout.weights);
}

void TranslateByteLayer(const NodeView& node, const ByteGroup& group, Assembler& assembler) {
  Layer(node, assembler).Translate(group);
}

}  // namespace octavo::cuda
