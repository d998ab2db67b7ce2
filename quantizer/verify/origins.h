// What the graph says of an output: the kind of node that computed each of its elements.

#pragma once

#include <algorithm>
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
  size_t outer = 0;  // If not 0, the elements outside it, and the stride varies with an open axis.

  // In a tensor of so many elements.
  Axis Within(size_t elements) const {
    return {extent, outer == 0 ? stride : std::max<size_t>(elements / outer / extent, 1)};
  }
};

// Where the output has the channels of the node that computed it, if a transposition has moved them
// from the end. Otherwise it gives that node's last axis, which a reshape may have split or joined.
Axis FindChannels(const Model& model, TensorId output);

}  // namespace octavo
