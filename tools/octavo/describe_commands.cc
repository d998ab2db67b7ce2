// The commands that only print.

#include <algorithm>
#include <filesystem>

#include "formats/read_model.h"
#include "graph/ir/summary.h"
#include "hosted/backends.h"
#include "quantizer/pipeline/quantize.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/reduce.h"
#include "support/display.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/octavo/commands.h"
#include "tools/octavo/context.h"

namespace octavo::cli {
namespace {

Json IoToJson(const Model& model, std::span<const TensorId> ids) {
  std::vector<Json> ends;
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    ends.push_back(Json::Object({{"name", tensor.name},
                                 {"type", Name(tensor.type)},
                                 {"shape", Json::List(tensor.shape)},
                                 {"scale", tensor.is_quantized() ? tensor.quantization.scale() : 0},
                                 {"zero_point", tensor.zero_point()}}));
  }
  return Json::List(ends);
}

std::string IoToText(const Model& model, std::span<const TensorId> ids, const char* role) {
  TextTable table({role, "type", "shape", "scale", ">zero point"});
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    const bool scaled = tensor.is_quantized();
    table.Add({tensor.name, Name(tensor.type), ToString(tensor.shape),
               scaled ? fmt::format("{}", tensor.quantization.scale()) : "",
               scaled ? std::to_string(tensor.zero_point()) : ""});
  }
  return table.ToString();
}

const char* DescribeRule(const Operator& op) {
  if (op.traits.converts) return "a conversion";
  if (op.traits.dynamic) return "made by recipe `dynamic`";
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
  const OwnedModel owned = OpenModel(arguments, /*check_batch=*/false);
  const Model& model = *owned;
  std::vector<Json> nodes;
  TextTable table({"node", "operator", "type", "output", ">MACs"});
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    const char* type = Name(ComputeType(node));
    nodes.push_back(Json::Object(
        {{"name", node.name()}, {"op", node.op().name}, {"type", type}, {"macs", Macs(node)}}));
    table.Add({node.name(), node.op().name, type,
               node.output_count() > 0 ? ToString(node.output(0).shape) : "",
               Macs(node) > 0 ? std::to_string(Macs(node)) : ""});
  }
  if (arguments.json) {
    const Json json = Json::Object({{"inputs", IoToJson(model, model.inputs())},
                                    {"outputs", IoToJson(model, model.outputs())},
                                    {"nodes", Json::List(nodes)},
                                    {"arena_bytes", model.arena_bytes()},
                                    {"weight_bytes", WeightBytes(model)},
                                    {"macs", Macs(model)},
                                    {"recipe", FindMetadata(model, kRecipeMetadataKey)},
                                    {"preprocessing", FindMetadata(model, kPreprocessingKey)}});
    fmt::print("{}\n", json.text());
  } else {
    fmt::print("{}\n{}\n{}\n{} nodes, {} multiply-accumulates, {} of weights, {} of arena\n",
               IoToText(model, model.inputs(), "input"), IoToText(model, model.outputs(), "output"),
               table.ToString(), model.node_count(), Macs(model), HumanBytes(WeightBytes(model)),
               HumanBytes(static_cast<int64_t>(model.arena_bytes())));
  }
  return kSuccess;
}

int BackendsCommand(const Arguments& arguments) {
  std::vector<Json> list;
  TextTable table({"back end", "available", ""});
  const std::string_view fastest = FindBackend("auto")->name;
  for (const BackendChoice& choice : BackendChoices()) {
    const bool available = choice.unavailable == nullptr;
    const char* reason = available ? "" : choice.unavailable;
    list.push_back(
        Json::Object({{"name", choice.name}, {"available", available}, {"reason", reason}}));
    table.Add({choice.name, available ? "yes" : "no",
               choice.name == fastest ? "chosen by auto" : reason});
  }
  fmt::print("{}", arguments.json ? Json::List(list).text() + "\n" : table.ToString());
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
