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

std::span<const Translator> Translators();
const Translator* TranslatorOf(const NodeView& node);  // Null if its family has none.
bool IsSupported(const NodeView& node);

// Convolutions of every kind, fully connected and matmul.
bool SupportsSum(const NodeView& node);
void TranslateSum(const NodeView& node, Assembler& assembler);

}  // namespace octavo::cuda
