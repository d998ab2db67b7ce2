// Opens a model in any format that Octavo reads, told by its content.

#pragma once

#include <filesystem>

#include "graph/compile/owned_model.h"
#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"

namespace octavo {

// Both throw an Error whose message starts with the path.

// The graph is lowered and valid, and has the source's nodes.
Graph ReadGraph(const std::filesystem::path& path, const ImportOptions& options = {});

// An .octavo file that needs no resizing is used exactly as stored. Other formats are simplified.
OwnedModel ReadModel(const std::filesystem::path& path, const ImportOptions& options = {});

// What ReadModel makes of a graph from another format.
OwnedModel CompileSimplified(Graph graph);

}  // namespace octavo
