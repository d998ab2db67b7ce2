#include "quantizer/fit/windows.h"

#include "runtime/ops/row_scales.h"

namespace octavo {

void ReadWindow(const ops::Convolution& shape, const TensorView& tensor, const Bytes& image,
                int32_t pixel, int64_t column, std::vector<Matrix>& groups) {
  const auto& [rows, columns] = shape.window;
  const int32_t line = pixel / columns.output;
  const int32_t depth = shape.group_inputs();
  const auto read = [&]<typename T>(T, float scale, int32_t zero_point) {
    const auto zero = static_cast<float>(zero_point);
    for (int32_t tap = 0; tap < shape.taps(); ++tap) {
      const int32_t y = rows.Position(line % rows.output, tap / columns.taps);
      const int32_t x = columns.Position(pixel % columns.output, tap % columns.taps);
      const bool inside = rows.Inside(y) && columns.Inside(x);
      const T* from = reinterpret_cast<const T*>(image.data()) +
                      (inside ? ((line / rows.output * rows.input + y) * columns.input + x) *
                                    shape.input_channels
                              : 0);
      for (Matrix& group : groups) {
        auto to = group.col(column).segment(int64_t{tap} * depth, depth).array();
        to = (Eigen::Array<T, Eigen::Dynamic, 1>::Map(from, depth).template cast<float>() - zero) *
             scale;
        if (!inside) to = 0;
        from += depth;
      }
    }
    return true;
  };
  if (tensor.quantization.per_row()) {
    const bool is_dense = tensor.quantization.axis == tensor.shape.rank() - 1;
    // The sample's own shape is not the tensor's, but its scales are its last bytes.
    const int32_t count = is_dense ? rows.output : shape.batch;
    const ops::RowScale own = (reinterpret_cast<const ops::RowScale*>(image.data() + image.size()) -
                               count)[is_dense ? pixel : line / rows.output];
    read(int8_t{}, own.scale, own.zero_code());
  } else if (!tensor.is_quantized()) {
    read(float{}, 1, 0);
  } else {
    VisitCodeType(tensor.type, [&](auto code) {
      return read(code, tensor.quantization.scale(), tensor.zero_point());
    });
  }
}

ops::Convolution ConvolutionAt(const Graph& graph, const Node& node, const Ints& extents) {
  if (!graph[node.inputs[0]].is_open()) return ops::ReadConvolution(GraphNode(graph, node));
  Substitution substitute(extents);
  Graph alone = IsolateNode(graph, node);
  Dims input = graph[node.inputs[0]].dims();
  substitute(input);
  alone[alone.nodes[0].inputs[0]].SetDims(input);
  alone.nodes[0].attributes = node.attributes;
  alone.nodes[0].attributes.Substitute(substitute);
  return ops::ReadConvolution(GraphNode(alone, alone.nodes[0]));
}

}  // namespace octavo
