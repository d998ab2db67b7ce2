#include "graph/ir/values.h"

#include <algorithm>
#include <cstring>

#include "runtime/arithmetic.h"
#include "runtime/half.h"
#include "runtime/ops/common.h"
#include "runtime/ops/row_scales.h"

namespace octavo {
namespace {

template <typename Function>
void VisitIntegerType(DataType type, const Function& function) {
  if (type == DataType::kInt32) return function(int32_t{});
  if (type == DataType::kInt64) return function(int64_t{});
  VisitCodeType(type == DataType::kBool ? DataType::kUInt8 : type, function);
}

// Calls function(begin, end, scale, zero_point) for each run of elements that share a channel.
template <typename Function>
void ForEachRun(const TensorView& tensor, const Function& function) {
  const QuantizationView& quantization = tensor.quantization;
  const auto elements = static_cast<size_t>(tensor.elements());
  if (quantization.per_block()) {
    for (size_t i = 0; i < elements; ++i) {
      const size_t block = quantization.BlockOf(tensor.shape, i);
      function(i, i + 1, quantization.scale(block), quantization.zero_point(block));
    }
    return;
  }
  if (quantization.two_level()) {
    for (size_t i = 0, begin = 0; begin < elements; ++i, begin += quantization.block) {
      function(
          begin, begin + quantization.block,
          quantization.scale(begin / tensor.shape[1]) * static_cast<float>(quantization.factors[i]),
          0);
    }
    return;
  }
  if (!quantization.per_channel()) {
    return function(0, elements, quantization.empty() ? 1 : quantization.scale(),
                    quantization.zero_point());
  }
  const size_t run = tensor.shape.elements(quantization.axis + 1, tensor.shape.rank());
  for (size_t begin = 0; begin < elements; begin += run) {
    const size_t channel = begin / run % quantization.scales.size();
    function(begin, begin + run, quantization.scale(channel), quantization.zero_point(channel));
  }
}

}  // namespace

void ToReal(const TensorView& tensor, std::span<const std::byte> stored, std::span<float> real) {
  if (tensor.type == DataType::kFloat32) {
    if (!real.empty()) std::memcpy(real.data(), stored.data(), stored.size());
    return;
  }
  if (tensor.type == DataType::kFloat16) {
    std::ranges::transform(std::span(reinterpret_cast<const uint16_t*>(stored.data()), real.size()),
                           real.begin(), HalfToFloat);
    return;
  }
  if (tensor.quantization.per_row()) {
    const ops::RowLayout layout(tensor);
    for (size_t i = 0; i < real.size(); ++i) {
      const ops::RowScale row = layout.ScalesOf(stored.data())[i / layout.length];
      real[i] = DequantizeValue(static_cast<int8_t>(stored[i]), row.scale, row.zero_code());
    }
    return;
  }
  if (tensor.type == DataType::kInt4) {
    ForEachRun(tensor, [&](size_t begin, size_t end, float scale, int32_t zero_point) {
      for (size_t i = begin; i < end; ++i) {
        real[i] = DequantizeValue(
            LoadElement(reinterpret_cast<const PackedInt4*>(stored.data()), i), scale, zero_point);
      }
    });
    return;
  }
  VisitIntegerType(tensor.type, [&]<typename Code>(Code) {
    const auto* codes = reinterpret_cast<const Code*>(stored.data());
    ForEachRun(tensor, [&](size_t begin, size_t end, float scale, int32_t zero_point) {
      for (size_t i = begin; i < end; ++i) {
        real[i] = DequantizeValue(SaturateToInt32(codes[i]), scale, zero_point);
      }
    });
  });
}

std::vector<float> ToReal(const TensorView& tensor, std::span<const std::byte> stored) {
  std::vector<float> real(tensor.elements());
  ToReal(tensor, stored, real);
  return real;
}

void FromReal(const TensorView& tensor, std::span<const float> real, std::span<std::byte> stored) {
  if (tensor.type == DataType::kFloat32) {
    if (!stored.empty()) std::memcpy(stored.data(), real.data(), stored.size());
    return;
  }
  if (tensor.type == DataType::kFloat16) {
    std::ranges::transform(real, reinterpret_cast<uint16_t*>(stored.data()), FloatToHalf);
    return;
  }
  if (tensor.quantization.per_row()) {
    const ops::RowLayout layout(tensor);
    for (size_t row = 0, first = 0; first < real.size(); ++row, first += layout.length) {
      ops::Extremes extremes;
      for (const float value : real.subspan(first, layout.length)) extremes.Add(value);
      const ops::RowQuantizer quantizer(extremes);
      std::ranges::transform(real.subspan(first, layout.length),
                             reinterpret_cast<int8_t*>(&stored[first]), quantizer);
      layout.ScalesOf(stored.data())[row] = quantizer.row;
    }
    return;
  }
  VisitIntegerType(tensor.type, [&]<typename Code>(Code) {
    auto* codes = reinterpret_cast<Code*>(stored.data());
    ForEachRun(tensor, [&](size_t begin, size_t end, float scale, int32_t zero_point) {
      const OutputCodes output{zero_point, RangeOf(tensor.type)};
      for (size_t i = begin; i < end; ++i) {
        codes[i] = static_cast<Code>(QuantizeValue(real[i], scale, output));
      }
    });
  });
}

void Convert(const TensorView& from, std::span<const std::byte> stored, const TensorView& to,
             std::span<std::byte> result) {
  if (ops::CheckSameCodes(from, to).ok()) {
    std::ranges::copy(stored, result.begin());
  } else {
    FromReal(to, ToReal(from, stored), result);
  }
}

Tensor WithOtherSign(Tensor tensor) {
  const bool was_signed = tensor.type == DataType::kInt8;
  tensor.type = was_signed ? DataType::kUInt8 : DataType::kInt8;
  Ints& zero_points = tensor.quantization.zero_points;
  if (zero_points.empty()) zero_points = {0};
  for (int32_t& zero_point : zero_points) zero_point += was_signed ? 128 : -128;
  if (!tensor.data) return tensor;
  Bytes flipped(tensor.data->begin(), tensor.data->end());
  for (std::byte& code : flipped) code ^= std::byte{0x80};
  tensor.data = MakeData(std::move(flipped));
  return tensor;
}

}  // namespace octavo
