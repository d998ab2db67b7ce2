// The part of the C interface that is about open shapes.

#include "runtime/open/c_api.h"

#include <algorithm>
#include <array>
#include <new>

#include "runtime/open/binding.h"
#include "runtime/open/decoder.h"

namespace octavo {
namespace {

static_assert(OCTAVO_MAX_AXES == kMaxOpenAxes);

using Extents = std::array<int32_t, kMaxOpenAxes>;

// Replaces those that are named.
Status SetExtents(const OpenShapes& shapes, Span<const octavo_extent> given, Extents& extents) {
  for (const auto [name, extent] : given) {
    const int index = name == nullptr ? -1 : shapes.FindAxis(name);
    if (index < 0 || shapes.axis(index).kind == AxisKind::kCount)
      return InvalidArgument("the model has no open axis '{}'", name == nullptr ? "" : name);
    extents[index] = extent;
  }
  return {};
}

Status ChooseBounds(const OpenShapes& shapes, Span<const octavo_extent> given, Extents& bounds) {
  for (int i = 0; i < shapes.axis_count(); ++i) {
    const AxisView axis = shapes.axis(i);
    bounds[i] = axis.bound > 0 || axis.kind == AxisKind::kLength ? axis.bound : 1;
    if (bounds[i] == 0 && SameName(axis.name, kScoredAxis)) bounds[i] = axis.extent;
  }
  OCTAVO_TRY(SetExtents(shapes, given, bounds));
  for (int i = 0; i < shapes.axis_count(); ++i) {
    const AxisView axis = shapes.axis(i);
    if (bounds[i] == 0) {
      return InvalidArgument(
          "axis '{}' is open and needs a bound: give one to octavo_bounded_model_create, or "
          "convert with --dim {}=MAX",
          axis.name, axis.name);
    }
    OCTAVO_TRY(CheckExtent(axis, bounds[i], axis.bound));
  }
  return {};
}

struct Opened : OutlinedModel {
  OpenModel open;
};

Status StartInterpreter(const OutlinedModel& model, Span<std::byte> memory, Executor* executor,
                        LoadedInterpreter& interpreter) {
  constexpr size_t kBindingBytes = AlignUp(sizeof(Binding), kArenaAlignment);
  interpreter.binding = new (memory.data()) Binding;
  return interpreter.binding->Create(static_cast<const Opened&>(model).open,
                                     memory.subspan(kBindingBytes), executor,
                                     interpreter.interpreter);
}

// A model that has been checked, and its bounds.
struct Request {
  Status Read(const octavo_config& config, const ModelHeader& header,
              Span<const octavo_extent> given) {
    if (!kBuildsOpenShapes)
      return Unsupported("this build of Octavo leaves out open shapes: see OCTAVO_TYPES");
    OpenShapes shapes;
    OCTAVO_TRY(Load(config, header, model, options.prepare));
    OCTAVO_TRY(OpenShapes::Load(model, shapes));
    OCTAVO_TRY(ChooseBounds(shapes, given, bounds));
    options.bounds = Span<const int32_t>(bounds).first(shapes.axis_count());
    options.spare_memory = options.prepare.keep_inputs;  // Only the hosted back ends work in tiles.
    varies = DependsOnData(model);
    for (int i = 0; i < shapes.axis_count(); ++i)
      varies = varies || bounds[i] != 1 || shapes.axis(i).extent != 1;
    return {};
  }

  // `memory` has room for an Opened, which goes at its start.
  Status PrepareOpen(Span<std::byte> memory, OpenModel::Need& need, Opened*& result) const {
    result = new (memory.data()) Opened;
    OCTAVO_TRY(result->open.Prepare(model, options, memory.subspan(kOpenModelBytes), need));
    need.bytes += kOpenModelBytes;
    return {};
  }

  static constexpr size_t kOpenModelBytes = AlignUp(sizeof(Opened), kArenaAlignment);

  Model model;
  OpenOptions options;
  Extents bounds;
  bool varies = false;  // Otherwise it is prepared as a model with fixed shapes.
};

// Null if the back end has no heap to lend.
OpenCalls::WithMemory HeapOf(const octavo_config& config) {
  const OpenCalls* calls = OpenCallsOf(config);
  return calls != nullptr ? calls->with_memory : nullptr;
}

Status Measure(const octavo_config* config, Span<const octavo_extent> bounds,
               OpenCalls::WithMemory with_memory, size_t& bytes) {
  ModelHeader header(config->backend, {});
  HeaderLists lists;
  OCTAVO_TRY(lists.Lend(header));
  struct Round {
    Request request;
    OpenModel::Need need = {Request::kOpenModelBytes, false};
  } round;
  OCTAVO_TRY(round.request.Read(*config, header, bounds));
  if (!round.request.varies) {
    OCTAVO_TRY(PreparedModel::Measure(round.request.model, round.request.options.prepare, bytes));
    bytes += header.bytes;
    return {};
  }
  if (with_memory == nullptr)
    return Unsupported("measuring a model with open shapes takes a heap; its header has the size");
  const auto measure = [](void* context, Span<std::byte> memory) {
    auto& [request, need] = *static_cast<Round*>(context);
    Opened* opened = nullptr;
    return request.PrepareOpen(memory, need, opened);
  };
  while (!round.need.exact) OCTAVO_TRY(with_memory(round.need.bytes, measure, &round));
  bytes = header.bytes + static_cast<size_t>(round.need.bytes);
  return {};
}

Status Resize(LoadedInterpreter& interpreter, Span<const octavo_extent> given) {
  OpenShapes shapes;
  Extents extents;
  if (interpreter.binding != nullptr) {
    const Span<const int32_t> current = interpreter.binding->extents();
    std::copy(current.begin(), current.end(), extents.begin());
    OCTAVO_TRY(SetExtents(interpreter.binding->shapes(), given, extents));
    return interpreter.binding->Resize(extents);
  }
  OCTAVO_TRY(OpenShapes::Load(interpreter.interpreter.model(), shapes));
  for (int i = 0; i < shapes.axis_count(); ++i) extents[i] = shapes.axis(i).extent;
  OCTAVO_TRY(SetExtents(shapes, given, extents));
  for (int i = 0; i < shapes.axis_count(); ++i)
    OCTAVO_TRY(CheckExtent(shapes.axis(i), extents[i], shapes.axis(i).extent));
  return {};
}

Status ListAxes(const octavo_config* config, Span<octavo_axis> axes, size_t& count) {
  Span<const std::byte> stored;
  OCTAVO_TRY(FindOpenShapes({static_cast<const std::byte*>(config->data), config->bytes}, stored));
  OpenShapes shapes;
  OCTAVO_TRY(OpenShapes::LoadAxes(stored, shapes));
  for (int i = 0; i < shapes.axis_count(); ++i) {
    const AxisView axis = shapes.axis(i);
    if (axis.kind == AxisKind::kCount) continue;
    if (count < axes.size()) axes[count] = {axis.name, axis.extent, axis.bound};
    ++count;
  }
  return {};
}

}  // namespace

Status CreateBoundedModel(const octavo_config* config, Span<const octavo_extent> bounds,
                          Span<std::byte> memory, StepObserver* observer,
                          const octavo_model*& result) {
  const ModelHeader header(config->backend, memory);
  const auto lacks_memory = [&](uint64_t least) {
    size_t need = 0;
    if (Measure(config, bounds, HeapOf(*config), need).ok())
      return CheckBuffer("the model", memory, need);
    return OutOfMemory("the model needs over {} bytes, but was given {}", least, memory.size());
  };
  if (memory.data() == nullptr || memory.size() < header.bytes) return lacks_memory(header.bytes);
  OCTAVO_TRY(CheckMemory("the model", memory, 0));
  Request request;
  OCTAVO_TRY(request.Read(*config, header, bounds));
  const Span<std::byte> rest = memory.subspan(header.bytes);
  if (!request.varies) {
    size_t need = 0;
    OCTAVO_TRY(PreparedModel::Measure(request.model, request.options.prepare, need));
    OCTAVO_TRY(CheckMemory("the model", memory, header.bytes + need));
    request.options.prepare.observer = observer;
    auto* created = new (header.model) LoadedModel;
    OCTAVO_TRY(
        PreparedModel::Prepare(request.model, request.options.prepare, rest, created->prepared));
    result = created;
    return {};
  }
  OpenModel::Need need = {Request::kOpenModelBytes, false};
  Opened* opened = nullptr;
  if (rest.size() >= need.bytes) OCTAVO_TRY(request.PrepareOpen(rest, need, opened));
  if (!need.exact || rest.size() < need.bytes) return lacks_memory(header.bytes + need.bytes);
  opened->prepared = PreparedModel::Outline(
      request.model, AlignUp(sizeof(Binding), kArenaAlignment) + opened->open.binding_bytes());
  opened->start = StartInterpreter;
  result = opened;
  return {};
}

const OpenModel* OpenModelOf(const LoadedModel& model) {
  return model.prepared.is_outline() ? &static_cast<const Opened&>(model).open : nullptr;
}

Status MeasureOpenModel(const octavo_config* config, OpenCalls::WithMemory with_memory,
                        size_t& bytes) {
  return Measure(config, {}, with_memory, bytes);
}

Status CreateOpenModel(const octavo_config* config, Span<std::byte> memory,
                       const octavo_model*& result) {
  return CreateBoundedModel(config, {}, memory, nullptr, result);
}

namespace {

constexpr OpenCalls kFirmwareCalls{MeasureOpenModel, CreateOpenModel, nullptr};

// A plan's shapes are fixed, so it has no axis to bound or resize.
bool IsPlan(const octavo_config& config) {
  return config.backend.kernels[0]->calls != &kLoaderCalls;
}
octavo_status RefuseAxes(octavo_error* error) {
  return Refuse(OCTAVO_INVALID_ARGUMENT, "a header made with --target has no open axis", error);
}

}  // namespace

}  // namespace octavo

using octavo::InvalidArgument;
using octavo::Report;

extern "C" OCTAVO_API OCTAVO_CONSTINIT const octavo_kernel octavo_open_shapes{
    &octavo::kLoaderCalls, nullptr, {}, {}, /*keep_inputs=*/false, &octavo::kFirmwareCalls};

octavo_status octavo_axes(const octavo_config* config, octavo_axis* axes, size_t capacity,
                          size_t* count, octavo_error* error) {
  if (count == nullptr || (axes == nullptr && capacity > 0))
    return Report(InvalidArgument("an argument is null"), error);
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  *count = 0;
  if (octavo::IsPlan(*config)) return OCTAVO_OK;
  return Report(octavo::ListAxes(config, {axes, capacity}, *count), error);
}

octavo_status octavo_bounded_model_bytes(const octavo_config* config, const octavo_extent* bounds,
                                         size_t count, size_t* bytes, octavo_error* error) {
  if (bytes == nullptr || (bounds == nullptr && count > 0))
    return Report(InvalidArgument("an argument is null"), error);
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  if (octavo::IsPlan(*config))
    return count == 0 ? octavo_model_bytes(config, bytes, error) : octavo::RefuseAxes(error);
  return Report(octavo::Measure(config, {bounds, count}, octavo::HeapOf(*config), *bytes), error);
}

octavo_status octavo_bounded_model_create(const octavo_config* config, const octavo_extent* bounds,
                                          size_t count, void* memory, size_t bytes,
                                          const octavo_model** model, octavo_error* error) {
  if (model == nullptr || (bounds == nullptr && count > 0))
    return Report(InvalidArgument("an argument is null"), error);
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  if (octavo::IsPlan(*config)) {
    return count == 0 ? octavo_model_create(config, memory, bytes, model, error)
                      : octavo::RefuseAxes(error);
  }
  const octavo::Span<std::byte> buffer(static_cast<std::byte*>(memory), bytes);
  return Report(octavo::CreateBoundedModel(config, {bounds, count}, buffer, nullptr, *model),
                error);
}

const char* octavo_input_axis(const octavo_model* owner, size_t input, int32_t axis) {
  const octavo::LoadedModel* loaded = octavo::IfLoaded(owner);
  if (loaded == nullptr) return nullptr;
  const octavo::Model& model = loaded->prepared.model();
  octavo::OpenShapes shapes;
  if (input >= model.inputs().size() || !octavo::OpenShapes::Load(model, shapes).ok())
    return nullptr;
  const int index = shapes.AxisOf(model.inputs()[input], axis);
  return index < 0 ? nullptr : shapes.axis(index).name;
}

octavo_status octavo_resize(octavo_interpreter* interpreter, const octavo_extent* extents,
                            size_t count, octavo_error* error) {
  if (interpreter == nullptr || (extents == nullptr && count > 0))
    return Report(InvalidArgument("an argument is null"), error);
  if (interpreter->calls != &octavo::kLoaderCalls)
    return count == 0 ? octavo_status{OCTAVO_OK} : octavo::RefuseAxes(error);
  auto& loaded = static_cast<octavo::LoadedInterpreter&>(*interpreter);
  return Report(octavo::Resize(loaded, {extents, count}), error);
}

octavo_status octavo_copy_state(const octavo_interpreter* from, octavo_interpreter* to,
                                octavo_error* error) {
  if (from == nullptr || to == nullptr)
    return Report(InvalidArgument("an argument is null"), error);
  if (from->calls != &octavo::kLoaderCalls || to->calls != from->calls)
    return octavo::RefuseAxes(error);
  return Report(octavo::CopyState(static_cast<const octavo::LoadedInterpreter*>(from)->interpreter,
                                  static_cast<octavo::LoadedInterpreter*>(to)->interpreter),
                error);
}
