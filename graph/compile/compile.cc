// Writes a graph in the .octavo format.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <vector>

#include "graph/compile/owned_model.h"
#include "graph/ir/check.h"
#include "runtime/planner.h"
#include "schema/octavo_generated.h"
#include "support/error.h"

namespace octavo {
namespace {

// The same graph with only the tensors in use, in the order that the format asks for.
Graph InFileOrder(const Graph& graph) {
  Graph result = graph;
  result.tensors.clear();
  std::vector<TensorId> renamed(graph.tensors.size(), kNoTensor);
  const auto keep = [&](const std::vector<TensorId>& ids, TensorKind kind) {
    for (const TensorId id : ids) {
      if (id != kNoTensor && graph[id].kind == kind && renamed[Index(id)] == kNoTensor) {
        renamed[Index(id)] = result.AddTensor(graph[id]);
      }
    }
  };
  const auto keep_read = [&](TensorKind kind) {
    for (const Node& node : graph.nodes) keep(node.inputs, kind);
    keep(graph.outputs, kind);
  };
  keep_read(TensorKind::kState);
  keep(graph.inputs, TensorKind::kActivation);
  for (const Node& node : graph.nodes) keep(node.outputs, TensorKind::kActivation);
  keep_read(TensorKind::kConstant);

  const auto rename = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) id = id == kNoTensor ? id : renamed[Index(id)];
  };
  rename(result.inputs);
  rename(result.outputs);
  for (Node& node : result.nodes) {
    rename(node.inputs);
    rename(node.outputs);
  }
  return result;
}

struct MemoryPlan {
  std::vector<Placement> placements;  // For the tensors before the first constant.
  uint32_t arena_bytes = 0;
};

std::vector<Placement> FindLifetimes(const Graph& graph) {
  const auto end = static_cast<int32_t>(graph.nodes.size());
  std::vector<Placement> placements;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.is_constant()) break;
    placements.push_back({0, -1, tensor.kind == TensorKind::kState ? end : -1});
  }
  const auto read = [&](const std::vector<TensorId>& ids, int32_t at) {
    for (const TensorId id : ids) {
      if (id == kNoTensor || graph[id].kind != TensorKind::kActivation) continue;
      placements[Index(id)].last_use = at;
    }
  };
  for (int32_t at = 0; at < end; ++at) {
    read(graph.nodes[at].inputs, at);
    for (const TensorId id : graph.nodes[at].outputs) placements[Index(id)] = {0, at, at};
  }
  read(graph.outputs, end);
  return placements;
}

MemoryPlan PlanMemory(const Graph& graph) {
  MemoryPlan plan{FindLifetimes(graph)};
  std::vector<PlannedTensor> tensors;
  for (const Placement& placement : plan.placements) {
    const size_t bytes = graph.View(TensorId(tensors.size())).bytes();
    tensors.push_back({static_cast<uint32_t>(bytes), placement.first_use, placement.last_use});
  }
  // Sharing more is tried first, so that it wins a tie.
  const std::vector<PlannedTensor> unplanned = tensors;
  const auto has = [&](Aliasing aliasing) {
    return std::ranges::any_of(
        graph.nodes, [&](const Node& node) { return node.op->family->aliasing == aliasing; });
  };
  uint64_t arena_bytes = UINT64_MAX;
  for (const auto& [parts, wholes] :
       {std::pair(true, true), {false, true}, {true, false}, {false, false}}) {
    if ((parts && !has(Aliasing::kPart)) || (wholes && !has(Aliasing::kWhole))) continue;
    std::vector<PlannedTensor> trial = unplanned;
    Planner planner(trial);
    for (const Node& node : graph.nodes) {
      const GraphNode view(graph, node);
      planner.Share(view);
      if (parts) planner.SharePart(view);
      if (wholes) planner.ShareWhole(view);
    }
    if (const uint64_t bytes = planner.Place(); bytes < arena_bytes) {
      arena_bytes = bytes;
      tensors = std::move(trial);
    }
  }
  if (arena_bytes > kMaxArenaBytes) {
    throw Error("the model needs an arena of {} bytes, and the limit is {}", arena_bytes,
                kMaxArenaBytes);
  }
  plan.arena_bytes = static_cast<uint32_t>(arena_bytes);
  for (size_t i = 0; i < tensors.size(); ++i) plan.placements[i].offset = tensors[i].offset;
  return plan;
}

// An upper bound on the size of the file. The builder must be given its memory in one piece, or
// it would hold up to twice that, and it aborts past 2 GiB.
size_t BoundFileSize(const Graph& graph) {
  constexpr size_t kPerTable = 256;  // Its fields, a shape, vector lengths and padding.
  size_t bytes = kPerTable + 4 * (graph.inputs.size() + graph.outputs.size());
  std::set<ConstantData> constants;
  for (const Tensor& tensor : graph.tensors) {
    bytes += kPerTable + tensor.name.size() + tensor.source.size();
    bytes += 8 * tensor.quantization.scales.size() + 4 * tensor.source_gains.size();
    if (tensor.data && constants.insert(tensor.data).second) bytes += tensor.data->size();
  }
  for (const Node& node : graph.nodes) {
    bytes += kPerTable + node.name.size() + 4 * (node.inputs.size() + node.outputs.size());
    for (int i = 0; i < node.attributes.size(); ++i) {
      bytes += kPerTable + 4 * node.attributes.at(i).size();
    }
  }
  for (const auto& [key, value] : graph.metadata) bytes += kPerTable + key.size() + value.size();
  if (bytes >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    throw Error("the model takes about {} bytes, and a file holds at most 2 GiB", bytes);
  }
  return bytes;
}

// Has the builder work in the buffer that the model will keep, which saves a copy of the weights.
class BufferAllocator final : public flatbuffers::Allocator {
 public:
  uint8_t* allocate(size_t size) override {
    return reinterpret_cast<uint8_t*>(buffers_.emplace_back(size).span().data());
  }
  void deallocate(uint8_t* /*memory*/, size_t /*size*/) override {}

  // The builder fills the last buffer from its end.
  AlignedBuffer Take(size_t used) {
    AlignedBuffer buffer = std::move(buffers_.back());
    std::memmove(buffer.span().data(), buffer.span().last(used).data(), used);
    buffer.Shrink(used);
    return buffer;
  }

 private:
  std::vector<AlignedBuffer> buffers_;
};

class Encoder {
 public:
  explicit Encoder(const Graph& graph)
      : graph_(graph), builder_(BoundFileSize(graph), &allocator_) {}

  AlignedBuffer Encode(const MemoryPlan& plan) {
    // The builder works backwards, so this puts the bulk at the end and the structure together.
    for (const Tensor& tensor : graph_.tensors) {
      if (tensor.data && !data_.contains(tensor.data)) {
        data_[tensor.data] = EncodeBytes(*tensor.data, kModelAlignment);
      }
    }
    std::vector<Offset<schema::Tensor>> tensors;
    for (const Tensor& tensor : graph_.tensors) {
      tensors.push_back(EncodeTensor(
          tensor, tensor.is_constant() ? Placement() : plan.placements[tensors.size()]));
    }
    std::vector<Offset<schema::Node>> nodes;
    for (const Node& node : graph_.nodes) nodes.push_back(EncodeNode(node));
    std::vector<Offset<schema::Metadata>> metadata;
    for (const auto& [key, value] : graph_.metadata) {
      const auto stored_key = builder_.CreateString(key);
      const auto stored_value = EncodeBytes(std::as_bytes(std::span(value)), 1);
      metadata.push_back(schema::CreateMetadata(builder_, stored_key, stored_value));
    }
    const Ints inputs = ToInts(graph_.inputs);
    const Ints outputs = ToInts(graph_.outputs);
    schema::FinishModelBuffer(
        builder_, schema::CreateModelDirect(builder_, kFormatVersion, &tensors, &nodes, &inputs,
                                            &outputs, plan.arena_bytes, &metadata));
    return allocator_.Take(builder_.GetSize());
  }

 private:
  template <typename T>
  using Offset = flatbuffers::Offset<T>;
  using ByteVector = Offset<flatbuffers::Vector<uint8_t>>;

  // Below, each part is made in a statement of its own: the order of a call's arguments is up to
  // the compiler, and would make the file's bytes depend on it.

  static Ints ToInts(const std::vector<TensorId>& ids) {
    Ints ints;
    for (const TensorId id : ids) ints.push_back(static_cast<int32_t>(id));
    return ints;
  }

  ByteVector EncodeBytes(std::span<const std::byte> bytes, size_t alignment) {
    builder_.ForceVectorAlignment(bytes.size(), 1, alignment);
    return builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }

  Offset<schema::Quantization> EncodeQuantization(const Quantization& quantization) {
    if (quantization.empty()) return {};
    Ints zero_points = quantization.zero_points;
    if (std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points)) {
      zero_points.resize(1);
    }
    return schema::CreateQuantizationDirect(builder_, &quantization.scales, &zero_points,
                                            quantization.axis);
  }

  Offset<schema::Tensor> EncodeTensor(const Tensor& tensor, const Placement& placement) {
    const auto name = builder_.CreateSharedString(tensor.name);
    const auto shape = builder_.CreateVector(tensor.shape.begin(), tensor.shape.rank());
    const auto quantization = EncodeQuantization(tensor.quantization);
    Offset<flatbuffers::String> source;
    if (!tensor.source.empty()) source = builder_.CreateSharedString(tensor.source);
    Offset<flatbuffers::Vector<float>> gains;
    if (!tensor.source_gains.empty()) gains = builder_.CreateVector(tensor.source_gains);
    return schema::CreateTensor(builder_, name, static_cast<schema::DataType>(tensor.type),
                                static_cast<schema::TensorKind>(tensor.kind), shape, quantization,
                                tensor.data ? data_.at(tensor.data) : ByteVector(),
                                placement.offset, placement.first_use, placement.last_use, source,
                                gains);
  }

  Offset<schema::Attribute> EncodeAttribute(const AttributeView& attribute) {
    const auto name = builder_.CreateSharedString(attribute.name);
    const size_t size = attribute.size();
    if (attribute.type == AttributeType::kInts) {
      return schema::CreateAttribute(builder_, name,
                                     builder_.CreateVector(attribute.ints.data(), size));
    }
    if (attribute.type == AttributeType::kFloats) {
      return schema::CreateAttribute(builder_, name, {},
                                     builder_.CreateVector(attribute.floats.data(), size));
    }
    return schema::CreateAttribute(builder_, name, {}, {}, EncodeBytes(attribute.bytes, 4));
  }

  Offset<schema::Node> EncodeNode(const Node& node) {
    std::vector<Offset<schema::Attribute>> attributes;
    for (int i = 0; i < node.attributes.size(); ++i) {
      attributes.push_back(EncodeAttribute(node.attributes.at(i)));
    }
    const auto name = builder_.CreateSharedString(node.name);
    const auto op = builder_.CreateSharedString(node.op->name);
    const auto inputs = builder_.CreateVector(ToInts(node.inputs));
    const auto outputs = builder_.CreateVector(ToInts(node.outputs));
    return schema::CreateNode(builder_, name, op, inputs, outputs,
                              builder_.CreateVector(attributes));
  }

  const Graph& graph_;
  BufferAllocator allocator_;
  flatbuffers::FlatBufferBuilder builder_;
  std::map<ConstantData, ByteVector> data_;
};

}  // namespace

OwnedModel Compile(const Graph& graph) {
  Validate(graph);
  const Graph ordered = InFileOrder(graph);
  return OwnedModel(Encoder(ordered).Encode(PlanMemory(ordered)));
}

}  // namespace octavo
