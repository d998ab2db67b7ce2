#include "runtime/ops/transpose_conv.h"

#include <array>

#include "runtime/ops/round_once.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kStrides,   kDilations,   kPadding,      kClamp,
                                         kCodeRange, kMultipliers, kWideRounding, kRoundOnce};

Status ReadAxis(const NodeView& node, size_t index, WindowAxis& axis) {
  const auto value = [&](const ListAttribute<int32_t>& spec, size_t at, int32_t otherwise) {
    return node.has(spec) ? node.get(spec)[at] : otherwise;
  };
  axis.output = node.input(0).shape[static_cast<int>(1 + index)];
  axis.taps = node.input(kFilter).shape[static_cast<int>(1 + index)];
  axis.stride = value(kStrides, index, 1);
  axis.dilation = value(kDilations, index, 1);
  axis.padding = value(kPadding, 2 * index, 0);
  if (axis.stride < 1 || axis.dilation < 1 || axis.padding < 0) {
    return InvalidModel("it has stride {}, dilation {} and padding {}", axis.stride, axis.dilation,
                        axis.padding);
  }
  const int64_t full =
      int64_t{axis.output - 1} * axis.stride + int64_t{axis.taps - 1} * axis.dilation + 1;
  if (full > INT32_MAX) return Unsupported("an output extent of {} is too large", full);
  const int64_t extent = full - axis.padding - value(kPadding, 2 * index + 1, 0);
  if (extent < 1 || extent + axis.padding > INT32_MAX) {
    return InvalidModel("its padding leaves an output extent of {}", extent);
  }
  axis.input = static_cast<int32_t>(extent);
  return {};
}

Status Describe(const NodeView& node, Convolution& convolution) {
  const TensorView input = node.input(0);
  const TensorView filter = node.input(kFilter);
  OCTAVO_TRY(CheckRank("input", input, 4));
  OCTAVO_TRY(CheckRank("filter", filter, 4));
  OCTAVO_TRY(ReadAxis(node, 0, convolution.window.rows));
  OCTAVO_TRY(ReadAxis(node, 1, convolution.window.columns));
  return DescribeGroups(input.shape, filter.shape, convolution);
}

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  Convolution convolution;
  OCTAVO_TRY(Describe(node, convolution));
  shape = {convolution.batch, convolution.window.rows.input, convolution.window.columns.input,
           convolution.output_channels};
  return {};
}

int64_t Macs(const NodeView& node) {
  const Convolution convolution = ReadTransposeConv(node);
  return int64_t{node.input(0).elements()} * convolution.taps() * convolution.group_outputs();
}

}  // namespace

constexpr Family kTransposeConvFamily{.min_inputs = 2,
                                      .max_inputs = 5,
                                      .attributes = kAttributes,
                                      .input_scales = Granularity::kRow,
                                      .infer = Infer,
                                      .check = CheckWeightedOperands,
                                      .macs = Macs};

Convolution ReadTransposeConv(const NodeView& node) {
  Convolution convolution;
  (void)Describe(node, convolution);
  return convolution;
}

}  // namespace octavo::ops
