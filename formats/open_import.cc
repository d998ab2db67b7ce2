#include "formats/open_import.h"

#include <algorithm>
#include <optional>

#include "formats/batch_check.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "runtime/arithmetic.h"
#include "support/error.h"

namespace octavo {
namespace {

// Import needs extents at which the model is valid, and a source does not say which those are.
constexpr int32_t kUsualLengths[] = {64, 256, 32, 224, 512, 16, 2048, 8, 16000, 2};

// Whether the graph is valid with each axis of this kind changed by `change`.
bool Takes(Graph graph, AxisKind kind, const std::function<int32_t(const OpenAxis&)>& change) {
  Ints extents;
  for (const OpenAxis& axis : graph.axes)
    extents.push_back(axis.kind == kind ? change(axis) : axis.extent);
  try {
    SetExtents(graph, extents);
    Validate(graph);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// An axis may be open in name only: a reshape has its extent built in, or state has.
bool TakesOthers(const Graph& graph, AxisKind kind) {
  const auto takes = [&](int32_t step) {
    return Takes(graph, kind, [&](const OpenAxis& axis) {
      return SaturateToInt32(int64_t{axis.extent} + (step == 0 ? axis.extent : step));
    });
  };
  const auto is_free = [&](const OpenAxis& axis) { return axis.kind == kind && axis.bound == 0; };
  return std::ranges::none_of(graph.axes, is_free) || takes(0) || takes(2) || takes(32);
}

class Opener {
 public:
  Opener(const Translation& translate, ImportOptions options, bool has_extents)
      : translate_(translate), options_(std::move(options)), has_extents_(has_extents) {
    options_.on_open_axis = [this](const OpenAxis& axis) { declared_[axis.name] = axis; };
  }

  Graph Run() {
    const Opening allowed = options_.opening;
    for (const bool lengths : {true, false}) {
      for (const bool batch : {true, false}) {
        if ((lengths && !allowed.lengths) || (batch && !allowed.batch)) continue;
        if (failure_ && ((!batch && !Declares(AxisKind::kBatch)) ||
                         (!lengths && !(has_extents_ && Declares(AxisKind::kLength)))))
          continue;
        if (std::optional<Graph> graph = Try(batch, lengths)) return std::move(*graph);
      }
    }
    const Error failure = *failure_;
    if (has_extents_) throw Error(failure);
    const bool has_lengths = Declares(AxisKind::kLength);
    const std::string lengths = Lengths();
    // A first axis at which the model is not valid as 1, such as that of a waveform, is no batch.
    if (allowed.lengths && Declares(AxisKind::kBatch)) {
      options_.opening.first_is_batch = false;
      if (std::optional<Graph> graph = Try(true, true)) return std::move(*graph);
    }
    if (!has_lengths) throw Error(failure);
    throw Error(failure.kind(),
                "{}. The model leaves {} open; --input-shape fixes an input's shape",
                failure.what(), lengths);
  }

 private:
  bool Declares(AxisKind kind) const {
    return std::ranges::any_of(declared_,
                               [&](const auto& entry) { return entry.second.kind == kind; });
  }

  std::string Lengths() const {
    std::string names;
    for (const auto& [name, axis] : declared_) {
      if (axis.kind == AxisKind::kLength)
        names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name);
    }
    return names;
  }

  std::optional<Graph> Try(bool batch, bool lengths) {
    for (const int32_t length : kUsualLengths) {
      options_.opening = {batch, lengths, length, options_.opening.first_is_batch};
      try {
        Graph graph = translate_(options_);
        if (!TakesOthers(graph, AxisKind::kBatch) ||
            (has_extents_ && !TakesOthers(graph, AxisKind::kLength)))
          throw Error(ErrorKind::kOpenShape, "it takes no other extents");
        if (has_extents_) MoveToDeclaredExtents(graph);
        CheckBatch(graph);
        return graph;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kSystem || settled_) throw;
        if (length == kUsualLengths[0]) failure_ = error;
        if (!lengths || !Declares(AxisKind::kLength) || error.kind() == ErrorKind::kOpenShape ||
            error.kind() == ErrorKind::kLimit)
          break;
      }
    }
    return {};
  }

  void MoveToDeclaredExtents(Graph& graph) const {
    const auto declared = [&](const OpenAxis& axis) {
      const auto found = declared_.find(axis.name);
      return found == declared_.end() ? axis.extent : std::min(found->second.extent, axis.extent);
    };
    if (!Declares(AxisKind::kLength) || !Takes(graph, AxisKind::kLength, declared)) return;
    Ints extents;
    for (const OpenAxis& axis : graph.axes) extents.push_back(declared(axis));
    SetExtents(graph, extents);
  }

  // A first axis along which values are mixed is a length like any other.
  void CheckBatch(Graph& graph) {
    settled_ = true;
    const bool open = std::ranges::count(graph.axes, AxisKind::kBatch, &OpenAxis::kind) > 0;
    if (!open && !options_.check_batch) return;
    const std::optional<std::string> mixer = FindMixing(graph, [&](std::vector<InputShape> shapes) {
      ImportOptions options = options_;
      options.shapes = std::move(shapes);
      options.bounds.clear();
      if (!open) return translate_(options);
      Graph resized = graph;
      for (OpenAxis& axis : resized.axes) axis.bound = 0;
      ApplyShapeOptions(resized, options);
      return resized;
    });
    if (!mixer) return;
    if (!open) ThrowNotABatch(graph, *mixer);
    for (OpenAxis& axis : graph.axes) {
      if (axis.kind == AxisKind::kBatch) axis.kind = AxisKind::kLength;
    }
    graph.batch_axes.clear();
  }

  const Translation& translate_;
  ImportOptions options_;
  bool has_extents_;
  std::map<std::string, OpenAxis> declared_;
  std::optional<Error> failure_;
  bool settled_ = false;  // The import has succeeded, so a failure is final.
};

}  // namespace

Graph ImportOpen(const Translation& translate, ImportOptions options, bool has_extents) {
  return Opener(translate, std::move(options), has_extents).Run();
}

}  // namespace octavo
