#include "runtime/node.h"

#include <cstring>

namespace octavo {

AttributeView NodeView::attribute(const AttributeSpec& spec) const {
  for (int i = 0, count = attribute_count(); i < count; ++i) {
    const AttributeView candidate = attribute_at(i);
    if (std::strcmp(candidate.name, spec.name) == 0) return candidate;
  }
  return {};
}

int32_t NodeView::Integer(const AttributeSpec& spec, int32_t otherwise) const {
  const auto values = attribute(spec).ints;
  return values.empty() ? otherwise : values[0];
}

float NodeView::Real(const AttributeSpec& spec, float otherwise) const {
  const auto values = attribute(spec).floats;
  return values.empty() ? otherwise : values[0];
}

}  // namespace octavo
