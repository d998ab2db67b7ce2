// The sliding window of ONNX's convolutions and pools, over one to three spatial axes.
//
// Our operators slide over two. A missing axis is one of extent 1, and a third, the depth, is
// spelled out with the slices of Taps.

#pragma once

#include <string>
#include <vector>

#include "formats/onnx/node_reader.h"

namespace octavo::onnx {

// The window along one axis.
struct Slide {
  int64_t span() const { return int64_t{taps - 1} * dilation + 1; }
  // How many windows fit an input of this extent.
  Dim Count(const Dim& extent) const {
    return FloorDivide(extent + before + after - span(), stride) + 1;
  }

  int32_t taps = 1;
  int32_t stride = 1;
  int32_t dilation = 1;
  Dim before = 0;  // The padding.
  Dim after = 0;
};

class Window {
 public:
  // Reads the attributes "strides", "dilations", "pads" and "auto_pad".
  Window(NodeReader& node, const Ints& taps);
  // A window of one element.
  explicit Window(size_t axes) : slides(axes) {}

  // Whether "auto_pad" decides the padding.
  bool same() const { return auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower; }
  void SharePadding(size_t axis, const Dim& total);
  // Works out such padding for an input in ONNX's layout.
  void ResolveSame(const Dims& input);

  // Those of our operator, for the last two axes.
  Attributes PlaneAttributes() const;
  Ints PlaneTaps() const { return {rows().taps, slides.back().taps}; }

  std::vector<Slide> slides;

 private:
  enum class AutoPad : uint8_t { kNone, kValid, kSameUpper, kSameLower };

  Slide rows() const { return slides.size() < 2 ? Slide() : slides.end()[-2]; }

  AutoPad auto_pad_ = AutoPad::kNone;
};

// The number of spatial axes of an input, or an Error.
size_t SpatialAxes(const NodeReader& node, TensorId input);

// An attribute's value for each spatial axis. None is below `least`, which is also the default.
Ints Spatial(const std::string& name, const Ints& values, size_t axes, int32_t least);

// Pads one axis with a constant, which is zero for kNoTensor. A negative amount crops.
TensorId PadAxis(Builder& builder, TensorId x, int axis, const Dim& before, const Dim& after,
                 TensorId fill = kNoTensor);

// What each tap reads as the window slides along an axis of `x`, which is padded with `fill`.
std::vector<TensorId> Taps(NodeReader& node, TensorId x, int axis, const Slide& slide,
                           TensorId fill = kNoTensor);

}  // namespace octavo::onnx
