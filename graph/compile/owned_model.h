// A loaded model together with its bytes, and the conversions between that and a Graph.

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "graph/ir/graph.h"
#include "graph/ir/metadata.h"
#include "hosted/aligned_buffer.h"
#include "runtime/model.h"

namespace octavo {

// Immutable. Copies share the bytes.
class OwnedModel {
 public:
  // Loads the contents of an .octavo file, or throws an Error.
  explicit OwnedModel(AlignedBuffer bytes);

  const Model& operator*() const { return model_; }
  const Model* operator->() const { return &model_; }
  std::span<const std::byte> bytes() const { return bytes_->span(); }

  // Makes the graph refer to these bytes for each constant that they hold too, in place of a copy.
  void ShareConstantsWith(Graph& graph) const;

 private:
  std::shared_ptr<const AlignedBuffer> bytes_;
  Model model_;
};

// Validates a lowered graph, plans its memory and encodes it. Equal graphs give equal bytes.
OwnedModel Compile(const Graph& graph);

// The inverse of Compile. Lowered attributes are kept as they are stored.
Graph ToGraph(const Model& model);

// Empty if the model has no such key.
std::string_view FindMetadata(const Model& model, std::string_view key);

}  // namespace octavo
