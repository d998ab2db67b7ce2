#include "formats/c_header.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "formats/firmware.h"
#include "formats/plan/plan.h"
#include "graph/compile/open_shapes.h"
#include "kernels/cpu/small/linkable.h"
#include "runtime/plan/format.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

// Lower case, without the leading and doubled underscores that C and C++ reserve.
std::string ToIdentifier(std::string_view name) {
  std::string result;
  for (const char c : ToLower(name)) {
    if (IsLetter(c) || IsDigit(c)) {
      result += c;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result.ends_with('_')) result.pop_back();
  if (result.empty()) return "model";
  return IsDigit(result[0]) || result.starts_with("octavo") ? "model_" + result : result;
}

// Without anything that could end a comment, start a trigraph or splice lines.
std::string ToComment(std::string_view text, size_t longest = 64) {
  std::string result(text.substr(0, longest));
  std::ranges::replace_if(
      result, [](char c) { return c < ' ' || c > '~' || c == '*' || c == '?' || c == '\\'; }, '_');
  return result;
}

std::string DescribeTensors(const Model& model, const char* role, std::span<const TensorId> ids) {
  const ModelDims dims(model);
  std::string text;
  for (size_t i = 0; i < ids.size(); ++i) {
    const TensorView tensor = model.tensor(ids[i]);
    text += fmt::format(" * {} {}: '{}', {} {}", role, i, ToComment(tensor.name), Name(tensor.type),
                        ToComment(ToString(dims[ids[i]], dims.axes()), SIZE_MAX));
    if (tensor.is_quantized()) {
      text += fmt::format(", scale {}, zero point {}", tensor.quantization.scale(),
                          tensor.zero_point());
    }
    text += "\n";
  }
  return text;
}

constexpr char kTemplate[] =
    R"(/* Written by Octavo {version}{target}. Include it in one source file.
 *
{tensors} */

#ifndef {NAME}_OCTAVO_H_
#define {NAME}_OCTAVO_H_

#include <octavo/octavo.h>

/* For octavo_model_create. A 32-bit processor needs no more than a 64-bit one. */
#define {NAME}_MEMORY_BYTES {model_bytes}
/* For octavo_interpreter_create: exact on every processor, unless shapes are open. */
#define {NAME}_ARENA_BYTES {arena_bytes}
/* Compile the runtime with this as OCTAVO_TYPES to leave out the other element types. */
#define {NAME}_OCTAVO_TYPES {types:#x}

#ifdef __cplusplus
extern "C" {{
#endif
{declarations}#ifdef __cplusplus
}}
#endif

OCTAVO_ALIGNED static const unsigned char {name}_data[] = {{{data}
}};

static const octavo_kernel* const {name}_kernels[] = {{
{kernels}}};

static const octavo_config {name}_config = {{
    {name}_data, sizeof({name}_data), {{{name}_kernels, {kernel_count}}}, 1}};

#endif
)";

struct Contents {
  std::span<const std::byte> data;
  std::vector<LinkableKernel> kernels;
  size_t model_bytes;
  size_t interpreter_bytes;
  uint32_t types;
  std::string core = {};  // Empty unless the data is a plan.
};

std::string Format(const Model& model, const Contents& contents, std::string_view name) {
  const std::string lower = ToIdentifier(name);
  std::string upper = lower;
  for (char& c : upper) c = IsLetter(c) ? static_cast<char>(c - 'a' + 'A') : c;
  std::string declarations;
  std::string kernels;
  for (const LinkableKernel& linkable : contents.kernels) {
    declarations += fmt::format("extern const octavo_kernel {};\n", linkable.symbol);
    kernels += fmt::format("    &{},\n", linkable.symbol);
  }
  if (!contents.core.empty())
    kernels += fmt::format("    (const octavo_kernel*)(const void*){}_data,\n", lower);
  std::string data;
  for (size_t i = 0; i < contents.data.size(); ++i) {
    fmt::format_to(std::back_inserter(data), "{}{},", i % 24 == 0 ? "\n    " : "",
                   static_cast<int>(contents.data[i]));
  }
  return fmt::format(kTemplate, fmt::arg("version", OCTAVO_VERSION), fmt::arg("name", lower),
                     fmt::arg("NAME", upper),
                     fmt::arg("target", contents.core.empty() ? "" : " for " + contents.core),
                     fmt::arg("tensors", DescribeTensors(model, "Input", model.inputs()) +
                                             DescribeTensors(model, "Output", model.outputs())),
                     fmt::arg("model_bytes", contents.model_bytes),
                     fmt::arg("arena_bytes", contents.interpreter_bytes),
                     fmt::arg("types", contents.types), fmt::arg("declarations", declarations),
                     fmt::arg("kernels", kernels),
                     fmt::arg("kernel_count", contents.kernels.size()), fmt::arg("data", data));
}

}  // namespace

bool IsCHeader(std::span<const std::byte> text) {
  const std::string_view form = kTemplate;
  return std::string_view(reinterpret_cast<const char*>(text.data()), text.size())
      .starts_with(form.substr(0, form.find('{')));
}

std::string ToCHeader(const OwnedModel& source, std::string_view name) {
  const OwnedModel model = ForLoadingInFirmware(source);
  const auto [kernels, model_bytes, interpreter_bytes] = NeedsOfLoader(model);
  return Format(
      *model, {model.bytes(), kernels, model_bytes, interpreter_bytes, TypesNeeded(*model)}, name);
}

std::string ToCHeader(const OwnedModel& source, std::string_view name,
                      const FirmwareTarget& target) {
  const OwnedModel model = ForPlanning(source);
  const FirmwarePlan made = MakePlan(model, target);
  const uint32_t types = TypesNeeded(*model);
  return Format(*model,
                {made.bytes, made.kernels, plan::kModelBytes, made.interpreter_bytes,
                 (types & ~kTypeBits) | (types & kTypeBits) << kPlanTypesShift, target.core},
                name);
}

}  // namespace octavo
