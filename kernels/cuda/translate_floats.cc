#include "kernels/cuda/assembler.h"
#include "kernels/cuda/translate.h"

namespace octavo::cuda {

std::span<const Translator> FloatTranslators() { return {}; }

}  // namespace octavo::cuda
