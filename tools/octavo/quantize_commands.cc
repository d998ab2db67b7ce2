// The commands that make a quantized model, or prepare for that.

#include "data/file_kinds.h"
#include "data/folder.h"
#include "formats/read_model.h"
#include "formats/write_model.h"
#include "quantizer/calibration/fingerprint.h"
#include "quantizer/pipeline/verified.h"
#include "quantizer/recipe/keys.h"
#include "quantizer/training/finetune.h"
#include "quantizer/training/rewrite.h"
#include "support/display.h"
#include "support/error.h"
#include "support/file.h"
#include "tools/octavo/commands.h"
#include "tools/octavo/context.h"
#include "tools/octavo/outcome.h"
#include "tools/octavo/paths.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {
namespace {

// What all of these commands start from.
struct Source {
  explicit Source(const Arguments& arguments)
      : recipe(ReadRecipe(arguments)),
        graph(Import(arguments)),
        model(CompileSimplified(graph)),
        statistics(ReadStatistics(arguments)),
        data_options(MakeDataOptions(arguments, *model, *model, statistics.preprocessing)),
        calibration(Open(arguments.calibration)),
        data(Open(arguments.data)) {
    CheckSignature(arguments, {&*model});
    if (!data_options.preprocessing.given.empty())
      graph.metadata[kPreprocessingKey] = data_options.preprocessing.ToText();
  }

  static Recipe ReadRecipe(const Arguments& arguments) {
    Recipe loaded =
        LoadRecipe(arguments.recipe == "auto" ? "int8" : arguments.recipe, arguments.overrides);
    CheckOutputPaths(arguments, loaded.files);
    if (!arguments.io.empty())
      WithContext("--io " + arguments.io, [&] { recipe::Apply({"io", arguments.io}, loaded); });
    return loaded;
  }
  Graph Import(const Arguments& arguments) {
    files = {arguments.model};
    ImportOptions options = MakeImportOptions(arguments);
    options.on_external_file = [this, check = options.on_external_file](const auto& file) {
      check(file);
      if (std::ranges::count(files, file) == 0) files.push_back(file);
    };
    return ReadGraph(arguments.model, options);
  }
  Statistics ReadStatistics(const Arguments& arguments) const {
    Statistics merged;
    const uint64_t fingerprint = arguments.statistics.empty() ? 0 : Fingerprint(files, graph);
    for (const std::string& path : arguments.statistics) {
      const AlignedBuffer bytes = ReadFile(path);
      WithContext(path, [&] {
        Statistics part = DecodeStatistics(bytes.span());
        AdoptStatistics(part, fingerprint, graph);
        merged.Merge(part);
      });
    }
    return merged;
  }
  std::unique_ptr<Samples> Open(const std::string& path) const {
    return path.empty() ? nullptr : OpenSamples(path, *model, data_options);
  }
  Calibration Running(const Arguments& arguments, const Samples* samples) const {
    return {samples, data_options.streaming, ThreadCount(arguments), TerminalProgress()};
  }

  Recipe recipe;
  std::vector<std::filesystem::path> files;  // The model's, and those of its weights.
  Graph graph;
  OwnedModel model;
  Statistics statistics;
  DataOptions data_options;
  std::unique_ptr<Samples> calibration;
  std::unique_ptr<Samples> data;
};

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

void CheckRequest(const Arguments& arguments) {
  CheckModelExtension(arguments.output);
  CheckReplaceable(arguments, OutputKind::kModel);
}

// `run` takes data of an integer input's own type as stored, and here it was taken as real values.
void CheckIntegerData(const Arguments& arguments, const Source& source, VerifiedModel& result) {
  if (source.data_options.integers == Integers::kReal) return;
  for (size_t i = 0; i < result.model->inputs().size(); ++i) {
    const TensorView input = result.model->tensor(result.model->inputs()[i]);
    if (!input.is_quantized() || source.model->tensor(source.model->inputs()[i]).is_quantized())
      continue;
    for (const std::string& path : {arguments.calibration, arguments.data}) {
      if (path.empty() || FormatOfExtension(ListSampleFiles(path)[0]) != DataFormat::kRaw) continue;
      result.quantized.warnings.push_back(
          fmt::format("`run` would read the raw floats of {} as {}; give it --integers real", path,
                      Name(input.type)));
    }
    if (input.quantization.scale() == 1 && input.zero_point() == 0) continue;
    const auto describe = [&](const std::string& path) {
      return fmt::format(
          "{} holds {}, which `run` would take as the stored integers of input '{}', "
          "with scale {} and zero point {}",
          path, Name(input.type), input.name, input.quantization.scale(), input.zero_point());
    };
    if (source.data && source.data->CodeType(i) == input.type)
      throw Error("{}; pass --integers real to both commands", describe(arguments.data));
    if (source.calibration && source.calibration->CodeType(i) == input.type)
      result.quantized.warnings.push_back(describe(arguments.calibration) +
                                          "; give it --integers real");
  }
}

int Deliver(const Arguments& arguments, const Source& source, VerifiedModel result) {
  CheckIntegerData(arguments, source, result);
  Warn(result.quantized.warnings);
  const std::filesystem::path output = arguments.output;
  const std::filesystem::path path =
      result.verification.passed() ? output : PathOfFailedModel(arguments);
  WriteModel(result.model, path, output.stem().string());
  return Present(arguments, {*source.model, *result.model, result.verification, result.verified_on,
                             result.recipe, &result, path.string()});
}

}  // namespace

int CalibrateCommand(const Arguments& arguments) {
  CheckReplaceable(arguments, OutputKind::kStatistics);
  const Source source(arguments);
  if (!source.recipe.calibrate) {
    throw Error("recipe '{}' has calibrate = false, so it has no use for statistics",
                source.recipe.name);
  }
  std::vector<std::string> warnings;
  Statistics statistics = GatherStatistics(
      source.graph, source.recipe, source.Running(arguments, source.calibration.get()), warnings);
  statistics.model = Fingerprint(source.files, source.graph);
  statistics.preprocessing = source.data_options.preprocessing.ToText();
  Warn(warnings);
  WriteFile(arguments.output, EncodeStatistics(statistics));
  fmt::print("Wrote {}: {} tensors over {} samples.\n", arguments.output, statistics.tensors.size(),
             statistics.samples);
  return kSuccess;
}

int QuantizeCommand(const Arguments& arguments) {
  CheckRequest(arguments);
  const Source source(arguments);
  const Samples* labelled = source.data ? source.data.get() : source.calibration.get();
  const QuantizeTask job{
      .recipe = source.recipe,
      .search = arguments.recipe == "auto",
      .quantize = {source.Running(arguments, source.calibration.get()),
                   arguments.statistics.empty() ? nullptr : &source.statistics,
                   arguments.dump_passes ? DumpPass : PassObserver()},
      .data = source.data.get(),
      .verify = MakeVerifyOptions(arguments, *source.model, source.data_options, labelled)};
  return Deliver(arguments, source, QuantizeAndVerify(source.graph, source.model, job));
}

int FineTuneCommand(const Arguments& arguments) {
  CheckRequest(arguments);
  const Source source(arguments);
  const QuantizeTask job{.recipe = source.recipe,
                         .search = arguments.recipe == "auto",
                         .quantize = {source.Running(arguments, source.calibration.get())},
                         .verify = MakeVerifyOptions(arguments, *source.model, source.data_options,
                                                     source.calibration.get())};
  training::Settings settings{.seed = arguments.seed,
                              .threads = ThreadCount(arguments),
                              .checkpoint = arguments.checkpoint.empty()
                                                ? arguments.output + ".checkpoint"
                                                : arguments.checkpoint,
                              .progress = TerminalProgress()};
  settings.epochs = arguments.epochs.value_or(settings.epochs);
  settings.learning_rate = arguments.learning_rate.value_or(settings.learning_rate);
  settings.after_epoch = [&](const training::EpochReport& report) {
    Inform(fmt::format("epoch {} of {}: loss {:.3g}{}", report.epoch, settings.epochs, report.loss,
                       report.epoch == 0
                           ? " before training"
                           : (report.epoch == report.best_epoch ? ", the best so far" : "")));
  };
  training::FineTuned tuned = training::FineTune(source.graph, source.model, job, settings);
  if (tuned.best_epoch == 0) {
    tuned.result.quantized.warnings.emplace_back(
        "no epoch did better than the start, so the model is that of `octavo quantize`");
  }
  const int status = Deliver(arguments, source, std::move(tuned.result));
  std::error_code ignored;
  std::filesystem::remove(tuned.checkpoint, ignored);
  return status;
}

int FakeQuantCommand(const Arguments& arguments) {
  const Source source(arguments);
  Graph graph = source.graph;
  Simplify(graph);
  MakeNamesUnique(graph);
  std::optional<Statistics> statistics;
  if (source.calibration)
    statistics = Calibrate(graph, source.Running(arguments, source.calibration.get()));
  training::InsertFakeQuants(graph, *arguments.fake_quant_bits,
                             statistics ? &*statistics : nullptr);
  WriteModel(Compile(graph), arguments.output);
  return kSuccess;
}

}  // namespace octavo::cli
