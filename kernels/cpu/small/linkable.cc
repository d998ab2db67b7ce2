// The symbols that LinkableKernels lists, and those that only released headers name.

#include <string_view>
#include <type_traits>

#include "kernels/cpu/reference/kernels.h"
#include "kernels/cpu/small/small.h"
#include "runtime/loaded_api.h"

// With -fdata-sections each object is a section of its own, which the linker can drop.
#define OCTAVO_KERNEL(symbol, backend, constant, prepare)            \
  namespace {                                                        \
  namespace symbol##_parts {                                         \
    constexpr const Operator* kOperators[] = {&ops::constant};       \
    constexpr Kernel kKernels[] = {{ops::constant.family, prepare}}; \
    constexpr Backend kBackend{#backend, kKernels};                  \
    constexpr const Backend* kBackends[] = {&kBackend};              \
  }                                                                  \
  }                                                                  \
  extern "C" OCTAVO_API OCTAVO_CONSTINIT const octavo_kernel symbol{ \
      &kLoaderCalls, nullptr, symbol##_parts::kOperators, symbol##_parts::kBackends};

namespace octavo {
namespace {

using small::Prepare;

// As in KernelOf, addresses are compared as template arguments.
template <const auto* address>
struct Tag {};
template <const auto* first, const auto* second>
constexpr bool kSame = std::is_same_v<Tag<first>, Tag<second>>;

template <const Family* family>
bool PrepareFamily([[maybe_unused]] PrepareContext& context) {
#define OCTAVO_OFFER(own, Call)                     \
  if constexpr (kSame<family, &ops::own>) {         \
    if (Prepare<small::Call>(context)) return true; \
  }
  OCTAVO_SMALL_FAMILIES(OCTAVO_OFFER)
#undef OCTAVO_OFFER
  return false;
}

// A kernel is offered its whole family, and this one would take a dense layer of one row.
bool PrepareConv(PrepareContext& context) {
  return &context.node().op() == &ops::kConv && Prepare<small::ConvolutionCall>(context);
}

bool PrepareFullyConnected(PrepareContext& context) {
  return Prepare<small::DenseCall>(context) || Prepare<small::ConvolutionCall>(context);
}

// The small kernels of one operator. Layers share a family, but not their code.
template <const auto* op>
constexpr auto SmallKernelOf() {
  if constexpr (kSame<op, &ops::kConv>) {
    return PrepareConv;
  } else if constexpr (kSame<op, &ops::kDepthwiseConv>) {
    return Prepare<small::DepthwiseCall>;
  } else if constexpr (kSame<op, &ops::kFullyConnected>) {
    return PrepareFullyConnected;
  } else {
    return PrepareFamily<op->family>;
  }
}

// Headers of format version 1 have no scratch for the layers that their small kernels declined.
template <const Operator* op>
bool PrepareForVersion1(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  const TensorView filter = node.input(ops::kFilter);
  const TensorView bias = node.input(ops::kBias);
  if (node.output(0).type != type || filter.type != DataType::kInt8) return false;
  const int64_t room = INT32_MAX / 2 - int64_t{ops::ReadConvolution(node).depth()} * 255 * 128;
  const Span<const int32_t> biases(bias.values<int32_t>(), bias.data.size() / sizeof(int32_t));
  const bool too_large =
      room < 0 || AnyOf(biases, [&](int32_t value) { return value > room || value < -room; });
  return (type != DataType::kInt8 || !too_large) && SmallKernelOf<op>()(context);
}

}  // namespace

// A header states the memory that its kernels need, so a kernel that needs more takes a new symbol.
OCTAVO_KERNEL(octavo_small_conv, small, kConv, PrepareForVersion1<&ops::kConv>)
OCTAVO_KERNEL(octavo_small_depthwise_conv, small, kDepthwiseConv,
              PrepareForVersion1<&ops::kDepthwiseConv>)
OCTAVO_KERNEL(octavo_small_fully_connected, small, kFullyConnected,
              PrepareForVersion1<&ops::kFullyConnected>)

#define OCTAVO_OPERATOR(stored_name, constant)                                                     \
  static_assert(std::string_view(ops::constant.name) == #stored_name);                             \
  OCTAVO_KERNEL(octavo_small_##stored_name##_v2, small, constant, SmallKernelOf<&ops::constant>()) \
  OCTAVO_KERNEL(octavo_reference_##stored_name, reference, constant,                               \
                reference::KernelOf<ops::constant.family>().prepare)
#include "runtime/ops/all.inc"
#undef OCTAVO_OPERATOR

}  // namespace octavo
