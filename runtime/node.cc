#include "runtime/node.h"

#include "runtime/operator.h"

namespace octavo {

namespace {

constexpr AttributeView kAbsent;

const AttributeView& Find(Span<const AttributeView> attributes, const char* name) {
  for (const AttributeView& candidate : attributes) {
    if (candidate.name == name || (*candidate.name == *name && SameName(candidate.name, name)))
      return candidate;
  }
  return kAbsent;
}

}  // namespace

AttributeView NodeView::attribute(const AttributeSpec& spec) const {
  if (kBuildsOpenShapes && decoded_attributes_ != nullptr)
    return Find(*decoded_attributes_, spec.name);
  for (int i = 0, count = attribute_count(); i < count; ++i) {
    const AttributeView candidate = attribute_at(i);
    if (SameName(candidate.name, spec.name)) return candidate;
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
