// Opens a model in any format that Octavo reads, told by its content.

#pragma once

#include <filesystem>

#include "graph/compile/owned_model.h"
#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"

namespace octavo {

// A model's file, or its contents.
struct ModelFile {
  ModelFile(const std::convertible_to<std::filesystem::path> auto& path)
      : name(std::filesystem::path(path).string()),
        folder(std::filesystem::path(path).parent_path()) {}
  ModelFile(std::string title, std::span<const std::byte> bytes,
            std::optional<std::filesystem::path> beside)
      : name(std::move(title)), folder(std::move(beside)), contents(bytes) {}

  AlignedBuffer Read() const;

  std::string name;
  std::optional<std::filesystem::path> folder;  // Where its external data is.
  std::optional<std::span<const std::byte>>
      contents;  // They outlive this. Without them, `name` is the path.
};

// Both throw an Error whose message starts with the file's name.

// The graph is lowered and valid, and has the source's nodes, unless it has become a decoder.
Graph ReadGraph(const ModelFile& file, const ImportOptions& options = {});

// An .octavo file that needs no resizing is used exactly as stored. Other formats are simplified.
OwnedModel ReadModel(const ModelFile& file, const ImportOptions& options = {});

// What ReadModel makes of a graph from another format.
OwnedModel CompileSimplified(Graph graph);

// An Error if a signature is asked for, and none of the models is of that signature.
void RequireSignature(const std::string& name, const std::string& signature,
                      std::initializer_list<const Model*> models);

}  // namespace octavo
