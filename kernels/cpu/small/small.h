// The back end for microcontrollers. It packs nothing, so weights can stay in flash.
//
// Each kernel is a call: a struct of plain numbers and the references of runtime/plan/memory.h.
//
//   Describe(node, call)  fills it in, or declines the node
//   scratch_bytes()       is the same on every processor
//   Run(memory)           computes any node that it describes
//   RunInt8(memory)       is less code, for a call that is_int8()
//
// The loader describes a node on the device. The converter can do it ahead of time, and store the
// call in a plan: see runtime/plan/format.h.

#pragma once

#include "kernels/cpu/small/elementwise.h"
#include "kernels/cpu/small/layer.h"
#include "kernels/cpu/small/recurrent.h"
#include "kernels/cpu/small/reductions.h"
#include "runtime/backend.h"
#include "runtime/ops/all.h"

// X(name, call)
#define OCTAVO_SMALL_CALLS(X)     \
  X(dense, DenseCall)             \
  X(convolution, ConvolutionCall) \
  X(depthwise, DepthwiseCall)     \
  X(recurrent, RecurrentCall)     \
  X(binary, BinaryCall)           \
  X(unary, UnaryCall)             \
  X(conversion, ConversionCall)   \
  X(pool, PoolCall)               \
  X(mean, MeanCall)               \
  X(softmax, SoftmaxCall)         \
  X(move, MoveCall)

namespace octavo::small {

extern const Backend kBackend;

// Plans store calls, so a change to one, or to a struct within it, needs a new plan format.
static_assert(sizeof(DenseCall) == 80 && sizeof(ConvolutionCall) == 136 &&
              sizeof(DepthwiseCall) == 136 && sizeof(RecurrentCall) == 424 &&
              sizeof(BinaryCall) == 184 && sizeof(UnaryCall) == 56 &&
              sizeof(ConversionCall) == 32 && sizeof(PoolCall) == 88 && sizeof(MeanCall) == 48 &&
              sizeof(SoftmaxCall) == 48 && sizeof(MoveCall) == 16);

template <typename Call>
struct BoundSmallCall {
  void Run(const Frame& frame) const { call.Run({frame.arena, frame.offsets, frame.scratch, 0}); }

  Call call;
};

template <typename Call>
bool Prepare(PrepareContext& context) {
  BoundSmallCall<Call> bound{};
  if (!Call::Describe(context.node(), bound.call)) return false;
  context.RequestScratch(bound.call.scratch_bytes());
  return context.Bind(bound);
}

// X(family, call), in order of preference. Each call declines the operators of others.
#define OCTAVO_SMALL_FAMILIES(X)         \
  X(kWeightedSumFamily, DenseCall)       \
  X(kWeightedSumFamily, ConvolutionCall) \
  X(kWeightedSumFamily, DepthwiseCall)   \
  X(kRecurrentFamily, RecurrentCall)     \
  X(kBinaryFamily, BinaryCall)           \
  X(kUnaryFamily, UnaryCall)             \
  X(kRequantizeFamily, UnaryCall)        \
  X(kQuantizeFamily, ConversionCall)     \
  X(kDequantizeFamily, ConversionCall)   \
  X(kPoolFamily, PoolCall)               \
  X(kReduceFamily, MeanCall)             \
  X(kSoftmaxFamily, SoftmaxCall)         \
  X(kReshapeFamily, MoveCall)            \
  X(kAssignFamily, MoveCall)

}  // namespace octavo::small
