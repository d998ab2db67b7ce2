// The first stage of the runtime: an .octavo file, checked and read in place.
//
// A Model owns nothing. The bytes and the operator list must outlive it and everything made from
// it. Once Load has succeeded, every index, shape and arena offset in the file is safe to use.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/node.h"
#include "runtime/operator.h"
#include "runtime/planner.h"
#include "runtime/status.h"
#include "runtime/tensor.h"

namespace octavo {

namespace schema {
struct Model;
struct Node;
}  // namespace schema

inline constexpr uint32_t kFormatVersion = 2;
inline constexpr size_t kMaxArenaBytes = INT32_MAX;

// Whether the bytes carry the format's identifier.
bool IsOctavoFile(Span<const std::byte> bytes);

// What Model::open_shapes() would give, without the cost of checking the rest.
Status FindOpenShapes(Span<const std::byte> bytes, Span<const std::byte>& found);

// The weights segment of a file that loads: nothing in it is part of the FlatBuffer. May be empty.
Span<const std::byte> FindSegment(Span<const std::byte> bytes);

// The bits of OCTAVO_TYPES that a node's kernel needs.
uint32_t TypesNeeded(const NodeView& node);

// Where and when a tensor is in the arena, if no nodes are fused.
struct Placement {
  uint32_t offset = 0;
  int32_t first_use = 0;  // The node that writes it; -1 for inputs and state.
  int32_t last_use = 0;   // The last node that reads it; the node count for outputs and state.
};

// A model's tensors and nodes, decoded so that their extents can be replaced: see SizedModel.
struct DecodedModel {
  struct Node {
    const Operator* op;
    Span<const TensorId> inputs;
    Span<const TensorId> outputs;
    Span<AttributeView> attributes;
    const schema::Node* stored;
  };

  TensorView* tensors;
  Node* nodes;
};

class ModelNode;

class Model {
 public:
  // On failure `model` is unchanged.
  static Status Load(Span<const std::byte> bytes, OperatorList operators, Model& model);

  // For a file that Load has accepted before, with that result's arena_tensor_count.
  static Model Trusted(const std::byte* file, OperatorList operators, int arena_tensor_count);

  int tensor_count() const;
  // The tensors that are not constants come first, in order of their first use.
  int arena_tensor_count() const { return arena_tensor_count_; }
  TensorView tensor(TensorId id) const {
    if (kBuildsOpenShapes && decoded_ != nullptr && id != kNoTensor)
      return decoded_->tensors[Index(id)];
    return StoredTensor(id);
  }
  Placement placement(TensorId id) const;
  // The name of the tensor in the source model that holds the same real values.
  const char* source(TensorId id) const;
  // What those were multiplied by along the last axis; usually empty. Its size is not checked.
  Span<const float> source_gains(TensorId id) const;

  int node_count() const;
  ModelNode node(int index) const;

  Span<const TensorId> inputs() const;
  Span<const TensorId> outputs() const;
  size_t arena_bytes() const;
  // For OpenShapes::Load, which checks it. Empty if all shapes are fixed.
  Span<const std::byte> open_shapes() const;

  struct Metadata {
    const char* key;
    Span<const std::byte> value;
  };
  int metadata_count() const;
  Metadata metadata(int index) const;

 private:
  friend class SizedModel;

  TensorView StoredTensor(TensorId id) const;
  Status CheckTensors(size_t file_bytes);
  Status CheckReferences() const;

  const schema::Model* root() const;
  OperatorList operators() const { return {operators_, operator_count_}; }

  // A header has the size of these built in, so they may not grow.
  const std::byte* file_ = nullptr;
  const DecodedModel* decoded_ = nullptr;  // If it is there, it stands for what is stored.
  const Operator* const* operators_ = nullptr;
  uint32_t operator_count_ = 0;
  int arena_tensor_count_ = 0;
};

class ModelNode final : public NodeView {
 public:
  const char* name() const override;
  const Operator& op() const override { return *op_; }
  int input_count() const override { return static_cast<int>(input_ids().size()); }
  int output_count() const override { return static_cast<int>(output_ids().size()); }
  TensorView input(int index) const override;
  TensorView output(int index) const override;
  int attribute_count() const override;
  AttributeView attribute_at(int index) const override;

  Span<const TensorId> input_ids() const;
  Span<const TensorId> output_ids() const;

 private:
  friend class Model;
  friend class SizedModel;
  ModelNode(const Model& model, const schema::Node* node, const Operator* op)
      : model_(model), node_(node), op_(op) {}
  ModelNode(const Model& model, const DecodedModel::Node& decoded)
      : model_(model), node_(decoded.stored), op_(decoded.op), decoded_(&decoded) {
    decoded_attributes_ = &decoded.attributes;
  }

  bool is_decoded() const { return kBuildsOpenShapes && decoded_ != nullptr; }

  Model model_;
  const schema::Node* node_;
  const Operator* op_;
  const DecodedModel::Node* decoded_ = nullptr;
};

// The bits of OCTAVO_TYPES that a model needs.
uint32_t TypesNeeded(const Model& model);

inline int64_t Macs(const Model& model) {
  int64_t total = 0;
  for (int i = 0; i < model.node_count(); ++i) total += Macs(model.node(i));
  return total;
}

// A failure, with the node that it concerns named before it.
Status AtNode(const Status& status, const Model& model, int index);

}  // namespace octavo
