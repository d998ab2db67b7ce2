#include "formats/c_header.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "graph/compile/open_shapes.h"
#include "graph/edit/open_axes.h"
#include "hosted/heap.h"
#include "kernels/cpu/small/linkable.h"
#include "runtime/open/c_api.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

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

// For each node, the first kernel that takes it; in order of preference.
std::vector<LinkableKernel> ChooseKernels(const Model& model) {
  const auto all = LinkableKernels();
  std::vector<bool> used(all.size());
  for (int i = 0; i < model.node_count(); ++i) {
    // A kernel may decline other extents, and the last one for an operator declines nothing.
    for (size_t k = 0; !model.open_shapes().empty() && k < all.size(); ++k)
      used[k] = used[k] || all[k].kernel->operators[0] == &model.node(i).op();
    const auto found = std::ranges::find_if(all, [&](const LinkableKernel& linkable) {
      PrepareContext context(model, i, i + 1, 1, BumpAllocator({}));
      return linkable.kernel->operators[0] == &model.node(i).op() &&
             linkable.kernel->backends[0]->kernels[0].prepare(context);
    });
    if (found == all.end())
      ThrowIfFailed(AtNode(Unsupported("it has no kernel for firmware"), model, i));
    used[found - all.begin()] = true;
  }
  std::vector<LinkableKernel> chosen;
  for (size_t i = 0; i < all.size(); ++i) {
    if (used[i]) chosen.push_back(all[i]);
  }
  if (chosen.empty()) chosen.push_back(all.back());  // C has no empty arrays.
  return chosen;
}

struct Needs {
  size_t model = 0;
  size_t interpreter = 0;
};

// Asks the very calls that firmware makes.
Needs Measure(const OwnedModel& model, const std::vector<LinkableKernel>& chosen) {
  std::vector<const octavo_kernel*> kernels;
  for (const LinkableKernel& linkable : chosen) kernels.push_back(linkable.kernel);
  const octavo_config config{
      model.bytes().data(), model.bytes().size(), {kernels.data(), kernels.size()}, 1};
  Needs needs;
  octavo_error error;
  const bool open = kernels[0] == &octavo_open_shapes;
  if (!open && octavo_model_bytes(&config, &needs.model, &error) != OCTAVO_OK)
    throw Error("{}", error.message);
  if (open) ThrowIfFailed(MeasureOpenModel(&config, WithHeapMemory, needs.model));
  AlignedBuffer memory(needs.model);
  const octavo_model* created = nullptr;
  if (octavo_model_create(&config, memory.span().data(), needs.model, &created, &error) !=
      OCTAVO_OK)
    throw Error("{}", error.message);
  needs.interpreter = octavo_interpreter_bytes(created);
  return needs;
}

// Firmware has no heap to plan again in. So a batch without a bound is fixed, and a length needs
// one.
OwnedModel WithBounds(const OwnedModel& model) {
  const ModelDims dims(*model);
  for (const OpenAxis& axis : dims.axes()) {
    if (axis.kind != AxisKind::kLength || axis.bound > 0) continue;
    throw Error(
        "axis '{0}' is open, and a header needs its bound: pass --dim {0}=MAX, or fix it with "
        "--input-shape",
        axis.name);
  }
  const auto is_unbounded = [](const OpenAxis& axis) {
    return axis.kind == AxisKind::kBatch && axis.bound == 0;
  };
  if (std::ranges::none_of(dims.axes(), is_unbounded)) return model;
  Graph graph = ToGraph(*model);
  FixAxes(graph, is_unbounded);
  return Compile(graph);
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

uint32_t TypesOf(const Model& model) {
  uint32_t types = model.open_shapes().empty() ? 0 : kOpenShapesBit;
  for (int i = 0; i < model.node_count(); ++i) types |= TypesNeeded(model.node(i));
  return types;
}

constexpr char kTemplate[] = R"(/* Written by Octavo {version}. Include it in one source file.
 *
{tensors} */

#ifndef {NAME}_OCTAVO_H_
#define {NAME}_OCTAVO_H_

#include <octavo/octavo.h>

/* For octavo_model_create. A 32-bit processor needs less, as its pointers are smaller. */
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

static const octavo_kernel* const {name}_kernels[] = {{
{kernels}}};

OCTAVO_ALIGNED static const unsigned char {name}_data[] = {{{data}
}};

static const octavo_config {name}_config = {{
    {name}_data, sizeof({name}_data), {{{name}_kernels, {kernel_count}}}, 1}};

#endif
)";

}  // namespace

bool IsCHeader(std::span<const std::byte> text) {
  const std::string_view form = kTemplate;
  return std::string_view(reinterpret_cast<const char*>(text.data()), text.size())
      .starts_with(form.substr(0, form.find('{')));
}

std::string ToCHeader(const OwnedModel& source, std::string_view name) {
  const OwnedModel model = WithBounds(source);
  std::vector<LinkableKernel> chosen = ChooseKernels(*model);
  if (!model->open_shapes().empty())
    chosen.insert(chosen.begin(), {"octavo_open_shapes", &octavo_open_shapes});
  const Needs needs = Measure(model, chosen);
  std::string declarations;
  std::string kernels;
  for (const LinkableKernel& linkable : chosen) {
    declarations += fmt::format("extern const octavo_kernel {};\n", linkable.symbol);
    kernels += fmt::format("    &{},\n", linkable.symbol);
  }
  std::string data;
  for (size_t i = 0; i < model.bytes().size(); ++i) {
    fmt::format_to(std::back_inserter(data), "{}{},", i % 24 == 0 ? "\n    " : "",
                   static_cast<int>(model.bytes()[i]));
  }
  const std::string lower = ToIdentifier(name);
  std::string upper = lower;
  for (char& c : upper) c = IsLetter(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return fmt::format(kTemplate, fmt::arg("version", OCTAVO_VERSION), fmt::arg("name", lower),
                     fmt::arg("NAME", upper),
                     fmt::arg("tensors", DescribeTensors(*model, "Input", model->inputs()) +
                                             DescribeTensors(*model, "Output", model->outputs())),
                     fmt::arg("model_bytes", needs.model),
                     fmt::arg("arena_bytes", needs.interpreter), fmt::arg("types", TypesOf(*model)),
                     fmt::arg("declarations", declarations), fmt::arg("kernels", kernels),
                     fmt::arg("kernel_count", chosen.size()), fmt::arg("data", data));
}

}  // namespace octavo
