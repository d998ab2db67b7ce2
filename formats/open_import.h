// Imports a model with as many of its axes open as it allows.

#pragma once

#include <functional>

#include "graph/edit/import_options.h"
#include "graph/ir/graph.h"

namespace octavo {

using Translation = std::function<Graph(const ImportOptions& options)>;

// `has_extents` says that the source gives its open axes extents too, as a .tflite file does. Those
// serve where an axis cannot stay open; without them that is an Error.
Graph ImportOpen(const Translation& translate, ImportOptions options, bool has_extents);

}  // namespace octavo
