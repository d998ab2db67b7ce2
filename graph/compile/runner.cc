#include "graph/compile/runner.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace octavo {
namespace {

PrepareOptions Resolve(const RunOptions& options) {
  PrepareOptions resolved{{}, options.threads, /*fuse=*/!options.observe};
  ThrowIfFailed(ResolveBackend(options.backend, resolved));
  return resolved;
}

}  // namespace

Runner::Runner(OwnedModel model, const RunOptions& options)
    : Runner(std::move(model), Resolve(options), options.follow_data) {}

Runner::Runner(OwnedModel model, const PrepareOptions& options, bool follow_data)
    : file_(std::move(model)) {
  ThrowIfFailed(Create(*file_, options, {follow_data}));
  for (const TensorId id : file_->inputs()) {
    for (int axis = 0; shapes().axis_count() > 0 && axis < file_->tensor(id).shape.rank(); ++axis) {
      if (const int open = shapes().AxisOf(id, axis); open >= 0)
        input_axes_.push_back({id, axis, open});
    }
  }
}

void Runner::ResizeInputs(std::span<const Shape> given) {
  const auto inputs = model().inputs();
  std::vector<int32_t> wanted = extents();
  std::vector<TensorId> set_by(wanted.size(), kNoTensor);
  for (const auto [id, axis, open] : input_axes_) {
    const Shape& shape = given[std::ranges::find(inputs, id) - inputs.begin()];
    if (shape.rank() != model().tensor(id).shape.rank()) continue;
    const int32_t extent = shape[axis];
    if (set_by[open] != kNoTensor && extent != wanted[open]) {
      throw Error("axis '{}' is {} in input '{}', and {} in input '{}'", shapes().axis(open).name,
                  wanted[open], model().tensor(set_by[open]).name, extent, model().tensor(id).name);
    }
    wanted[open] = extent;
    set_by[open] = id;
  }
  SetExtents(wanted);
}

void Runner::SetExtents(std::span<const int32_t> wanted) { ThrowIfFailed(Resize(wanted)); }

void Runner::Invoke() { ThrowIfFailed(interpreter().Invoke()); }

}  // namespace octavo
