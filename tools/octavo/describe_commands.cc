// The commands that only print.

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "data/labels.h"
#include "formats/firmware.h"
#include "formats/read_model.h"
#include "graph/compile/open_shapes.h"
#include "graph/edit/cache.h"
#include "graph/edit/dropped_inputs.h"
#include "graph/ir/metadata.h"
#include "graph/ir/summary.h"
#include "hosted/backends.h"
#include "quantizer/pipeline/quantize.h"
#include "quantizer/report/json.h"
#include "runtime/ops/cached_attention.h"
#include "runtime/ops/embedding.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/open.h"
#include "runtime/ops/reduce.h"
#include "support/display.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/octavo/commands.h"

namespace octavo::cli {
namespace {

std::string IoToText(const Model& model, std::span<const TensorId> ids, const char* role) {
  const ModelDims dims(model);
  TextTable table({role, "type", "shape", "scale", ">zero point"});
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    const bool scaled = tensor.is_quantized();
    table.Add({tensor.name, Name(tensor.type), ToString(dims[id], dims.axes()),
               scaled ? fmt::format("{}", tensor.quantization.scale()) : "",
               scaled ? std::to_string(tensor.zero_point()) : ""});
  }
  return table.ToString();
}

// What the source's metadata says. Empty for most models.
std::string MetadataToText(const Model& model) {
  constexpr size_t kShownNames = 5;
  TextTable table({"tensor", "from the metadata"});
  bool any = false;
  const auto add = [&](TensorId id, const std::string& text) {
    table.Add({model.tensor(id).name, text});
    any = true;
  };
  for (const TensorId id : model.inputs()) {
    std::string steps(
        FindMetadata(model, std::string(kInputPreprocessingPrefix) + model.tensor(id).name));
    std::ranges::replace(steps, '\n', ' ');
    if (!steps.empty()) add(id, steps.substr(0, steps.size() - 1));
  }
  for (const TensorId id : model.outputs()) {
    const std::vector<std::string> names = LabelNames(model, id);
    if (names.empty()) continue;
    add(id,
        fmt::format("{}: {}{}", Count(names.size(), "label"),
                    fmt::join(std::span(names).first(std::min(names.size(), kShownNames)), ", "),
                    names.size() > kShownNames ? ", ..." : ""));
  }
  return any ? table.ToString() + "\n" : "";
}

// Empty if all shapes are fixed.
std::string AxesToText(const Model& model) {
  const ModelDims dims(model);
  TextTable table({"open axis", "kind", ">bound", ">shown at"});
  for (const auto& [name, kind, extent, bound] : dims.axes()) {
    table.Add({name, Name(kind), bound > 0 ? std::to_string(bound) : "",
               kind == AxisKind::kCount ? "" : std::to_string(extent)});
  }
  return dims.axes().empty() ? "" : table.ToString() + "\n";
}

// Empty if it is no decoder.
std::string DecoderToText(const Model& model) {
  if (!IsDecoder(model)) return "";
  int64_t bytes = 0;
  for (int i = 0; i < model.arena_tensor_count(); ++i) {
    const TensorView tensor = model.tensor(TensorId{i});
    if (tensor.kind == TensorKind::kState) bytes += ByteSize(tensor.type, tensor.shape);
  }
  std::vector<std::string> dropped;
  size_t pasts = 0;
  for (const DroppedInput& input : DroppedInputsOf(model)) {
    pasts += input.kind == DroppedInput::Kind::kPast ? 1 : 0;
    if (input.kind != DroppedInput::Kind::kPast) dropped.push_back(Printable(input.name));
  }
  if (pasts > 0) dropped.push_back(Count(pasts, "past input"));
  return fmt::format(
      "A decoder with a context of {}, in a cache of {}.{}\n\n", Count(ContextOf(model), "token"),
      HumanBytes(bytes),
      dropped.empty() ? "" : fmt::format(" It replaces {}.", fmt::join(dropped, ", ")));
}

std::string ToText(const FirmwarePlan::Node& node) {
  return node.kernel + (node.in_place ? ", in place" : "") +
         (node.patches > 1 ? fmt::format(", {} patches", node.patches) : "");
}

const char* DescribeRule(const Operator& op) {
  if (op.traits.superseded) return "only in files of earlier releases";
  if (op.traits.converts) return "a conversion";
  if (&op == &ops::kAdvance || &op == &ops::kExtents) return "counts, in plain integers";
  if (&op == &ops::kEmbedding) return "reads an integer table, and gives float";
  if (&op == &ops::kCachedAttention) return "reads and gives float; its cache is int8";
  const bool unscaled = op.family == &ops::kCompareFamily || op.family == &ops::kArgExtremeFamily;
  if (unscaled && op.rule.output != OutputRange::kNotQuantized)
    return "reads integers; its result has no range";
  switch (op.rule.output) {
    case OutputRange::kNotQuantized: return "stays in float";
    case OutputRange::kMeasured:
      return op.rule.weights == QuantizationRule::kNone ? "calibrated range"
                                                        : "calibrated range, integer weights";
    case OutputRange::kSameAsInputs: return "keeps its inputs' scale";
    case OutputRange::kUnit: return "range 0 to 1";
    case OutputRange::kSignedUnit: return "range -1 to 1";
    case OutputRange::kLogProbability: break;
  }
  return "range -16 to 0";
}

}  // namespace

int InspectCommand(const Arguments& arguments) {
  const std::optional<FirmwareTarget> target = TargetOf(arguments);
  OwnedModel owned = OpenModel(arguments, /*check_batch=*/false);
  std::optional<FirmwarePlan> plan;
  if (target) {
    owned = ForPlanning(owned);
    plan = MakePlan(owned, *target);
  }
  const Model& model = *owned;
  if (arguments.json) {
    fmt::print("{}\n", ToJson(model, plan ? &*plan : nullptr));
    return kSuccess;
  }
  TextTable table({"node", "operator", "type", "output", ">MACs", plan ? "kernel" : ""});
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    table.Add({node.name(), node.op().name, Name(ComputeType(node)),
               node.output_count() > 0 ? ToString(node.output(0).shape) : "",
               Macs(node) > 0 ? std::to_string(Macs(node)) : "",
               plan ? ToText(plan->nodes[i]) : ""});
  }
  fmt::print(
      "{}\n{}\n{}{}\n{} nodes, {} multiply-accumulates, {} of weights, {} of arena\n",
      IoToText(model, model.inputs(), "input"), IoToText(model, model.outputs(), "output"),
      MetadataToText(model) + AxesToText(model) + DecoderToText(model), table.ToString(),
      model.node_count(), Macs(model), HumanBytes(WeightBytes(model)),
      HumanBytes(static_cast<int64_t>(plan ? plan->interpreter_bytes : model.arena_bytes())));
  if (plan) {
    fmt::print(
        "On {}: about {} of flash, of which {} is the model, and {} of RAM beside the stack\n",
        target->core, HumanBytes(plan->flash_bytes()), HumanBytes(std::ssize(plan->bytes)),
        HumanBytes(plan->ram_bytes()));
  }
  return kSuccess;
}

int BackendsCommand(const Arguments& arguments) {
  TextTable table({"back end", "available", ""});
  for (const BackendChoice& choice : BackendChoices()) {
    const bool available = choice.unavailable == nullptr;
    const char* remark =
        choice.name == std::string_view(FindBackend("auto")->name) ? "chosen by auto" : "";
    table.Add({choice.name, available ? "yes" : "no", available ? remark : choice.unavailable});
  }
  fmt::print("{}", arguments.json ? ToJson(BackendChoices()) + "\n" : table.ToString());
  return kSuccess;
}

int RecipeCommand(const Arguments& arguments) {
  const auto recipes = BuiltInRecipes();
  const auto found = std::ranges::find(recipes, arguments.model, &BuiltInRecipe::name);
  const std::filesystem::path path = arguments.model;
  if (arguments.model.empty()) {
    TextTable table({"recipe", ""});
    for (const auto& [name, text] : recipes)
      table.Add({std::string(name), std::string(text.substr(2, text.find('\n') - 2))});
    table.Add({"auto", "The cheapest mix of int8, int16 and float that meets the given limits."});
    fmt::print("{}", table.ToString());
  } else if (found != recipes.end()) {
    fmt::print("{}", found->text);
  } else if (arguments.model == "auto") {
    throw Error("recipe 'auto' is a search; after it, `octavo recipe MODEL` prints what it found");
  } else if (std::error_code ignored;
             ExtensionOf(path) == ".toml" || !std::filesystem::exists(path, ignored)) {
    fmt::print("{}", ToToml(LoadRecipe(arguments.model)));
  } else {
    const OwnedModel model = ReadModel(path);
    const std::string_view text = FindMetadata(*model, kRecipeMetadataKey);
    if (text.empty()) throw Error("{}: the model records no recipe", arguments.model);
    fmt::print("{}", ToToml(ParseRecipe(text, arguments.model)));
  }
  return kSuccess;
}

int OperatorsCommand(const Arguments& /*arguments*/) {
  std::vector<const Operator*> sorted(AllOperators().begin(), AllOperators().end());
  std::ranges::sort(sorted, {}, [](const Operator* op) { return std::string_view(op->name); });
  fmt::print("| operator | inputs | under `int8` and `int16` |\n|---|---|---|\n");
  for (const Operator* op : sorted) {
    const Family& family = *op->family;
    std::string inputs = std::to_string(family.min_inputs);
    if (family.max_inputs > family.min_inputs)
      inputs +=
          family.max_inputs == kAnyNumber ? " or more" : fmt::format(" to {}", family.max_inputs);
    fmt::print("| `{}` | {} | {} |\n", op->name, inputs, DescribeRule(*op));
  }
  return kSuccess;
}

}  // namespace octavo::cli
