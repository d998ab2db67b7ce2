#include "formats/tflite/sparse.h"

#include <algorithm>
#include <numeric>

#include "formats/tflite/tensor_reader.h"
#include "runtime/ops/walk.h"
#include "support/error.h"

namespace octavo::tflite {
namespace {

// One level of the stored tree: an axis of the tensor counted in blocks, or an axis of a block.
struct Level {
  int32_t extent = 0;
  int32_t stride = 0;
  bool dense = true;
  Ints segments = {};  // Where each parent's children start in `indices`.
  Ints indices = {};
};

Ints ReadIndices(SparseIndexVector type, const void* table) {
  const auto read = [&]<typename Table>(const Table* stored) {
    const auto values = ToVector(stored->values());
    return Ints(values.begin(), values.end());
  };
  if (table == nullptr) return {};
  if (type == SparseIndexVector::Int32Vector) return read(static_cast<const Int32Vector*>(table));
  if (type == SparseIndexVector::Uint16Vector) return read(static_cast<const Uint16Vector*>(table));
  if (type == SparseIndexVector::Uint8Vector) return read(static_cast<const Uint8Vector*>(table));
  return {};
}

void Require(bool condition) {
  if (!condition) throw Error("its sparse form is inconsistent");
}

std::vector<Level> ReadLevels(const SparsityParameters& sparsity, const Shape& shape) {
  const Ints order = ToVector(sparsity.traversal_order());
  const Ints blocked_axes = ToVector(sparsity.block_map());
  Ints all_axes(shape.rank() + blocked_axes.size());
  std::iota(all_axes.begin(), all_axes.end(), 0);
  Require(blocked_axes.size() <= kMaxRank && std::ranges::is_permutation(order, all_axes) &&
          flatbuffers::VectorLength(sparsity.dim_metadata()) == order.size());
  std::vector<Level> by_axis(order.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const DimensionMetadata& stored = *sparsity.dim_metadata()->Get(i);
    by_axis[order[i]] = {stored.dense_size(), 0, stored.format() == DimensionType::DENSE,
                         ReadIndices(stored.array_segments_type(), stored.array_segments()),
                         ReadIndices(stored.array_indices_type(), stored.array_indices())};
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    by_axis[axis].extent = shape[axis];
    by_axis[axis].stride = ops::StrideOf(shape, axis);
  }
  for (size_t i = 0; i < blocked_axes.size(); ++i) {
    Require(blocked_axes[i] >= 0 && blocked_axes[i] < shape.rank());
    Level& outer = by_axis[blocked_axes[i]];
    Level& block = by_axis[shape.rank() + i];
    Require(block.extent > 0 && outer.extent % block.extent == 0);
    block.stride = outer.stride;
    outer.stride *= block.extent;
    outer.extent /= block.extent;
  }
  std::vector<Level> levels;
  for (const int32_t axis : order) levels.push_back(by_axis[axis]);
  return levels;
}

// Calls visit(stored position, dense offset) for each element under one node of the tree.
template <typename Visit>
void Traverse(std::span<const Level> levels, size_t node, size_t offset, const Visit& visit) {
  if (levels.empty()) return visit(node, offset);
  const Level& level = levels[0];
  if (level.dense) {
    for (int32_t i = 0; i < level.extent; ++i) {
      Traverse(levels.subspan(1), node * level.extent + i, offset + i * level.stride, visit);
    }
    return;
  }
  Require(node + 1 < level.segments.size());
  int32_t previous = -1;
  for (int32_t child = level.segments[node]; child < level.segments[node + 1]; ++child) {
    Require(child >= 0 && child < std::ssize(level.indices));
    const int32_t index = level.indices[child];
    Require(index > previous && index < level.extent);
    previous = index;
    Traverse(levels.subspan(1), child, offset + index * level.stride, visit);
  }
}

}  // namespace

ConstantData Densify(const SparsityParameters& sparsity, const octavo::Tensor& tensor) {
  const int64_t bytes = ByteSize(tensor.type, tensor.shape);
  const size_t width = ElementBits(tensor.type) / 8;
  Require(bytes > 0 && bytes <= kMaxTensorBytes && width > 0);
  const std::vector<Level> levels = ReadLevels(sparsity, tensor.shape);
  Bytes dense(bytes);
  Traverse(levels, 0, 0, [&](size_t position, size_t offset) {
    Require(tensor.data && position < tensor.data->size() / width);
    std::copy_n(&(*tensor.data)[position * width], width, &dense[offset * width]);
  });
  return MakeData(std::move(dense));
}

}  // namespace octavo::tflite
