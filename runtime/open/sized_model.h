// A model with open shapes, as it is at one choice of extents.
//
// Its Model answers with those shapes and attributes, so that operator definitions and back ends
// see an ordinary model. Its tables are in the caller's memory, and copies share them.

#pragma once

#include "runtime/backend.h"
#include "runtime/open/open_shapes.h"

namespace octavo {

class SizedModel {
 public:
  // `bounds` has the largest extent of each axis. Each tensor starts at the largest shape that
  // those allow. False if the allocator ran out: it may need still more than it has counted.
  bool Decode(const Model& model, const OpenShapes& shapes, Span<const int32_t> bounds,
              BumpAllocator& allocator);

  const Model& model() const { return model_; }

  // Each is within its bound. No node may be used until it has passed UpdateNode.
  void SetExtents(Span<const int32_t> extents);
  // Checks the node as the loader would, and brings its lowered attributes up to date.
  Status UpdateNode(int index);
  // In its place for all nodes, at extents at which they have all passed it before.
  Status LowerNodes();

 private:
  void NarrowRanges(Span<const int32_t> bounds, Interval* ranges, uint64_t* axes);
  void SetLargestShapes(Span<const int32_t> bounds, Interval* ranges, uint64_t* axes);
  bool CopyOpenAttributes(const Model& stored, BumpAllocator& allocator);
  Status Lower(int index, const ModelNode& node);

  struct NodeEntry {
    bool is_open = false;
    int32_t* lowered = nullptr;  // The attribute that depends on extents, if it has one.
  };

  Model model_;
  OpenShapes shapes_;
  DecodedModel* decoded_ = nullptr;
  NodeEntry* nodes_ = nullptr;
  int64_t* results_ = nullptr;   // By expression.
  int32_t** targets_ = nullptr;  // By open value: where it goes.
};

}  // namespace octavo
