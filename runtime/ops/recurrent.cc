#include "runtime/ops/recurrent.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kTimeMajor,   kReverse,     kResetAfter,    kClips,
                                         kInnerScales, kHiddenCodes, kCellConstants, kMultipliers};

// Keeps every index into "multipliers" within 32 bits.
constexpr int32_t kMaxCells = 1 << 20;

enum class Need : uint8_t { kAbsent, kOptional, kPresent };

Status CheckOperand(const NodeView& node, int index, const Shape& shape, Need need) {
  const TensorView tensor = node.input(index);
  if (!tensor.present())
    return need == Need::kPresent ? InvalidModel("input {} may not be omitted", index) : Status();
  if (need == Need::kAbsent)
    return InvalidModel("it cannot have input {} '{}' beside the others", index, tensor.name);
  if (tensor.shape == shape) return {};
  return InvalidModel("input {} '{}' has shape {}, expected {}", index, tensor.name, tensor.shape,
                      shape);
}

Status CheckShapes(const NodeView& node, const Recurrence& shape) {
  const auto exactly_if = [](bool condition) { return condition ? Need::kPresent : Need::kAbsent; };
  const auto only_if = [](bool condition) { return condition ? Need::kOptional : Need::kAbsent; };
  if (shape.cells > kMaxCells || shape.width > kMaxCells)
    return Unsupported("it exceeds the limit of {} cells", kMaxCells);
  if (shape.gru && (shape.first_gate == kInputGate || shape.peepholes || shape.normalized ||
                    shape.projected || node.has(kClips))) {
    return InvalidModel("a GRU has no input gate, peepholes, normalization, projection or clips");
  }
  if (!shape.gru && shape.reset_after) return InvalidModel("an LSTM has no reset gate");
  OCTAVO_TRY(CheckOperand(node, kFirstHidden, {shape.batch, shape.width}, exactly_if(!shape.gru)));
  OCTAVO_TRY(CheckOperand(node, kFirstCell, {shape.batch, shape.cells}, Need::kPresent));
  for (int gate = 0; gate < kGateCount; ++gate) {
    const bool used = gate >= shape.first_gate;
    OCTAVO_TRY(
        CheckOperand(node, kInputWeights + gate, {shape.cells, shape.features}, exactly_if(used)));
    OCTAVO_TRY(
        CheckOperand(node, kRecurrentWeights + gate, {shape.cells, shape.width}, exactly_if(used)));
    OCTAVO_TRY(CheckOperand(node, kPeepholes + gate, {shape.cells},
                            exactly_if(used && shape.peepholes && gate != kCandidate)));
    OCTAVO_TRY(CheckOperand(node, kNormWeights + gate, {shape.cells},
                            exactly_if(used && shape.normalized)));
    OCTAVO_TRY(CheckOperand(node, kGateBiases + gate, {shape.cells}, only_if(used)));
  }
  OCTAVO_TRY(CheckOperand(node, kProjection, {shape.width, shape.cells}, Need::kOptional));
  OCTAVO_TRY(CheckOperand(node, kProjectionBias, {shape.width}, only_if(shape.projected)));
  return CheckOperand(node, kCandidateRecurrentBias, {shape.cells}, only_if(shape.reset_after));
}

Status Infer(const NodeView& node, int output, Shape& result) {
  OCTAVO_TRY(CheckRank("the sequence", node.input(kSequence), 3));
  OCTAVO_TRY(
      CheckRank("the forget gate's input weights", node.input(kInputWeights + kForgetGate), 2));
  const Recurrence shape = ReadRecurrence(node);
  OCTAVO_TRY(CheckShapes(node, shape));
  result = output == 0 ? node.input(kSequence).shape : Shape{shape.batch, 0};
  result[result.rank() - 1] = output == 2 ? shape.cells : shape.width;
  return {};
}

Status CheckMatrix(const TensorView& matrix, bool quantized_data) {
  if (!quantized_data && matrix.type == DataType::kFloat32) return {};
  if (matrix.type != DataType::kInt4) OCTAVO_TRY(CheckType("a matrix", matrix, DataType::kInt8));
  bool symmetric = matrix.is_quantized() &&
                   (!matrix.quantization.per_channel() || matrix.quantization.axis == 0);
  for (const int32_t zero_point : matrix.quantization.zero_points)
    symmetric = symmetric && zero_point == 0;
  return symmetric
             ? Status()
             : Unsupported("matrix '{}' must be symmetric, with one scale or one for each row",
                           matrix.name);
}

Status CheckParameters(const NodeView& node, bool quantized) {
  for (int i = kInputWeights; i < node.input_count(); ++i) {
    const TensorView tensor = node.input(i);
    if (!tensor.present()) continue;
    if (i < kPeepholes || i == kProjection) {
      OCTAVO_TRY(CheckMatrix(tensor, quantized));
    } else {
      const DataType integer = i < kGateBiases ? DataType::kInt16 : DataType::kInt32;
      OCTAVO_TRY(CheckType(tensor.name, tensor, quantized ? integer : DataType::kFloat32));
    }
  }
  return {};
}

Status Check(const NodeView& node) {
  const TensorView sequence = node.input(kSequence);
  const TensorView hidden = node.output(0);
  const TensorView cell = node.output(kLastCell);
  const bool quantized = sequence.type != DataType::kFloat32;
  OCTAVO_TRY(CheckType("output", hidden, sequence.type));
  OCTAVO_TRY(CheckFloatOrQuantized(sequence, hidden));
  OCTAVO_TRY(CheckType("the cell", cell, quantized ? DataType::kInt16 : DataType::kFloat32));
  OCTAVO_TRY(CheckSameCodes(hidden, node.output(kLastHidden)));
  if (node.input(kFirstHidden).present())
    OCTAVO_TRY(CheckSameCodes(node.input(kFirstHidden), hidden));
  OCTAVO_TRY(CheckSameCodes(node.input(kFirstCell), cell));
  OCTAVO_TRY(CheckParameters(node, quantized));
  if (!quantized) {
    for (const AttributeSpec& spec : std::initializer_list<AttributeSpec>{
             kInnerScales, kHiddenCodes, kCellConstants, kMultipliers}) {
      if (node.has(spec)) return InvalidModel("attribute '{}' is only for integer data", spec.name);
    }
    return {};
  }
  if (sequence.type == DataType::kUInt8)
    return Unsupported("the sequence is uint8, expected int8 or int16");
  if (cell.zero_point() != 0 || (sequence.type == DataType::kInt16 &&
                                 (sequence.zero_point() != 0 || hidden.zero_point() != 0))) {
    return Unsupported("its int16 tensors must have zero point 0");
  }
  if (!node.has(kCellConstants) || !node.has(kHiddenCodes))
    return InvalidModel("it lacks its quantized attributes");
  OCTAVO_TRY(CheckMultipliers(node, ReadRecurrence(node).HiddenMultiplier() + 1));
  const QuantizedCell read = ReadQuantizedCell(node);
  const auto within = [](int32_t value, int32_t low, int32_t high) {
    return value >= low && value <= high;
  };
  if (within(read.cell_bits, 0, 6) && within(read.gate_shift, 0, 12) &&
      within(read.cell_limit, 0, INT16_MAX) &&
      within(read.output_limit, 0, read.output.range.max) &&
      within(read.hidden_zero_point, INT8_MIN, INT8_MAX) &&
      (read.wide_hidden || node.get(kHiddenCodes)[1] == 8)) {
    return {};
  }
  return InvalidModel("attribute 'cell_constants' or 'hidden_codes' is out of range");
}

int64_t Macs(const NodeView& node) {
  const Recurrence shape = ReadRecurrence(node);
  return int64_t{shape.steps} * shape.batch *
         (shape.gate_cells() * (int64_t{shape.features} + shape.width) +
          (shape.projected ? int64_t{shape.width} * shape.cells : 0));
}

}  // namespace

constexpr Family kRecurrentFamily{.max_inputs = kRecurrentInputCount,
                                  .outputs = 3,
                                  .attributes = kAttributes,
                                  .infer = Infer,
                                  .check = Check,
                                  .macs = Macs};

Recurrence ReadRecurrence(const NodeView& node) {
  const Shape sequence = node.input(kSequence).shape;
  const TensorView projection = node.input(kProjection);
  const bool time_major = node.get(kTimeMajor);
  const int32_t cells = node.input(kInputWeights + kForgetGate).shape[0];
  return {.steps = sequence[time_major ? 0 : 1],
          .batch = sequence[time_major ? 1 : 0],
          .features = sequence[2],
          .cells = cells,
          .width = projection.present() ? projection.shape[0] : cells,
          .first_gate = node.input(kInputWeights + kInputGate).present() ? kInputGate : kForgetGate,
          .gru = &node.op() == &kGru,
          .time_major = time_major,
          .reverse = node.get(kReverse),
          .reset_after = node.get(kResetAfter),
          .peepholes = node.input(kPeepholes + kForgetGate).present(),
          .normalized = node.input(kNormWeights + kForgetGate).present(),
          .projected = projection.present()};
}

QuantizedCell ReadQuantizedCell(const NodeView& node) {
  const auto values = node.get(kCellConstants);
  const auto hidden = node.get(kHiddenCodes);
  return {values[0],
          values[1],
          values[2],
          values[3],
          {values[4], values[5], values[6], values[7]},
          Multipliers(node)[ReadRecurrence(node).HiddenMultiplier()],
          hidden[0],
          hidden[1] == 16,
          ReadOutputCodes(node)};
}

}  // namespace octavo::ops
