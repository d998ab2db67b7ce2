#include "quantizer/report/json.h"

#include <nlohmann/json.hpp>

#include "data/labels.h"
#include "graph/compile/open_shapes.h"
#include "graph/ir/metadata.h"
#include "graph/ir/summary.h"
#include "runtime/open/decoder.h"

namespace octavo {
namespace {

using Json = nlohmann::ordered_json;

// Names come from files, and need not be UTF-8.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json Describe(const std::string& name, const Deviation& deviation) {
  return {{"name", name},
          {"sqnr_db", deviation.sqnr_db()},
          {"max_abs_error", deviation.max_abs_error()},
          {"cosine", deviation.cosine()}};
}

Json Describe(const TokenResult& tokens) {
  Json json = {{"tokens", tokens.tokens},
               {"kl_divergence", tokens.kl_divergence.value},
               {"kl_divergence_margin", 2 * tokens.kl_divergence.standard_error},
               {"top1_agreement", tokens.top1_agreement}};
  if (tokens.perplexities) {
    json["float_perplexity"] = tokens.perplexities->first;
    json["quantized_perplexity"] = tokens.perplexities->second;
  }
  return json;
}

Json Describe(const Model& model, std::span<const TensorId> ids) {
  Json list = Json::array();
  const ModelDims dims(model);
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    Json open = Json::array();
    for (const Dim& dim : dims[id])
      open.push_back(dim.is_open() ? Json(ToString(dim, dims.axes())) : Json());
    list.push_back({{"name", tensor.name},
                    {"type", Name(tensor.type)},
                    {"shape", Ints(tensor.shape.begin(), tensor.shape.end())},
                    {"open_shape", open},
                    {"scale", tensor.is_quantized() ? tensor.quantization.scale() : 0},
                    {"zero_point", tensor.zero_point()}});
    if (const std::vector<std::string> names = LabelNames(model, id); !names.empty())
      list.back()["labels"] = names;
  }
  return list;
}

}  // namespace

std::string ToJson(const Outcome& outcome, const std::string& written) {
  const Verification& verification = outcome.verification;
  Json json = {{"passed", verification.passed()},  {"sure", verification.doubt == Doubt::kNone},
               {"samples", verification.samples},  {"verified_on", outcome.verified_on},
               {"outputs", Json::array()},         {"layers", Json::array()},
               {"failures", verification.failures}};
  for (const OutputResult& output : verification.outputs) {
    Json& entry = json["outputs"].emplace_back(Describe(output.name, output.deviation));
    entry["kind"] = Name(output.kind);
    if (const TaskSqnr* worst = output.worst()) {
      entry["task_sqnr_db"] = worst->decibels;
      entry["task_sqnr_margin_db"] = worst->decibels - worst->Pessimistic(2);
    }
    if (output.tokens) entry.update(Describe(*output.tokens));
    entry["decisions"] = Json::array();
    for (const Decisions& decisions : output.decisions)
      entry["decisions"].push_back(
          {{"name", decisions.name}, {"changed", decisions.changed}, {"total", decisions.total}});
    for (const Deviation& period : output.over_time)
      entry["sqnr_db_over_time"].push_back(period.sqnr_db());
  }
  for (const LayerResult& layer : verification.layers) {
    json["layers"]
        .emplace_back(Describe(layer.name, layer.total))
        .update({{"op", layer.op},
                 {"type", Name(layer.type)},
                 {"own_sqnr_db", layer.own.sqnr_db()},
                 {"clipped", layer.clipped}});
  }
  if (verification.agreement) json["top1_agreement"] = *verification.agreement;
  if (const TokenResult* tokens = verification.tokens()) json.update(Describe(*tokens));
  if (verification.first_accuracy) {
    json["float_accuracy"] = *verification.first_accuracy;
    json["quantized_accuracy"] = *verification.second_accuracy;
  }
  if (outcome.making) {
    json["float_nodes"] = Json::array();
    for (const auto& [name, op, reason] : outcome.making->float_nodes)
      json["float_nodes"].push_back({{"name", name}, {"op", op}, {"reason", reason}});
    json["recipe"] = ToToml(outcome.recipe);
    json["integer_share"] = IntegerShare(*outcome.second);
  }
  if (outcome.searched()) {
    json["widened"] = Json::array();
    for (const auto& [name, precision, error_share] : outcome.making->search->widened)
      json["widened"].push_back({{"name", name},
                                 {"type", precision == Precision::kFloat ? "float32" : "int16"},
                                 {"error_share", error_share}});
    json["relative_cost"] = outcome.making->search->relative_cost;
  }
  if (!written.empty()) json["written"] = written;
  json["warnings"] = outcome.Warnings();
  return Dump(json);
}

std::string ToJson(const Model& model, const FirmwarePlan* plan) {
  Json nodes = Json::array();
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    nodes.push_back({{"name", node.name()},
                     {"op", node.op().name},
                     {"type", Name(ComputeType(node))},
                     {"macs", Macs(node)}});
    if (plan == nullptr) continue;
    const auto& [kernel, in_place, patches] = plan->nodes[i];
    nodes.back().update({{"kernel", kernel}, {"in_place", in_place}, {"patches", patches}});
  }
  Json axes = Json::array();
  for (const ModelDims dims(model); const auto& [name, kind, extent, bound] : dims.axes())
    axes.push_back(
        {{"name", name}, {"kind", Name(kind)}, {"bound", bound > 0 ? Json(bound) : Json()}});
  Json result({{"axes", axes},
               {"inputs", Describe(model, model.inputs())},
               {"outputs", Describe(model, model.outputs())},
               {"nodes", nodes},
               {"arena_bytes", model.arena_bytes()},
               {"weight_bytes", WeightBytes(model)},
               {"macs", Macs(model)},
               {"context", ContextOf(model)},
               {"recipe", FindMetadata(model, kRecipeMetadataKey)},
               {"preprocessing", FindMetadata(model, kPreprocessingKey)}});
  if (plan != nullptr) {
    result.update({{"flash_bytes", plan->flash_bytes()},
                   {"model_bytes", plan->bytes.size()},
                   {"ram_bytes", plan->ram_bytes()}});
  }
  return Dump(result);
}

std::string ToJson(std::span<const BackendChoice> backends) {
  Json list = Json::array();
  for (const BackendChoice& choice : backends) {
    const bool available = choice.unavailable == nullptr;
    list.push_back({{"name", choice.name},
                    {"available", available},
                    {"reason", available ? "" : choice.unavailable}});
  }
  return Dump(list);
}

}  // namespace octavo
