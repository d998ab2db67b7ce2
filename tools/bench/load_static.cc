#include <stdexcept>

#include "tools/bench/load.h"

namespace octavo::bench {

ModelBytes ConvertModel(const Options& options) {
  throw std::runtime_error(options.model +
                           ": this build reads only .octavo files, and cannot resize a model; use "
                           "`octavo convert`");
}

}  // namespace octavo::bench
