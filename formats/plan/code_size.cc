#include "formats/plan/code_size.h"

#include <string_view>

namespace octavo::plan {
namespace {

// What linking each kernel adds, by GCC 12.2 at -O2 with OCTAVO_TYPES set, on the larger of a
// Cortex-M4 and a Cortex-M55. Whole images for a Cortex-M0+ and for RV32 are within a tenth of
// those.
struct Size {
  std::string_view call;
  int64_t int8_bytes;
  int64_t other_bytes;
  bool is_layer = false;
};
constexpr Size kSizes[] = {{"dense", 700, 1500, true},
                           {"convolution", 2800, 5000, true},
                           {"depthwise", 2100, 3800, true},
                           {"recurrent", 3900, 6400, true},
                           {"binary", 2800, 5200},
                           {"unary", 1000, 4400},
                           {"conversion", 2000, 2400},
                           {"pool", 1300, 2500},
                           {"mean", 1100, 2000},
                           {"softmax", 1300, 3400},
                           {"move", 300, 300},
                           {"reference_lstm", 0, 23000},
                           {"reference_gru", 0, 23000},
                           {"reference", 0, 3000}};
constexpr int64_t kInterfaceBytes = 2700;  // With the example's start-up and its C library.
constexpr int64_t kLayersShare = 2000;
constexpr int64_t kReferenceKernelsShare = 5000;

}  // namespace

int64_t EstimateCodeBytes(std::span<const LinkableKernel> kernels) {
  constexpr std::string_view kPrefix = "octavo_plan_";
  int64_t bytes = kInterfaceBytes;
  bool has_layer = false;
  bool has_reference = false;
  for (const LinkableKernel& kernel : kernels) {
    const std::string_view name = std::string_view(kernel.symbol).substr(kPrefix.size());
    has_reference = has_reference || name.starts_with("reference");
    for (const Size& size : kSizes) {
      if (!name.starts_with(size.call)) continue;
      bytes += name.ends_with("_int8") ? size.int8_bytes : size.other_bytes;
      has_layer = has_layer || size.is_layer;
      break;
    }
  }
  return bytes + (has_layer ? kLayersShare : 0) + (has_reference ? kReferenceKernelsShare : 0);
}

}  // namespace octavo::plan
