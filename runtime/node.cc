#include "runtime/node.h"

#include <cstring>

namespace octavo {

AttributeView NodeView::attribute(const char* key) const {
  for (int i = 0, count = attribute_count(); i < count; ++i) {
    const AttributeView candidate = attribute_at(i);
    if (std::strcmp(candidate.name, key) == 0) return candidate;
  }
  return {};
}

int32_t NodeView::integer(const char* key, int32_t otherwise) const {
  const auto values = ints(key);
  return values.empty() ? otherwise : values[0];
}

float NodeView::real(const char* key, float otherwise) const {
  const auto values = floats(key);
  return values.empty() ? otherwise : values[0];
}

}  // namespace octavo
