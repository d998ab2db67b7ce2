// An ONNX file as plain data. Translators never see protobuf, whose headers are slow to compile.

#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/edit/cut.h"
#include "graph/ir/graph.h"
#include "hosted/aligned_buffer.h"

namespace octavo::onnx {

// One of ONNX's element types.
struct ElementType {
  static ElementType Of(int64_t code);

  std::string name;
  std::optional<DataType> stored;  // What constants of the type are held in, if anything.
  bool exact = false;              // `stored` is the very same type, so activations may have it.

  DataType Exactly() const;  // An Error unless `exact`.
  // That, or float32 for the floats of 16 bits, which activations are computed in.
  DataType Computed() const;
};

struct StoredTensor {
  Tensor tensor;
  ElementType type;
};

struct Dimension {
  int64_t extent = -1;  // Negative if it is open.
  std::string symbol;
};

// An input or output of a graph.
struct Port {
  std::string name;
  std::optional<ElementType> type;
  std::optional<std::vector<Dimension>> dimensions;
};

struct StoredGraph;
// Nothing, for a kind that no supported operator has.
using Attribute =
    std::variant<std::monostate, std::vector<int64_t>, Floats, std::vector<std::string>,
                 StoredTensor, std::shared_ptr<StoredGraph>>;

struct StoredNode {
  std::string name;  // Its first output's, if it has none.
  std::string op;    // With its domain in front, unless that is ONNX's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

struct StoredGraph {
  std::vector<StoredNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<Port> inputs;  // Without those that have an initializer.
  std::vector<Port> outputs;
};

struct Document {
  int64_t opset = 0;
  uint64_t bytes = 0;  // Of the file and its external data.
  StoredGraph graph;
  Part part;  // Of the file's graph, that `graph` is.
  std::map<std::string, std::string> metadata;
};

struct ExternalData {
  std::optional<std::filesystem::path> folder;                // Its files must lie inside this.
  std::function<void(const std::filesystem::path&)> on_file;  // May be empty.
};

// Frees the file as soon as it is parsed.
Document ReadDocument(AlignedBuffer file, const ExternalData& external, const Cut& cut = {});

}  // namespace octavo::onnx
