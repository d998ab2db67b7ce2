#include "kernels/cuda/translate.h"

#include <vector>

#include "kernels/cuda/translate_codes.h"

namespace octavo::cuda {

std::span<const Translator> Translators() {
  static const std::vector kAll = [] {
    std::vector<Translator> all;
    for (const auto some :
         {SumTranslators(), codes::ElementwiseTranslators(), codes::MovementTranslators(),
          codes::RowTranslators(), FloatTranslators()})
      all.insert(all.end(), some.begin(), some.end());
    return all;
  }();
  return kAll;
}

const Translator* TranslatorOf(const NodeView& node) {
  const Family* family = node.op().family;
  for (const Translator& translator : Translators()) {
    if (translator.family == family && translator.supports(node)) return &translator;
  }
  return nullptr;
}

}  // namespace octavo::cuda
