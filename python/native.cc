#include "python/native.h"

#include <cstring>

#include "data/dataset.h"
#include "graph/compile/open_shapes.h"
#include "graph/edit/builder.h"
#include "graph/edit/dropped_inputs.h"
#include "kernels/cuda/backend.h"
#include "quantizer/calibration/texts.h"
#include "runtime/open/decoder.h"
#include "runtime/ops/cached_attention.h"
#include "support/error.h"

namespace octavo {
namespace {

nb::list Describe(const Model& model, std::span<const TensorId> ids) {
  nb::list list;
  const ModelDims dims(model);
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    nb::list open;
    for (const Dim& dim : dims[id]) {
      dim.is_open() ? open.append(ToText(ToString(dim, dims.axes()))) : open.append(nb::none());
    }
    list.append(nb::make_tuple(ToText(tensor.name), Name(tensor.type),
                               std::vector(tensor.shape.begin(), tensor.shape.end()),
                               tensor.is_quantized() ? tensor.quantization.scale() : 0.0F,
                               tensor.zero_point(), open));
  }
  return list;
}

void Resize(Runner& runner, const std::vector<std::vector<int32_t>>& extents) {
  if (extents.size() != runner.model().inputs().size()) throw nb::index_error();
  std::vector<Shape> shapes;
  for (const std::vector<int32_t>& own : extents) shapes.push_back(ToShape(own));
  const nb::gil_scoped_release released;
  runner.ResizeInputs(shapes);
}

// For a decoder. `scored` counts the last tokens that get scores.
void ResizeText(Runner& runner, int32_t tokens, int32_t scored) {
  std::vector<int32_t> extents = runner.extents();
  const OpenShapes& shapes = runner.shapes();
  if (const int axis = shapes.AxisOf(runner.model().inputs()[0], 1); axis >= 0)
    extents[axis] = tokens;
  if (const int axis = shapes.FindAxis(kScoredAxis); axis >= 0)
    extents[axis] = std::min(scored, shapes.axis(axis).extent);
  runner.SetExtents(extents);
}

// Makes a decoder forget all but its first tokens. Nothing reads its cache beyond the count.
void Rewind(Runner& runner, int32_t tokens) {
  const Model& model = runner.model();
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    if (&node.op() != &ops::kAdvance) continue;
    const TensorId count = node.input_ids()[ops::kTokenCount];
    std::memcpy(runner.interpreter().mutable_tensor(count).data(), &tokens, sizeof(tokens));
  }
}

std::vector<std::string> DroppedNames(const OwnedModel& model) {
  std::vector<std::string> names;
  for (const DroppedInput& input : DroppedInputsOf(*model)) names.push_back(input.name);
  return names;
}

void CheckDropped(const OwnedModel& model, size_t index, const Vector<const double>& values,
                  size_t row, int64_t first) {
  CheckDroppedInput(DroppedInputsOf(*model).at(index), {values.data(), values.size()}, row, first);
}

void CheckInput(const Runner& runner, size_t index, size_t found, bool in_bytes) {
  const auto inputs = runner.model().inputs();
  if (index >= inputs.size()) throw nb::index_error();
  const TensorView tensor = runner.model().tensor(inputs[index]);
  if (found != (in_bytes ? tensor.bytes() : static_cast<size_t>(tensor.elements()))) {
    throw Error("the array is not the size of input '{}'", tensor.name);
  }
}

void SetStored(Runner& runner, size_t index, const Vector<const uint8_t>& bytes) {
  CheckInput(runner, index, bytes.size(), true);
  std::memcpy(runner.input(index).data(), bytes.data(), bytes.size());
}

void SetNumbers(Runner& runner, size_t index, const Vector<const double>& numbers) {
  CheckInput(runner, index, numbers.size(), false);
  StoreNumbers({numbers.data(), numbers.size()},
               runner.model().tensor(runner.model().inputs()[index]), runner.input(index));
}

nb::tuple Output(const Runner& runner, size_t index) {
  if (index >= runner.model().outputs().size()) throw nb::index_error();
  const Shape shape = runner.model().tensor(runner.model().outputs()[index]).shape;
  return nb::make_tuple(nb::bytearray(runner.output(index).data(), runner.output(index).size()),
                        ToInts(shape));
}

using DeviceArray = nb::ndarray<nb::device::cuda, nb::c_contig>;

void* Checked(const DeviceArray& array, const char* role, const TensorView& tensor) {
  const nb::dlpack::dtype expected =
      VisitType(tensor.type, [](auto tag) { return nb::dtype<decltype(tag)>(); });
  const bool same_type = tensor.type == DataType::kBool ? array.dtype() == nb::dtype<bool>()
                                                        : array.dtype() == expected;
  if (!same_type)
    throw Error("{} '{}' on the GPU must hold {}", role, tensor.name, Name(tensor.type));
  if (array.size() != static_cast<size_t>(tensor.elements()))
    throw Error("{} '{}' has shape {}, but its array has {} elements", role, tensor.name,
                ToString(tensor.shape), array.size());
  return array.data();
}

// Each item is a DLPack capsule, or None for the runner's own tensor.
std::vector<void*> Pointers(const Model& model, std::span<const TensorId> ids, const char* role,
                            const nb::list& capsules, std::vector<DeviceArray>& held) {
  if (capsules.size() != ids.size()) throw nb::index_error();
  std::vector<void*> pointers(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (capsules[i].is_none()) continue;
    const TensorView tensor = model.tensor(ids[i]);
    if (!nb::try_cast(capsules[i], held.emplace_back(), /*convert=*/false))
      throw Error("{} '{}' on the GPU must be contiguous", role, tensor.name);
    pointers[i] = Checked(held.back(), role, tensor);
  }
  return pointers;
}

void InvokeOnDevice(Runner& runner, const nb::list& inputs, const nb::list& outputs,
                    uintptr_t stream) {
  const Model& model = runner.model();
  std::vector<DeviceArray> held;
  const std::vector<void*> from = Pointers(model, model.inputs(), "input", inputs, held);
  const std::vector<void*> to = Pointers(model, model.outputs(), "output", outputs, held);
  const nb::gil_scoped_release released;
  const Status status =
      cuda::InvokeOnDevice(runner.interpreter(), {from, to, reinterpret_cast<void*>(stream)});
  if (!status.ok()) throw Error("{}", status.message());
}

void TranslateError(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(type), ToText(error.what()).ptr());
  }
}

void Define(nb::module_& module) {
  PyObject* error = PyErr_NewExceptionWithDoc(
      "octavo.Error", "A bad model, bad data or a bad option. The message names it and the cause.",
      PyExc_ValueError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(TranslateError, error);
  module.attr("version") = OCTAVO_VERSION;

  nb::class_<OwnedModel>(module, "Model")
      .def("inputs", [](const OwnedModel& model) { return Describe(*model, model->inputs()); })
      .def("outputs", [](const OwnedModel& model) { return Describe(*model, model->outputs()); })
      .def("context", [](const OwnedModel& model) { return ContextOf(*model); })
      .def("dropped_inputs", DroppedNames)
      .def("check_dropped", CheckDropped);
  nb::class_<Runner>(module, "Runner")
      .def("__init__",
           [](Runner* self, const OwnedModel& model, const std::string& backend, int threads) {
             const nb::gil_scoped_release released;
             new (self) Runner(model, RunOptions{backend, threads});
           })
      .def("resize", Resize)
      .def("resize_text", ResizeText, Released())
      .def("longest_run",
           [](const Runner& runner, int32_t wanted) { return LongestRun(runner.model(), wanted); })
      .def("rewind", Rewind)
      .def("set_stored", SetStored)
      .def("set_numbers", SetNumbers)
      .def(
          "invoke", [](Runner& runner) { runner.Invoke(); }, Released())
      .def("invoke_on_device", InvokeOnDevice)
      .def("output", Output)
      .def("reset", [](Runner& runner) { runner.interpreter().ResetState(); });
  DefineJobs(module);
}

}  // namespace
}  // namespace octavo

NB_MODULE(_native, module) { octavo::Define(module); }
