#include "runtime/ops/embedding.h"

#include "kernels/cpu/reference/reference.h"
#include "runtime/arithmetic.h"
#include "runtime/ops/indexing.h"

namespace octavo::reference {
namespace {

template <typename Index>
struct EmbeddingCall {
  Operand table;
  Operand indices;
  Operand output;
  QuantizationView quantization;
  int32_t rows;
  int32_t width;
  int32_t count;
  DataType type;

  template <typename Code>
  void Copy(const Code* __restrict codes, size_t row, float* __restrict values) const {
    const float scale = quantization.scale(row);
    const int32_t zero_point = quantization.zero_point(row);
    const size_t first = row * width;
    const size_t block = quantization.two_level() ? quantization.block : width;
    for (size_t start = 0; start < static_cast<size_t>(width); start += block) {
      const int32_t factor =
          quantization.two_level() ? quantization.factors[(first + start) / block] : 1;
      for (size_t k = start; k < start + block; ++k)
        values[k] =
            static_cast<float>((LoadElement(codes, first + k) - zero_point) * factor) * scale;
    }
  }

  Status Run(const Frame& frame) const {
    for (int32_t i = 0; i < count; ++i) {
      const int64_t index = frame.Read<Index>(indices)[i];
      if (index < -rows || index >= rows)
        return InvalidArgument("index {} is outside an axis of {}", index, rows);
      const auto row = static_cast<size_t>(index < 0 ? index + rows : index);
      float* values = frame.Write<float>(output) + size_t{1} * i * width;
      Is<DataType::kInt4>(type) ? Copy(frame.Read<PackedInt4>(table), row, values)
                                : Copy(frame.Read<int8_t>(table), row, values);
    }
    return {};
  }
};

}  // namespace

bool PrepareEmbedding(PrepareContext& context) {
  const TensorView table = context.node().input(0);
  const TensorView indices = context.node().input(ops::kIndices);
  const auto bind = [&](auto index_tag) {
    using Index = decltype(index_tag);
    return context.Bind(EmbeddingCall<Index>{table, indices, context.node().output(0),
                                             table.quantization, table.shape[0], table.shape[1],
                                             indices.elements(), table.type});
  };
  return indices.type == DataType::kInt64 ? bind(int64_t{}) : bind(int32_t{});
}

}  // namespace octavo::reference
