// What the graph says of an output: the kind of node that computed each of its elements.

#pragma once

#include <vector>

#include "runtime/model.h"

namespace octavo {

enum class Origin : uint8_t {
  kOther,
  kLayer,     // A weighted sum with no activation, perhaps masked.
  kFeatures,  // An activation, a normalization or a pool.
  kRecurrent,
  kSoftmax,
  kLogSoftmax,
  kLogistic,
  kChoice,  // An index, a comparison, or arithmetic on plain integers.
};

// Looks back through conversions and data movement. Gives just one if all elements share it.
std::vector<Origin> FindOrigins(const Model& model, TensorId output);

// An axis of a tensor: how many places it has, and how many elements lie between two of them.
struct Axis {
  size_t extent = 1;
  size_t stride = 1;
};

// Where the output has the channels of the node that computed it, if a transposition has moved them
// from the end. Otherwise it gives that node's last axis, which a reshape may have split or joined.
Axis FindChannels(const Model& model, TensorId output);

}  // namespace octavo
