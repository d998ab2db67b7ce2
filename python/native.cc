// octavo._native: what the Python package needs of C++. It is private to that package.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "formats/write_model.h"
#include "support/error.h"
#include "tools/octavo/context.h"
#include "tools/octavo/paths.h"
#include "tools/octavo/terminal.h"

namespace octavo {
namespace {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;
template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Paths and names need not be UTF-8, so they cross as bytes one way and leniently the other.
std::string ToBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<std::string> ToBytes(const std::vector<nb::bytes>& list) {
  std::vector<std::string> result;
  for (const nb::bytes& bytes : list) result.push_back(ToBytes(bytes));
  return result;
}

nb::object ToText(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

OwnedModel Load(const nb::bytes& path, const std::vector<std::string>& input_shapes,
                const std::string& signature) {
  cli::Arguments arguments;
  arguments.model = ToBytes(path);
  arguments.signature = signature;
  arguments.input_shapes = input_shapes;
  const nb::gil_scoped_release released;
  return cli::OpenModel(arguments);
}

void Save(const OwnedModel& model, const nb::bytes& path, bool force) {
  const std::string file = ToBytes(path);
  const nb::gil_scoped_release released;
  CheckModelExtension(file);
  if (!force) cli::CheckReplaceable(file, cli::OutputKind::kModel, "force=True");
  WriteModel(model, file);
}

nb::list Describe(const Model& model, std::span<const TensorId> ids) {
  nb::list list;
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    list.append(nb::make_tuple(ToText(tensor.name), Name(tensor.type),
                               std::vector(tensor.shape.begin(), tensor.shape.end()),
                               tensor.is_quantized() ? tensor.quantization.scale() : 0.0F,
                               tensor.zero_point()));
  }
  return list;
}

// Lets Python's signal handlers run now and then, so that Ctrl-C ends a long call.
class SignalCheck {
 public:
  void operator()() {
    if (Clock::now() - last_ < std::chrono::milliseconds(50)) return;
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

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

nb::bytearray Output(const Runner& runner, size_t index) {
  if (index >= runner.model().outputs().size()) throw nb::index_error();
  return nb::bytearray(runner.output(index).data(), runner.output(index).size());
}

nb::tuple RunCommand(const std::vector<nb::bytes>& words) {
  const std::vector<std::string> line = ToBytes(words);
  SignalCheck check;
  cli::Listener listener{[&](std::string_view, size_t, size_t) { check(); }};
  {
    const nb::gil_scoped_release released;
    cli::RunQuietly(line, listener);
  }
  nb::list warnings;
  for (const std::string& warning : listener.warnings) warnings.append(ToText(warning));
  return nb::make_tuple(ToText(listener.outcome), warnings);
}

int Main(const std::vector<nb::bytes>& words) {
  const std::vector<std::string> line = ToBytes(words);
  std::vector<const char*> pointers;
  for (const std::string& word : line) pointers.push_back(word.c_str());
  return cli::Main(static_cast<int>(pointers.size()), pointers.data());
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
      .def("save", Save);
  nb::class_<Runner>(module, "Runner")
      .def("__init__",
           [](Runner* self, const OwnedModel& model, const std::string& backend, int threads) {
             const nb::gil_scoped_release released;
             new (self) Runner(model, RunOptions{backend, threads});
           })
      .def("set_stored", SetStored)
      .def("set_numbers", SetNumbers)
      .def(
          "invoke", [](Runner& runner) { runner.Invoke(); }, Released())
      .def("output", Output)
      .def("reset", [](Runner& runner) { runner.interpreter().ResetState(); });
  module.def("load", Load);
  module.def("run_command", RunCommand);
  module.def("main", Main);
}

}  // namespace
}  // namespace octavo

NB_MODULE(_native, module) { octavo::Define(module); }
