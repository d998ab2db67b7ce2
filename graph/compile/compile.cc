// Writes a graph in the .octavo format.

#include <algorithm>
#include <map>
#include <vector>

#include "graph/compile/open_shapes.h"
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
    throw Error(ErrorKind::kLimit, "the model needs an arena of {} bytes, and the limit is {}",
                arena_bytes, kMaxArenaBytes);
  }
  plan.arena_bytes = static_cast<uint32_t>(arena_bytes);
  for (size_t i = 0; i < tensors.size(); ++i) plan.placements[i].offset = tensors[i].offset;
  return plan;
}

// Smaller constants stay in the FlatBuffer, where they need less padding.
constexpr size_t kLeastSegmentBytes = 1024;

class Encoder {
 public:
  explicit Encoder(const Graph& graph) : graph_(graph) {}

  AlignedBuffer Encode(const MemoryPlan& plan) {
    for (const Tensor& tensor : graph_.tensors) {
      if (!tensor.data || places_.contains(tensor.data)) continue;
      Place& place = places_[tensor.data];
      if (tensor.data->size() < kLeastSegmentBytes) {
        place.inside = EncodeBytes(*tensor.data, kModelAlignment);
      } else {
        place.offset = static_cast<int64_t>(AlignUp(segment_bytes_, kModelAlignment));
        segment_bytes_ = place.offset + tensor.data->size();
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
    const Ints inputs = IndicesOf(graph_.inputs);
    const Ints outputs = IndicesOf(graph_.outputs);
    const Bytes open = EncodeOpenShapes(graph_);
    const ByteVector open_shapes = open.empty() ? ByteVector() : EncodeBytes(open, kModelAlignment);
    const auto stored_tensors = builder_.CreateVector(tensors);
    const auto stored_nodes = builder_.CreateVector(nodes);
    const auto stored_inputs = builder_.CreateVector(inputs);
    const auto stored_outputs = builder_.CreateVector(outputs);
    const auto stored_metadata = builder_.CreateVector(metadata);
    constexpr uint64_t kNotKnownYet = 1;  // Zero would leave the field out.
    schema::FinishModelBuffer(
        builder_, schema::CreateModel(builder_, kFormatVersion, stored_tensors, stored_nodes,
                                      stored_inputs, stored_outputs, plan.arena_bytes,
                                      stored_metadata, kNotKnownYet, open_shapes));
    return WithSegment();
  }

 private:
  template <typename T>
  using Offset = flatbuffers::Offset<T>;
  using ByteVector = Offset<flatbuffers::Vector<uint8_t>>;

  // One or the other.
  struct Place {
    ByteVector inside = {};
    int64_t offset = -1;
  };

  AlignedBuffer WithSegment() const {
    const uint64_t start = AlignUp(builder_.GetSize(), kModelAlignment);
    AlignedBuffer file(start + segment_bytes_);
    const auto write = [&](uint64_t at, std::span<const std::byte> bytes) {
      const auto rest = file.span().subspan(at);
      const size_t padded = std::min<size_t>(AlignUp(bytes.size(), kModelAlignment), rest.size());
      std::fill(std::ranges::copy(bytes, rest.data()).out, rest.data() + padded, std::byte{0});
    };
    write(0, std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
    flatbuffers::GetMutableRoot<flatbuffers::Table>(file.span().data())
        ->SetField<uint64_t>(schema::Model::VT_SEGMENT_OFFSET, start, 0);
    for (const auto& [data, place] : places_) {
      if (place.offset >= 0) write(start + place.offset, *data);
    }
    return file;
  }

  // The builder would abort past its limit.
  void Reserve(uint64_t bytes) const {
    constexpr uint64_t kForTheRest = 64 << 20;
    if (builder_.GetSize() + bytes + kForTheRest >= FLATBUFFERS_MAX_BUFFER_SIZE)
      throw Error(ErrorKind::kLimit, "aside from its weights, a model holds at most 2 GiB");
  }

  // Below, each part is made in a statement of its own: the order of a call's arguments is up to
  // the compiler, and would make the file's bytes depend on it.

  ByteVector EncodeBytes(std::span<const std::byte> bytes, size_t alignment) {
    Reserve(bytes.size());
    builder_.ForceVectorAlignment(bytes.size(), 1, alignment);
    return builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }

  Offset<schema::Quantization> EncodeQuantization(const Quantization& quantization) {
    if (quantization.empty() && quantization.granularity != Granularity::kRow) return {};
    Ints zero_points = quantization.zero_points;
    if (!zero_points.empty() &&
        std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points)) {
      zero_points.resize(1);
    }
    return schema::CreateQuantizationDirect(
        builder_, &quantization.scales, &zero_points, quantization.axis,
        static_cast<schema::Granularity>(quantization.granularity), quantization.block,
        quantization.factors.empty() ? nullptr : &quantization.factors);
  }

  Offset<schema::Tensor> EncodeTensor(const Tensor& tensor, const Placement& placement) {
    Reserve(tensor.name.size() + tensor.source.size() + 8 * tensor.quantization.scales.size() +
            tensor.quantization.factors.size() + 4 * tensor.source_gains.size());
    const Place place = tensor.data ? places_.at(tensor.data) : Place();
    const auto name = builder_.CreateSharedString(tensor.name);
    const auto shape = builder_.CreateVector(tensor.shape.begin(), tensor.shape.rank());
    const auto quantization = EncodeQuantization(tensor.quantization);
    Offset<flatbuffers::String> source;
    if (!tensor.source.empty()) source = builder_.CreateSharedString(tensor.source);
    Offset<flatbuffers::Vector<float>> gains;
    if (!tensor.source_gains.empty()) gains = builder_.CreateVector(tensor.source_gains);
    return schema::CreateTensor(builder_, name, static_cast<schema::DataType>(tensor.type),
                                static_cast<schema::TensorKind>(tensor.kind), shape, quantization,
                                place.inside, placement.offset, placement.first_use,
                                placement.last_use, source, gains, place.offset);
  }

  Offset<schema::Attribute> EncodeAttribute(const AttributeView& attribute) {
    const auto name = builder_.CreateSharedString(attribute.name);
    const size_t size = attribute.size();
    Reserve(4 * size);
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
    Reserve(node.name.size() + 4 * (node.inputs.size() + node.outputs.size()));
    const auto name = builder_.CreateSharedString(node.name);
    const auto op = builder_.CreateSharedString(node.op->name);
    const auto inputs = builder_.CreateVector(IndicesOf(node.inputs));
    const auto outputs = builder_.CreateVector(IndicesOf(node.outputs));
    return schema::CreateNode(builder_, name, op, inputs, outputs,
                              builder_.CreateVector(attributes));
  }

  const Graph& graph_;
  flatbuffers::FlatBufferBuilder builder_;
  std::map<ConstantData, Place> places_;
  uint64_t segment_bytes_ = 0;
};

}  // namespace

OwnedModel Compile(const Graph& graph) {
  Validate(graph);
  Graph ordered = InFileOrder(graph);
  InferOpenShapes(ordered);
  return OwnedModel(Encoder(ordered).Encode(PlanMemory(ordered)));
}

}  // namespace octavo
