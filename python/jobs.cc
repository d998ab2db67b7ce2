// The jobs, and their requests as Python builds them. Each job runs without the GIL.

#include "quantizer/jobs/jobs.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include <chrono>
#include <numeric>

#include "formats/write_model.h"
#include "graph/compile/open_shapes.h"
#include "python/native.h"
#include "quantizer/jobs/outputs.h"
#include "quantizer/report/html.h"
#include "quantizer/report/json.h"
#include "runtime/open/decoder.h"
#include "support/error.h"

namespace octavo {
namespace {

struct Source {
  // Without `bytes`, the name is the path of an .octavo file.
  Source(std::optional<nb::bytes> bytes, const nb::bytes& name,
         const std::optional<nb::bytes>& folder, const std::vector<std::string>& input_shapes,
         const std::string& signature, const std::vector<std::string>& bounds,
         const std::vector<std::string>& fixed_inputs, const std::vector<std::string>& inputs,
         const std::vector<std::string>& outputs, std::optional<int32_t> context)
      : given(std::move(bytes)),
        stored(given ? std::nullopt : std::optional(ReadModel(ModelFile(ToBytes(name))))),
        model{{ToBytes(name), contents(), folder ? std::optional(ToBytes(*folder)) : std::nullopt},
              {.signature = signature,
               .fixed_inputs = fixed_inputs,
               .cut = {inputs, outputs},
               .context = context}} {
    for (const std::string& text : bounds) model.import.bounds.push_back(ParseAxisBound(text));
    for (const std::string& text : input_shapes)
      model.import.shapes.push_back(ParseInputShape(text));
  }

  std::span<const std::byte> contents() const {
    if (stored) return stored->bytes();
    return std::as_bytes(std::span(given->c_str(), given->size()));
  }

  OwnedModel Load() {
    // A decoder is mostly weights that are read in place, so they are in memory only once.
    if (stored && ContextOf(**stored) > 0 && !model.import.changes_model() &&
        model.import.signature.empty())
      return *stored;
    jobs::SourceModel watched = model;
    watched.import.on_external_file = [this](const std::string& file) { weights.push_back(file); };
    return jobs::Convert(watched, {}, {});
  }

  std::optional<nb::bytes> given;
  std::optional<OwnedModel> stored;
  jobs::SourceModel model;
  std::vector<std::string> weights;  // The files beside it that Load read.
};

// Arrays are read where they are. The items of an iterable are instead copied to one scratch file,
// since the jobs read samples several times.
struct Data {
  explicit Data(const nb::bytes& path) : source(ToBytes(path)) {}
  Data(const std::string& name, bool copies) {
    source.name = name;
    if (copies) scratch = DataFile::Scratch(name);
  }

  void AddBatch(const std::string& name) { source.batches.push_back({name, {}, {}}); }
  void AddArray(const std::string& name, const std::optional<std::string>& key,
                const Vector<const uint8_t>& stored, char kind, int size, const Extents& shape) {
    const ElementType type{kind, size};
    if (!type.valid()) throw Error("{}: it holds {}, which is not read", name, type.name());
    const auto bytes = std::as_bytes(std::span(stored.data(), stored.size()));
    const uint64_t offset = scratch ? scratch->size() : 0;
    scratch ? scratch->Append(bytes) : held.push_back(stored);
    if (key) source.batches.back().keys.push_back(*key);
    source.batches.back().arrays.emplace_back(
        scratch ? scratch->Renamed(name) : DataFile::View(name, bytes), offset, type, shape);
  }

  DataSource source;
  std::optional<DataFile> scratch;
  std::vector<Vector<const uint8_t>> held;
};

// It owns the callbacks, which `job` only refers to, since a job copies those without the GIL.
class Options {
 public:
  Options(std::map<std::string, std::string> preprocessing, std::optional<bool> header,
          const std::optional<std::string>& integers, bool stream, std::string backend,
          std::optional<int> threads, std::optional<nb::callable> progress, nb::callable warn)
      : job{.preprocessing = std::move(preprocessing),
            .header = header,
            .stream = stream,
            .backend = std::move(backend),
            .threads = threads},
        progress_(std::move(progress)),
        warn_(std::move(warn)) {
    if (integers && integers != "real" && integers != "stored")
      throw Error("integers is '{}', expected 'real' or 'stored'", *integers);
    if (integers) job.integers = integers == "real" ? Integers::kReal : Integers::kStored;
    job.progress = [this](std::string_view stage, size_t done, size_t total) {
      Report(stage, done, total);
    };
    job.warn = [this](const std::string& message) {
      const nb::gil_scoped_acquire acquired;
      warn_(ToText(message));
    };
  }
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;

  jobs::Options job;

 private:
  using Clock = std::chrono::steady_clock;

  // It also lets Python's signal handlers run, so that Ctrl-C ends a long call.
  void Report(std::string_view stage, size_t done, size_t total) {
    if (done != total && Clock::now() - last_ < std::chrono::milliseconds(50)) return;
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (progress_) (*progress_)(ToText(stage), done, total);
    last_ = Clock::now();
  }

  std::optional<nb::callable> progress_;
  nb::callable warn_;
  Clock::time_point last_ = Clock::now();
};

// Collects results in memory that Python owns.
class Results final : public ArraySink {
 public:
  explicit Results(const Model& model) {
    const ModelDims dims(model);
    apart_ = std::ranges::any_of(model.outputs(),
                                 [&](TensorId id) { return dims.View(id).open_axes != 0; });
  }

  bool takes_samples_apart() const override { return apart_; }
  void EndSample() override { next_.clear(); }
  void Add(const std::string& /*key*/, ElementType type, const Extents& shape) override {
    const nb::gil_scoped_acquire acquired;
    nb::bytearray stored;
    stored.resize(std::reduce(shape.begin(), shape.end(), int64_t{type.bytes}, std::multiplies()));
    next_.push_back(static_cast<std::byte*>(stored.data()));
    arrays.append(nb::make_tuple(stored, type.name(), shape));
  }
  void Append(size_t array, std::span<const std::byte> elements) override {
    next_[array] = std::ranges::copy(elements, next_[array]).out;
  }

  nb::list arrays;

 private:
  bool apart_;
  std::vector<std::byte*> next_;
};

SearchOptions SearchFor(const std::string& target, bool allow_float) {
  if (target == kTfliteMicro) return {Target::kTflite, allow_float, TfliteRuntime::kMicro};
  return {jobs::TargetOf("model" + target), allow_float};
}

Outcome QuantizeJob(const Source& source, const jobs::ChosenRecipe& recipe, const Data& calibration,
                    const Data& data, const jobs::Criteria& criteria, const std::string& target,
                    bool allow_float, const Options& options) {
  Outcome outcome = jobs::Quantize(source.model,
                                   {.recipe = recipe,
                                    .calibration = calibration.source,
                                    .data = data.source,
                                    .criteria = criteria,
                                    .search = SearchFor(target, allow_float)},
                                   options.job);
  if (outcome.random_inputs()) options.job.warn("verified on " + outcome.verified_on);
  return outcome;
}

Outcome FineTuneJob(const Source& source, const jobs::ChosenRecipe& recipe, const Data& data,
                    const jobs::Criteria& criteria, bool allow_float, std::optional<int> epochs,
                    std::optional<double> learning_rate, std::optional<unsigned> seed,
                    const Options& options) {
  training::Settings settings{.seed = seed.value_or(0)};
  settings.epochs = epochs.value_or(settings.epochs);
  settings.learning_rate = learning_rate.value_or(settings.learning_rate);
  return jobs::FineTune(source.model,
                        {.recipe = recipe,
                         .calibration = data.source,
                         .criteria = criteria,
                         .search = {.allow_float = allow_float}},
                        settings, options.job);
}

Outcome VerifyJob(const OwnedModel& first, const OwnedModel& second, const Data& data,
                  const jobs::Criteria& criteria, const Options& options) {
  return jobs::Verify(first, second, data.source, criteria, options.job);
}

nb::list RunJob(const OwnedModel& model, const Data& data, bool dequantize,
                const Options& options) {
  Results results(*model);
  {
    const nb::gil_scoped_release released;
    jobs::Run(model, data.source, dequantize, options.job, results);
  }
  return results.arrays;
}

void Save(const OwnedModel& model, const Source& source, const nb::bytes& path, bool force,
          const std::string& core, std::optional<uint64_t> arena_limit) {
  const std::optional<FirmwareTarget> target = FindTarget(core, arena_limit);
  const std::string file = ToBytes(path);
  const nb::gil_scoped_release released;
  CheckModelExtension(file, target);
  jobs::CheckOutputPaths({file}, source.weights);
  if (!force) jobs::CheckReplaceable(file, jobs::FileKind::kModel, "force=True");
  WriteModel(model, file, {}, target);
}

void CheckReport(const nb::bytes& path, const std::vector<const Source*>& models,
                 const jobs::ChosenRecipe* recipe, const std::vector<const Data*>& sources,
                 bool force) {
  std::vector<std::string> taken =
      recipe != nullptr ? recipe->recipe.files : std::vector<std::string>();
  for (const Source* source : models) {
    const ModelFile& file = source->model.file;
    if (file.folder) taken.push_back(*file.folder / std::filesystem::path(file.name).filename());
    taken.insert(taken.end(), source->weights.begin(), source->weights.end());
  }
  for (const Data* data : sources) taken.push_back(data->source.path);
  jobs::CheckOutputPaths({ToBytes(path)}, taken);
  if (!force) jobs::CheckReplaceable(ToBytes(path), jobs::FileKind::kReport, "force=True");
}

}  // namespace

void DefineJobs(nb::module_& module) {
  using Text = const std::string&;
  using Texts = const std::vector<std::string>&;
  nb::class_<Source>(module, "Source")
      .def(nb::init<std::optional<nb::bytes>, const nb::bytes&, const std::optional<nb::bytes>&,
                    Texts, Text, Texts, Texts, Texts, Texts, std::optional<int32_t>>())
      .def("contents",
           [](const Source& source) {
             return nb::bytes(source.contents().data(), source.contents().size());
           })
      .def("load", &Source::Load, Released());
  nb::class_<Data>(module, "Data")
      .def(nb::init<const nb::bytes&>())
      .def(nb::init<Text, bool>())
      .def("add_batch", &Data::AddBatch)
      .def("add_array", &Data::AddArray);
  nb::class_<Options>(module, "Options")
      .def(nb::init<std::map<std::string, std::string>, std::optional<bool>,
                    const std::optional<std::string>&, bool, std::string, std::optional<int>,
                    std::optional<nb::callable>, nb::callable>());
  nb::class_<jobs::ChosenRecipe>(module, "Recipe")
      .def("__init__",
           [](jobs::ChosenRecipe* self, const nb::bytes& name, Texts overrides, Text io) {
             new (self) jobs::ChosenRecipe(jobs::ChooseRecipe(ToBytes(name), overrides, io));
           });
  nb::class_<jobs::Criteria>(module, "Criteria")
      .def(
          "__init__",
          [](jobs::Criteria* self, const Data& labels, std::optional<double> min_sqnr,
             std::optional<double> max_error, std::optional<double> max_accuracy_drop,
             Texts kinds) {
            new (self)
                jobs::Criteria{{min_sqnr, max_error, max_accuracy_drop}, labels.source, kinds};
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(),
          nb::keep_alive<1, 2>());
  nb::class_<Outcome>(module, "Outcome")
      .def("json", [](const Outcome& outcome) { return ToJson(outcome); })
      .def("model",
           [](const Outcome& outcome) {
             return nb::bytes(outcome.second.bytes().data(), outcome.second.bytes().size());
           })
      .def("write_report", [](const Outcome& outcome, const nb::bytes& path, const Source& source) {
        WriteReport(outcome, std::filesystem::path(source.model.file.name).filename(),
                    ToBytes(path));
      });
  module.def("is_octavo", [](const nb::bytes& start) {
    return IsOctavoFile(std::as_bytes(std::span(start.c_str(), start.size())));
  });
  module.def("save", Save, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("check_report", CheckReport, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg());
  module.def("quantize", QuantizeJob, Released());
  module.def("finetune", FineTuneJob, Released());
  module.def("verify", VerifyJob, Released());
  module.def("run", RunJob);
}

}  // namespace octavo
