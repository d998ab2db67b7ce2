#include "formats/plan/plan.h"

#include <algorithm>
#include <cstring>

#include "formats/plan/code_size.h"
#include "formats/plan/patches.h"
#include "formats/plan/stages.h"

#define OCTAVO_TEXT(symbol) #symbol
#define OCTAVO_NAME(symbol) OCTAVO_TEXT(symbol)

namespace octavo {
namespace plan {
namespace {

// Turns stages into steps.
class StepWriter {
 public:
  StepWriter(const Model& model, std::span<const NodeCall> calls, std::vector<uint32_t> offsets,
             Blob& blob, FirmwarePlan& plan)
      : model_(model), calls_(calls), offsets_(std::move(offsets)), blob_(blob), plan_(plan) {}

  void Write(const Stage& stage) {
    const size_t before = steps_.size();
    const ModelNode first = model_.node(stage.first);
    const ModelNode last = model_.node(stage.last);
    const bool has_output = last.output_count() > 0;
    const uint32_t output = has_output ? offsets_[Index(last.output_ids()[0])] : 0;
    TensorId input = first.input(0).id;
    if (stage.lead) {
      input = PlaceAt(output + *stage.lead);
      AddMove(first.input(0).id, input, static_cast<int64_t>(first.input(0).bytes()));
    }
    int32_t patches = 1;
    if (stage.patch_rows > 0) {
      patches = AddPatches(stage, offsets_[Index(input)], output);
    } else if (!IsDone(calls_[stage.first])) {
      AddCall(stage.lead ? WithInput(calls_[stage.first], input) : calls_[stage.first]);
    }
    const bool is_view = steps_.size() == before;
    if (is_view) steps_.push_back({});
    steps_.back().node = static_cast<uint16_t>(stage.last);
    steps_.back().result_offset = output;
    steps_.back().result_bytes = has_output ? static_cast<uint32_t>(last.output(0).bytes()) : 0;
    for (int node = stage.first; node <= stage.last; ++node) {
      const std::string& kernel = calls_[node].kernel;
      plan_.nodes.push_back(
          {is_view ? "none" : kernel.substr(0, kernel.find('_')), stage.lead.has_value(), patches});
    }
  }

  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<uint32_t>& offsets() const { return offsets_; }

 private:
  // A tensor that starts there.
  TensorId PlaceAt(int64_t offset) {
    const auto found = std::ranges::find(offsets_, offset);
    if (found != offsets_.end()) return TensorId(found - offsets_.begin());
    offsets_.push_back(static_cast<uint32_t>(offset));
    return TensorId(offsets_.size() - 1);
  }

  // Whether it moves a tensor to where it is.
  bool IsDone(const NodeCall& call) const {
    const auto* move = std::get_if<small::MoveCall>(&call.call);
    return move != nullptr && move->input.in_arena() &&
           offsets_[Index(move->input.id())] == offsets_[Index(move->output)];
  }

  static NodeCall WithInput(NodeCall moved, TensorId input) {
    std::visit(
        [&](auto& call) {
          if constexpr (requires { call.layer; }) call.layer.input = Source::Of(input);
          if constexpr (requires { call.input; }) call.input = Source::Of(input);
        },
        moved.call);
    return moved;
  }

  void AddMove(TensorId from, TensorId to, int64_t bytes) {
    const NodeCall move{small::MoveCall{Source::Of(from), to, static_cast<uint32_t>(bytes)},
                        "move"};
    if (!IsDone(move)) AddCall(move);
  }

  // Gives their number.
  int32_t AddPatches(const Stage& stage, int64_t input, int64_t output) {
    std::vector<Sweep> chain;
    for (int node = stage.first; node <= stage.last; ++node)
      chain.push_back(*SweepOf(calls_[node], model_.node(node)));
    const Patches patches(chain, stage.patch_rows);
    std::vector<int64_t> buffers = {output + stage.buffers};
    for (const int64_t bytes : patches.buffer_bytes)
      buffers.push_back(buffers.back() + Aligned(bytes));
    for (const Band& band : patches.bands) {
      const Sweep& sweep = chain[band.layer];
      const int64_t row_bytes = sweep.output_row_bytes;
      int64_t to = output + band.outputs.begin * row_bytes;
      if (band.layer + 1 < chain.size()) {
        const int64_t buffer = buffers[band.layer];
        const int32_t kept = band.outputs.begin - band.held.begin;
        if (kept > 0) {
          const TensorId from =
              PlaceAt(buffer + (band.held.begin - band.held_before.begin) * row_bytes);
          AddMove(from, PlaceAt(buffer), kept * row_bytes);
        }
        to = buffer + kept * row_bytes;
      }
      if (band.outputs.size() == 0) continue;
      const TensorId from =
          PlaceAt(band.layer == 0 ? input + band.inputs.begin * sweep.input_row_bytes
                                  : buffers[band.layer - 1]);
      AddCall(CutCall(calls_[stage.first + band.layer], sweep, band, from, PlaceAt(to)));
    }
    return patches.count;
  }

  uint32_t Store(const ReferenceCall& reference) {
    std::vector<uint32_t> offsets;
    for (const TensorId id : reference.tensors) offsets.push_back(offsets_[Index(id)]);
    StoredNodeCall call = reference.call;
    call.offsets = blob_.AddConstant<uint32_t>(offsets);
    return Store(call);
  }
  template <typename Call>
  uint32_t Store(const Call& call) {
    return blob_.Add(std::as_bytes(std::span(&call, 1)), alignof(Call));
  }

  void AddCall(const NodeCall& described) {
    const std::string symbol = "octavo_plan_" + described.kernel;
    auto found = std::ranges::find(plan_.kernels, symbol, &LinkableKernel::symbol);
    if (found == plan_.kernels.end())
      found = plan_.kernels.insert(
          found, *std::ranges::find(PlanKernels(), symbol, &LinkableKernel::symbol));
    steps_.push_back({static_cast<uint16_t>(found - plan_.kernels.begin()), Step::kNoNode,
                      std::visit([&](const auto& call) { return Store(call); }, described.call), 0,
                      0});
  }

  const Model& model_;
  std::span<const NodeCall> calls_;
  std::vector<uint32_t> offsets_;
  std::vector<Step> steps_;
  Blob& blob_;
  FirmwarePlan& plan_;
};

const char* FullestNode(const Model& model, const ArenaLayout& layout) {
  const auto found = std::ranges::max_element(layout.stages, {}, &Stage::need);
  return found == layout.stages.end() ? "" : model.node(found->first).name();
}

List AddPorts(const Model& model, std::span<const TensorId> ids, Blob& blob) {
  std::vector<Port> ports;
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    ports.push_back(
        {.data = blob.AddSource(tensor),
         .name = blob.Add(std::as_bytes(std::span(tensor.name, std::strlen(tensor.name) + 1)), 1),
         .bytes = static_cast<uint32_t>(tensor.bytes()),
         .shape = blob.AddList(std::span(tensor.shape.begin(), tensor.shape.end())),
         .scale = tensor.is_quantized() ? tensor.quantization.scale() : 0,
         .zero_point = tensor.zero_point(),
         .type = static_cast<int32_t>(tensor.type),
         .unused = 0});
  }
  return blob.AddList<Port>(ports);
}

List AddStates(const Model& model, std::span<const uint32_t> offsets, Blob& blob) {
  std::vector<State> states;
  for (int i = 0; i < model.arena_tensor_count(); ++i) {
    const TensorView tensor = model.tensor(TensorId{i});
    if (tensor.kind != TensorKind::kState) continue;
    const int32_t zero = IsCodeType(tensor.type) ? tensor.zero_point() : 0;
    const auto real_zero =
        std::as_bytes(std::span(&zero, 1)).first(tensor.type == DataType::kInt16 ? 2 : 1);
    states.push_back({offsets[i], static_cast<uint32_t>(tensor.bytes()),
                      blob.AddList(tensor.data.empty() ? real_zero : tensor.data)});
  }
  return blob.AddList<State>(states);
}

}  // namespace
}  // namespace plan

FirmwarePlan MakePlan(const OwnedModel& model, const FirmwareTarget& target) {
  if (target.core == kTfliteMicro)
    throw Error("--target {} is for writing a .tflite file, and has no plan", target.core);
  if (model->node_count() >= plan::Step::kNoNode)
    throw Error(ErrorKind::kLimit, "--target takes under {} nodes", plan::Step::kNoNode);
  plan::Blob blob;
  const std::vector<plan::NodeCall> calls = DescribeNodes(model, target, blob);
  int64_t scratch_bytes = 0;
  for (const plan::NodeCall& call : calls)
    scratch_bytes = std::max(scratch_bytes, static_cast<int64_t>(call.scratch_bytes));
  const int64_t beside = int64_t{plan::kInterpreterBytes} + scratch_bytes;
  std::optional<int64_t> limit;
  if (target.arena_limit) {
    const auto total =
        static_cast<int64_t>(std::min<uint64_t>(*target.arena_limit, kMaxArenaBytes));
    limit = (total - beside) & -plan::kBlockBytes;
  }
  plan::ArenaLayout layout = LayOutArena(*model, calls, limit);
  const int64_t scratch_offset = plan::Aligned(layout.bytes);
  if (scratch_offset > limit.value_or(int64_t{kMaxArenaBytes} - beside)) {
    throw Error(
        ErrorKind::kLimit,
        "the model needs an arena of at least {} bytes, and the limit is {}; the most is in "
        "use at node '{}'",
        scratch_offset + beside, target.arena_limit.value_or(kMaxArenaBytes),
        plan::FullestNode(*model, layout));
  }

  FirmwarePlan result;
  result.kernels = {{OCTAVO_NAME(OCTAVO_PLAN_FORMAT), &OCTAVO_PLAN_FORMAT}};
  plan::StepWriter writer(*model, calls, std::move(layout.offsets), blob, result);
  for (const plan::Stage& stage : layout.stages) writer.Write(stage);
  result.bytes = blob.Finish({.scratch_offset = static_cast<uint32_t>(scratch_offset),
                              .arena_bytes = static_cast<uint32_t>(scratch_offset + scratch_bytes),
                              .steps = blob.AddList<plan::Step>(writer.steps()),
                              .ports = {plan::AddPorts(*model, model->inputs(), blob),
                                        plan::AddPorts(*model, model->outputs(), blob)},
                              .states = plan::AddStates(*model, writer.offsets(), blob),
                              .offsets = blob.AddList<uint32_t>(writer.offsets()).position,
                              .types = TypesNeeded(*model)});
  result.interpreter_bytes = scratch_offset + beside;
  result.code_bytes = plan::EstimateCodeBytes(result.kernels);
  return result;
}

int64_t FirmwarePlan::ram_bytes() const {
  return static_cast<int64_t>(plan::kModelBytes + interpreter_bytes);
}

}  // namespace octavo
