// A weighted sum as matrix products: its sizes, and where its operands' elements lie.

#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/commands/products.h"
#include "runtime/ops/walk.h"

namespace octavo::cuda {

struct SumLayout {
  explicit SumLayout(const NodeView& node);

  // Whether every offset fits 32 bits, and so does the product of two planes.
  bool IsAddressable() const;
  // Whether a Reach can describe the window.
  bool HasReaches() const;
  bool IsPointwise() const;

  // The channels that the packed weights have: each problem's last tile reads a whole tile's worth.
  int64_t padded_channels() const;
  int64_t padded_depth() const;
  int64_t pixel_chunks() const { return data.vector_bytes() / kChunk; }
  int64_t data_plane_bytes() const { return data.vector_bytes() * data.count(); }

  std::vector<Product::Origin> Origins() const;
  // Without its tables, which are the next three.
  Gathering MakeGathering() const;
  std::vector<Reach> RowReaches() const;
  std::vector<Reach> ColumnReaches() const;
  std::vector<Reach> ChunkReaches() const;

  // These have no source yet. If the data's pieces are runs of neighbours, `runs` says where.
  Vectors data;
  Vectors weights;
  std::optional<Unfold> runs;
  int weight_planes = 1;

  ops::Window window;  // Over the data's vectors. Its outputs are the product's rows.
  bool transposed = false;

  int32_t problems = 1;
  int32_t rows = 1;
  int32_t columns = 1;
  int32_t result_step = 0;
  int32_t result_row = 0;
  ops::Walk data_index = ops::Walk();  // By problem, in units of `data_step` bytes.
  ops::Walk weights_index = ops::Walk();
  int64_t data_step = 0;

 private:
  void LayOutMatMul(const NodeView& node);
  void LayOutConvolution(const NodeView& node);
  void UnfoldColumns();
};

}  // namespace octavo::cuda
