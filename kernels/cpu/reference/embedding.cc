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

  Status Run(const Frame& frame) const {
    for (int32_t i = 0; i < count; ++i) {
      const int64_t index = frame.Read<Index>(indices)[i];
      if (index < -rows || index >= rows)
        return InvalidArgument("index {} is outside an axis of {}", index, rows);
      const auto row = static_cast<size_t>(index < 0 ? index + rows : index);
      const float scale = quantization.scale(row);
      const int32_t zero_point = quantization.zero_point(row);
      const int8_t* __restrict codes = frame.Read<int8_t>(table) + row * width;
      float* __restrict values = frame.Write<float>(output) + size_t{1} * i * width;
      for (int32_t k = 0, end = width; k < end; ++k)
        values[k] = static_cast<float>(codes[k] - zero_point) * scale;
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
                                             indices.elements()});
  };
  return indices.type == DataType::kInt64 ? bind(int64_t{}) : bind(int32_t{});
}

}  // namespace octavo::reference
