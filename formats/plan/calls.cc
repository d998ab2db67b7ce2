#include "formats/plan/calls.h"

#include <cstring>
#include <optional>
#include <type_traits>

#include "graph/ir/values.h"
#include "kernels/cpu/reference/reference.h"

namespace octavo::plan {
namespace {

using small::Product;

// A matrix and its bias, as the converter may change them.
struct Weights {
  Weights(const TensorView& matrix, const TensorView& bias)
      : values(matrix.values<int8_t>(), matrix.values<int8_t>() + matrix.data.size()),
        bias_bytes(bias.data.begin(), bias.data.end()) {}

  int32_t At(const Product& product, int32_t row, int32_t i) const {
    const size_t index = size_t{1} * row * product.stride + i;
    return product.nibbles ? LoadElement(reinterpret_cast<const PackedInt4*>(values.data()), index)
                           : values[index];
  }

  std::vector<int8_t> values;
  Bytes bias_bytes;
};

// The DSP loops take whole words, so each row starts at one.
void PadRows(Product& product, int32_t rows, Weights& weights) {
  const auto stride = static_cast<int32_t>(AlignUp(product.depth, 4));
  std::vector<int8_t> padded(size_t{1} * rows * stride);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(weights.values.begin() + row * product.stride, product.depth,
                padded.begin() + row * stride);
  }
  weights.values = std::move(padded);
  product.stride = stride;
}

// Helium multiplies bytes, which have no room for the data's zero point, so the bias takes it.
void FoldOffset(Product& product, int32_t rows, Weights& weights) {
  const int64_t room = INT32_MAX - int64_t{product.depth} * small::kLargestProduct;
  Ints bias(rows);
  std::ranges::copy(weights.bias_bytes, std::as_writable_bytes(std::span(bias)).begin());
  for (int32_t row = 0; row < rows; ++row) {
    int64_t folded = bias[row];
    for (int32_t i = 0; i < product.depth; ++i)
      folded += int64_t{product.offset} * weights.At(product, row, i);
    if (std::abs(folded) > room) return;
    bias[row] = static_cast<int32_t>(folded);
  }
  const auto bytes = std::as_bytes(std::span(bias));
  weights.bias_bytes.assign(bytes.begin(), bytes.end());
  product.offset = 0;
}

// Moves the constants of a call that was described on this machine into the plan.
class Relocator {
 public:
  Relocator(const NodeView& node, const FirmwareTarget& target, Blob& blob)
      : node_(node), helium_(target.has_helium), blob_(blob) {}

  void operator()(small::DenseCall& call) const { Store(call.layer, Use::kVector, LayerWeights()); }
  void operator()(small::DepthwiseCall& call) const {
    Store(call.layer, Use::kDepthwise, LayerWeights());
  }
  void operator()(small::ConvolutionCall& call) const {
    Weights weights = LayerWeights();
    const ops::Convolution shape = ops::ReadConvolution(node_);
    if (&node_.op() == &ops::kDepthwiseConv) {  // Its filter is [taps, outputs].
      weights.values = TransposeMatrix(weights.values, shape.taps());
    }
    Store(call.layer, shape.groups == 1 ? Use::kWindows : Use::kVector, std::move(weights));
  }

  void operator()(small::RecurrentCall& call) const {
    for (int gate = call.first_gate; gate < ops::kGateCount; ++gate) {
      const int hidden_bias = gate == ops::kCandidate ? ops::kCandidateRecurrentBias : -1;
      Store(call.from_input[gate], call.cells, 2, Use::kVector,
            {node_.input(ops::kInputWeights + gate), node_.input(ops::kGateBiases + gate)});
      Store(call.from_hidden[gate], call.cells, 2, Use::kVector,
            {node_.input(ops::kRecurrentWeights + gate), node_.input(hidden_bias)});
    }
    call.sequence = blob_.AddSource(node_.input(ops::kSequence));
    if (!call.gru) call.first_hidden = blob_.AddSource(node_.input(ops::kFirstHidden));
    call.first_cell = blob_.AddSource(node_.input(ops::kFirstCell));
  }

  void operator()(small::Mapping& call) const { call.input = blob_.AddSource(node_.input(0)); }
  void operator()(small::BinaryCall& call) const {
    call.input = blob_.AddSource(node_.input(0));
    call.second = blob_.AddSource(node_.input(ops::kRight));
  }
  void operator()(small::UnaryCall& call) const {
    call.input = blob_.AddSource(node_.input(0));
    call.table = blob_.AddConstant(node_.get(ops::kTable));
  }
  void operator()(small::SoftmaxCall& call) const {
    call.input = blob_.AddSource(node_.input(0));
    call.table = blob_.AddConstant(call.input_type == DataType::kInt16
                                       ? node_.get(ops::kTable)
                                       : std::as_bytes(node_.get(ops::kExponentials)));
  }
  void operator()(small::MoveCall& call) const {
    call.input = blob_.AddSource(node_.input(node_.output_count() == 0 ? ops::kAssignValue : 0));
  }

 private:
  enum class Use : uint8_t { kVector, kWindows, kDepthwise };

  Weights LayerWeights() const { return {node_.input(ops::kFilter), node_.input(ops::kBias)}; }

  void Store(small::Layer& layer, Use use, Weights weights) const {
    layer.input = blob_.AddSource(node_.input(0));
    Store(layer.product, layer.channels, layer.output_type == DataType::kFloat32 ? 1 : 2, use,
          std::move(weights));
  }

  // Each multiplier or scale has `words` words.
  void Store(Product& product, int32_t rows, size_t words, Use use, Weights weights) const {
    constexpr int32_t kWorthPadding = 16;  // For a vector. Shorter rows would grow by too much.
    if (helium_) {
      if (use != Use::kDepthwise && product.offset != 0) FoldOffset(product, rows, weights);
    } else if (!product.nibbles && use != Use::kDepthwise &&
               (use == Use::kWindows || product.depth >= kWorthPadding)) {
      PadRows(product, rows, weights);
      // Whatever scratch holds there meets zeros. Past a vector's end there may be no memory.
      if (use == Use::kWindows) product.depth = product.stride;
    }
    product.weights = blob_.AddConstant<int8_t>(weights.values);
    product.bias = {
        blob_.AddConstant<std::byte>(weights.bias_bytes, product.wide_bias ? 8 : 4).offset};
    const std::span factors(CallMemory{}.Read(product.multipliers),
                            words * (product.per_row ? rows : 1));
    product.per_row =
        !std::ranges::equal(factors.subspan(words), factors.first(factors.size() - words));
    product.multipliers = blob_.AddConstant(product.per_row ? factors : factors.first(words));
  }

  const NodeView& node_;
  bool helium_;
  Blob& blob_;
};

template <typename Call>
bool Describe(const NodeView& node, Call& call) {
  return Call::Describe(node, call);
}

// A depthwise layer with one input channel is a convolution, once its filter is transposed. That
// shares each window among the outputs.
template <>
bool Describe(const NodeView& node, small::ConvolutionCall& call) {
  return small::WindowLayer::Describe(node, call) &&
         (&node.op() != &ops::kDepthwiseConv ||
          (call.input_channels == 1 && !call.layer.product.nibbles));
}

template <typename Call>
constexpr const char* kCallName = nullptr;
#define OCTAVO_NAME(name, Call) \
  template <>                   \
  constexpr const char* kCallName<small::Call> = #name;
OCTAVO_SMALL_CALLS(OCTAVO_NAME)
#undef OCTAVO_NAME

template <typename Call>
bool TrySmall(const NodeView& node, const Relocator& relocate, NodeCall& result) {
  Call& call = result.call.emplace<Call>();
  std::memset(static_cast<void*>(&call), 0, sizeof(call));  // Its padding goes into the header too.
  if (!Describe(node, call)) return false;
  relocate(call);
  result.kernel = std::string(kCallName<Call>) + (call.is_int8() ? "_int8" : "");
  result.scratch_bytes = call.scratch_bytes();
  return true;
}

NodeCall ToReferenceCall(const Graph& graph, int index, Blob& blob) {
  const Node& node = graph.nodes[index];
  Graph alone = IsolateNode(graph, node);
  alone.nodes[0].name.clear();
  for (Tensor& tensor : alone.tensors) {
    tensor.name.clear();
    tensor.source.clear();
    tensor.source_gains.clear();
  }
  const OwnedModel stored = Compile(alone);
  ReferenceCall call{{}, std::vector<TensorId>(stored->arena_tensor_count())};
  const auto pair = [&](std::span<const TensorId> own, const std::vector<TensorId>& original) {
    for (size_t i = 0; i < own.size(); ++i) {
      if (Index(own[i]) < call.tensors.size()) call.tensors[Index(own[i])] = original[i];
    }
  };
  pair(stored->node(0).input_ids(), node.inputs);
  pair(stored->node(0).output_ids(), node.outputs);
  // A 32-bit processor needs no more than this one.
  PrepareContext context(*stored, 0, 1, 1, BumpAllocator({}));
  std::ranges::find(reference::kBackend.kernels, node.op->family, &Kernel::family)
      ->prepare(context);
  call.call = {blob.AddConstant(stored.bytes(), kModelAlignment),
               {},
               static_cast<uint32_t>(call.tensors.size()),
               static_cast<uint32_t>(AlignUp(context.allocator().used(), kModelAlignment))};
  const uint64_t scratch_bytes = call.call.call_bytes + context.bound().scratch_bytes;
  return {std::move(call), std::string("reference_") + node.op->name, scratch_bytes};
}

}  // namespace

std::vector<NodeCall> DescribeNodes(const OwnedModel& model, const FirmwareTarget& target,
                                    Blob& blob) {
  const Graph graph = ToGraph(*model);  // With the same ids.
  std::vector<NodeCall> calls(model->node_count());
  for (int i = 0; i < model->node_count(); ++i) {
    const ModelNode node = model->node(i);
    const Relocator relocate(node, target, blob);
#define OCTAVO_OFFER(own, Call) \
  if (node.op().family == &ops::own && TrySmall<small::Call>(node, relocate, calls[i])) continue;
    OCTAVO_SMALL_FAMILIES(OCTAVO_OFFER)
#undef OCTAVO_OFFER
    calls[i] = ToReferenceCall(graph, i, blob);
  }
  return calls;
}

}  // namespace octavo::plan
