// Cuts work along its batch, so that one slice can be copied while another is computed.

#pragma once

#include "kernels/cuda/work.h"

namespace octavo::cuda {

// The first extent of all the work's activations, if no node mixes the samples along it.
// Otherwise 1.
int32_t BatchOf(const Work& work);

// A node as it would be with another batch.
class SlicedNode final : public NodeView {
 public:
  SlicedNode(const NodeView& node, int32_t samples) : node_(node), samples_(samples) {}

  const char* name() const override { return node_.name(); }
  const Operator& op() const override { return node_.op(); }
  int input_count() const override { return node_.input_count(); }
  int output_count() const override { return node_.output_count(); }
  TensorView input(int index) const override { return Cut(node_.input(index)); }
  TensorView output(int index) const override { return Cut(node_.output(index)); }
  int attribute_count() const override { return node_.attribute_count(); }
  AttributeView attribute_at(int index) const override { return node_.attribute_at(index); }

 private:
  TensorView Cut(TensorView tensor) const {
    if (tensor.present() && !tensor.is_constant()) tensor.shape[0] = samples_;
    return tensor;
  }

  const NodeView& node_;
  int32_t samples_;
};

}  // namespace octavo::cuda
