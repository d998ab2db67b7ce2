// The commands that run a job: flags become a request, and its result becomes files and text.

#include "data/npz.h"
#include "formats/firmware.h"
#include "formats/tflite/export.h"
#include "formats/write_model.h"
#include "graph/edit/cache.h"
#include "quantizer/jobs/jobs.h"
#include "quantizer/jobs/outputs.h"
#include "quantizer/jobs/result_folder.h"
#include "support/display.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"
#include "tools/octavo/commands.h"
#include "tools/octavo/present.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

using jobs::FileKind;

// The value of a flag that takes one of two words.
template <typename T>
std::optional<T> Choose(const char* flag, const std::string& word, std::pair<const char*, T> first,
                        std::pair<const char*, T> second) {
  if (word.empty()) return {};
  if (word == first.first) return first.second;
  if (word == second.first) return second.second;
  throw Error("{} {}: expected {} or {}", flag, word, first.first, second.first);
}

std::vector<std::string> InputPaths(const Arguments& arguments, std::vector<std::string> others) {
  others.insert(others.end(), {arguments.model, arguments.second_model, arguments.data,
                               arguments.calibration, arguments.labels});
  others.insert(others.end(), arguments.statistics.begin(), arguments.statistics.end());
  return others;
}

// It is called again for each input that only another one names, as a recipe does its base.
void CheckOutputsAgainst(const Arguments& arguments, std::vector<std::string> other_inputs) {
  jobs::CheckOutputPaths({arguments.output, arguments.report, arguments.checkpoint},
                         InputPaths(arguments, std::move(other_inputs)));
}

void CheckOutputs(const Arguments& arguments, FileKind kind) {
  CheckOutputsAgainst(arguments, {});
  if (kind == FileKind::kModel) CheckModelExtension(arguments.output, TargetOf(arguments));
  if (arguments.force) return;
  jobs::CheckReplaceable(arguments.output, kind, "--force");
  jobs::CheckReplaceable(arguments.report, FileKind::kReport, "--force");
}

ImportOptions MakeImportOptions(const Arguments& arguments) {
  ImportOptions options{.signature = arguments.signature};
  for (const std::string& text : arguments.input_shapes)
    options.shapes.push_back(ParseInputShape(text));
  for (const std::string& text : arguments.bounds) options.bounds.push_back(ParseAxisBound(text));
  options.fixed_inputs = arguments.fixed_inputs;
  options.cut = ParseCut(arguments.cut_inputs, arguments.cut_outputs);
  options.context = ContextFor(arguments.output, arguments.context);
  options.on_external_file = [&arguments, last = std::string()](const std::string& file) mutable {
    if (std::exchange(last, file) != file) CheckOutputsAgainst(arguments, {file});
  };
  return options;
}

jobs::SourceModel MakeSource(const Arguments& arguments) {
  return {arguments.model, MakeImportOptions(arguments)};
}

jobs::Options MakeOptions(const Arguments& arguments) {
  jobs::Options options{
      .header = Choose<bool>("--header", arguments.header, {"yes", true}, {"no", false}),
      .integers = Choose<Integers>("--integers", arguments.integers, {"real", Integers::kReal},
                                   {"stored", Integers::kStored}),
      .stream = arguments.stream,
      .state_links = arguments.state_links,
      .backend = arguments.backend,
      .threads = arguments.threads,
      .progress = TerminalProgress(),
      .warn = Warn};
  for (const auto& [key, value] : arguments.preprocessing) {
    if (value) options.preprocessing[key] = *value;
  }
  return options;
}

jobs::Criteria MakeCriteria(const Arguments& arguments) {
  return {{arguments.min_sqnr, arguments.max_error, arguments.max_accuracy_drop},
          arguments.labels,
          arguments.output_kinds};
}

void DumpPass(std::string_view pass, const Graph& graph) {
  const auto list = [&](const std::vector<TensorId>& ids) {
    std::string text;
    for (const TensorId id : ids) {
      text += text.empty() ? "" : ", ";
      text += id == kNoTensor ? "-"
                              : fmt::format("{}{}:{}", graph[id].is_constant() ? "c" : "t",
                                            Index(id), Name(graph[id].type));
    }
    return text;
  };
  fmt::print(stderr, "after pass '{}': {} nodes\n", pass, graph.nodes.size());
  for (const Node& node : graph.nodes) {
    fmt::print(stderr, "  {} = {}({})  # {}\n", list(node.outputs), node.op->name,
               list(node.inputs), Printable(node.name));
  }
}

jobs::QuantizeRequest MakeRequest(const Arguments& arguments, const char* default_recipe = "int8") {
  const jobs::ChosenRecipe chosen =
      jobs::ChooseRecipe(arguments.recipe.empty() ? default_recipe : arguments.recipe,
                         arguments.overrides, arguments.io);
  CheckOutputsAgainst(arguments, chosen.recipe.files);
  return {chosen,
          arguments.calibration,
          arguments.data,
          MakeCriteria(arguments),
          arguments.statistics,
          arguments.dump_passes ? DumpPass : PassObserver(),
          {jobs::TargetOf(arguments.output), arguments.allow_float,
           TfliteRuntimeOf(TargetOf(arguments))}};
}

void Save(const Arguments& arguments, const OwnedModel& model, const std::filesystem::path& path) {
  WriteModel(model, path, std::filesystem::path(arguments.output).stem().string(),
             TargetOf(arguments));
  const std::string warning =
      ExtensionOf(path) == ".tflite"
          ? WarnOfSpelledNodes(ToGraph(*model), TfliteRuntimeOf(TargetOf(arguments)))
          : (arguments.target.empty() ? "" : WarnOfSlowLayers(*model));
  if (!warning.empty()) Warn(warning);
}

int SaveAndPresent(const Arguments& arguments, const Outcome& outcome) {
  const std::filesystem::path output = arguments.output;
  const std::filesystem::path path =
      outcome.verification.passed()
          ? output
          : jobs::PathOfFailedModel(output, InputPaths(arguments, {arguments.report}));
  try {
    Save(arguments, outcome.second, path);
  } catch (const Error& error) {
    if (arguments.target.empty() || ExtensionOf(path) != ".h") throw;
    // Only making the plan has failed, so the work is kept.
    const std::filesystem::path kept =
        jobs::PathOfFailedModel(std::filesystem::path(output).replace_extension(".octavo"),
                                InputPaths(arguments, {arguments.report}));
    WriteModel(outcome.second, kept);
    throw Error("{}. The quantized model is in {}, for `octavo convert`", error.what(),
                kept.string());
  }
  std::error_code ignored;
  std::filesystem::remove(outcome.making->checkpoint, ignored);
  return Present(arguments, outcome, path.string());
}

void ShowEpoch(const training::EpochReport& report, int epochs) {
  const char* remark = report.epoch == report.best_epoch ? ", the best so far" : "";
  Inform(fmt::format("epoch {} of {}: loss {:.3g}{}", report.epoch, epochs, report.loss,
                     report.epoch == 0 ? " before training" : remark));
}

}  // namespace

std::optional<FirmwareTarget> TargetOf(const Arguments& arguments) {
  return FindTarget(arguments.target, arguments.arena_limit);
}

OwnedModel OpenModel(const Arguments& arguments, bool check_batch) {
  ImportOptions options = MakeImportOptions(arguments);
  options.check_batch = check_batch;
  OwnedModel model = ReadModel(arguments.model, options);
  RequireSignature(arguments.model, arguments.signature, {&*model});
  return model;
}

int QuantizeCommand(const Arguments& arguments) {
  CheckOutputs(arguments, FileKind::kModel);
  return SaveAndPresent(arguments,
                        jobs::Quantize(MakeSource(arguments), MakeRequest(arguments, "auto"),
                                       MakeOptions(arguments)));
}

int FineTuneCommand(const Arguments& arguments) {
  CheckOutputs(arguments, FileKind::kModel);
  training::Settings settings{.seed = arguments.seed,
                              .checkpoint = arguments.checkpoint.empty()
                                                ? arguments.output + ".checkpoint"
                                                : arguments.checkpoint};
  settings.epochs = arguments.epochs.value_or(settings.epochs);
  settings.learning_rate = arguments.learning_rate.value_or(settings.learning_rate);
  settings.after_epoch = [&](const auto& report) { ShowEpoch(report, settings.epochs); };
  return SaveAndPresent(arguments, jobs::FineTune(MakeSource(arguments), MakeRequest(arguments),
                                                  settings, MakeOptions(arguments)));
}

int CalibrateCommand(const Arguments& arguments) {
  CheckOutputs(arguments, FileKind::kStatistics);
  const Statistics statistics =
      jobs::Calibrate(MakeSource(arguments), MakeRequest(arguments).recipe.recipe,
                      arguments.calibration, MakeOptions(arguments));
  WriteFile(arguments.output, EncodeStatistics(statistics));
  fmt::print("Wrote {}: {} tensors over {} samples.\n", Printable(arguments.output),
             statistics.tensors.size(), statistics.samples);
  return kSuccess;
}

int ConvertCommand(const Arguments& arguments) {
  CheckOutputs(arguments, FileKind::kModel);
  Save(arguments,
       jobs::Convert(MakeSource(arguments), {arguments.fake_quant_bits, arguments.calibration},
                     MakeOptions(arguments)),
       arguments.output);
  return kSuccess;
}

int VerifyCommand(const Arguments& arguments) {
  CheckOutputs(arguments, FileKind::kReport);
  ImportOptions options = MakeImportOptions(arguments);
  const OwnedModel first = ReadModel(arguments.model, options);
  // The second was usually made from the first, and has these built in.
  options.bounds.clear();
  options.fixed_inputs.clear();
  OwnedModel second = ReadModel(arguments.second_model, options);
  // A model that was made without a cache is compared with its source as that was exported.
  if (!options.context && IsDecoder(*first) != IsDecoder(*second)) {
    Arguments plain = arguments;
    plain.context = 0;
    return VerifyCommand(plain);
  }
  if (second->inputs().size() != first->inputs().size() && !arguments.fixed_inputs.empty())
    second = ReadModel(arguments.second_model, MakeImportOptions(arguments));
  RequireSignature(arguments.model, arguments.signature, {&*first, &*second});
  return Present(arguments, jobs::Verify(first, second, arguments.data, MakeCriteria(arguments),
                                         MakeOptions(arguments)));
}

int RunCommand(const Arguments& arguments) {
  if (arguments.output.ends_with('/')) {
    Arguments reading = arguments;
    reading.output.clear();  // Results are .npz files, so no file of the model's can be one.
    const OwnedModel model = OpenModel(reading);
    jobs::ResultFolder results(arguments.output, InputPaths(arguments, {}), arguments.force);
    jobs::Run(model, arguments.data, arguments.dequantize, MakeOptions(arguments), results);
    results.Commit();
    return kSuccess;
  }
  const std::string extension = ExtensionOf(arguments.output);
  const bool lone = extension == ".npy";
  if (!lone && extension != ".npz")
    throw Error(
        "{}: results are written as NumPy files; name it .npz or .npy, or end a folder's name with "
        "/",
        arguments.output);
  CheckOutputs(arguments, FileKind::kResults);
  const OwnedModel model = OpenModel(arguments);
  if (lone && model->outputs().size() != 1) {
    throw Error("{}: an .npy file holds one array, and the model has {} outputs; use .npz",
                arguments.output, model->outputs().size());
  }
  NpzWriter results;
  jobs::Run(model, arguments.data, arguments.dequantize, MakeOptions(arguments), results);
  lone ? results.WriteArray(0, arguments.output) : results.Write(arguments.output);
  return kSuccess;
}

}  // namespace octavo::cli
