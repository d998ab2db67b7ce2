// The commands that make a quantized model, or prepare for that.

#include "quantizer/error.h"
#include "quantizer/file.h"
#include "quantizer/model/read_model.h"
#include "quantizer/model/write_model.h"
#include "quantizer/quantize/job.h"
#include "quantizer/recipe/keys.h"
#include "quantizer/text.h"
#include "quantizer/training/finetune.h"
#include "quantizer/training/rewrite.h"
#include "tools/console/text.h"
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
        graph(ReadGraph(arguments.model, InputShapes(arguments))),
        model(CompileSimplified(graph)),
        statistics(ReadStatistics(arguments)),
        data_options(MakeDataOptions(arguments, *model, *model, statistics.preprocessing)),
        calibration(Open(arguments.calibration)),
        data(Open(arguments.data)) {
    if (!data_options.pictures.given.empty())
      graph.metadata[kPreprocessingKey] = data_options.pictures.ToText();
  }

  static Recipe ReadRecipe(const Arguments& arguments) {
    Recipe loaded =
        LoadRecipe(arguments.recipe == "auto" ? "int8" : arguments.recipe, arguments.overrides);
    CheckOutputPaths(arguments, loaded.files);
    if (!arguments.io.empty())
      WithContext("--io " + arguments.io, [&] { recipe::Apply({"io", arguments.io}, loaded); });
    return loaded;
  }
  static Statistics ReadStatistics(const Arguments& arguments) {
    Statistics merged;
    for (const std::string& path : arguments.statistics) {
      const AlignedBuffer bytes = ReadFile(path);
      WithContext(path, [&] { merged.Merge(DecodeStatistics(bytes.span())); });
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

int Deliver(const Arguments& arguments, const Source& source, const JobResult& result) {
  Warn(result.quantized.warnings);
  if (!source.data_options.pictures.given.empty() && ToLower(arguments.output).ends_with(".tflite"))
    Warn(
        {"a .tflite file does not record the picture flags; give them again to `run` and "
         "`verify`"});
  WriteModel(result.model, arguments.output);
  return Present(arguments, {*source.model, *result.model, result.verification, result.verified_on,
                             result.recipe, &result});
}

}  // namespace

int CalibrateCommand(const Arguments& arguments) {
  const Source source(arguments);
  if (!source.recipe.calibrate) {
    throw Error("recipe '{}' has calibrate = false, so it has no use for statistics",
                source.recipe.name);
  }
  std::vector<std::string> warnings;
  Statistics statistics = GatherStatistics(
      source.graph, source.recipe, source.Running(arguments, source.calibration.get()), warnings);
  statistics.preprocessing = source.data_options.pictures.ToText();
  Warn(warnings);
  WriteFile(arguments.output, EncodeStatistics(statistics));
  fmt::print("Wrote {}: {} tensors over {} samples.\n", arguments.output, statistics.tensors.size(),
             statistics.samples);
  return kSuccess;
}

int QuantizeCommand(const Arguments& arguments) {
  CheckModelExtension(arguments.output);
  const Source source(arguments);
  const Samples* labelled = source.data ? source.data.get() : source.calibration.get();
  const QuantizeJob job{
      .recipe = source.recipe,
      .search = arguments.recipe == "auto",
      .quantize = {source.Running(arguments, source.calibration.get()),
                   arguments.statistics.empty() ? nullptr : &source.statistics,
                   arguments.dump_passes ? DumpPass : PassObserver()},
      .data = source.data.get(),
      .verify = MakeVerifyOptions(arguments, *source.model, source.data_options, labelled)};
  return Deliver(arguments, source, RunJob(source.graph, source.model, job));
}

int FineTuneCommand(const Arguments& arguments) {
  CheckModelExtension(arguments.output);
  const Source source(arguments);
  const QuantizeJob job{.recipe = source.recipe,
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
  auto [result, best_epoch] = training::FineTune(source.graph, source.model, job, settings);
  if (best_epoch == 0) {
    result.quantized.warnings.emplace_back(
        "no epoch did better than the start, so the model is that of `octavo quantize`");
  }
  const int status = Deliver(arguments, source, result);
  std::error_code ignored;
  std::filesystem::remove(settings.checkpoint, ignored);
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
