// Which nodes the GPU takes, and the commands for each.

#pragma once

#include <span>

#include "runtime/operator.h"

namespace octavo::cuda {

class Assembler;

struct Translator {
  const Family* family;
  bool (*supports)(const NodeView& node);
  void (*translate)(const NodeView& node, Assembler& assembler);
  const char* fault = nullptr;  // The message, if its kernels can meet bad data.
};

inline bool Always(const NodeView& /*node*/) { return true; }

inline int32_t RowsOf(const TensorView& tensor) { return tensor.elements() / tensor.shape.last(); }

inline constexpr const char* kIndexFault = "an index is outside its axis";

// A family may have several, for different types. The first that supports a node takes it.
std::span<const Translator> Translators();
const Translator* TranslatorOf(const NodeView& node);  // Null if none does.

// Parts of that list. translate_codes.h has the others.
std::span<const Translator> SumTranslators();
std::span<const Translator> FloatTranslators();

}  // namespace octavo::cuda
