// The jobs that make a model, or the statistics for one.

#include "data/file_kinds.h"
#include "data/open_samples.h"
#include "formats/firmware.h"
#include "graph/edit/cache.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/metadata.h"
#include "quantizer/calibration/fingerprint.h"
#include "quantizer/calibration/texts.h"
#include "quantizer/jobs/inputs.h"
#include "quantizer/recipe/keys.h"
#include "quantizer/training/finetune.h"
#include "quantizer/training/rewrite.h"
#include "runtime/ops/logic.h"
#include "support/error.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/text.h"

namespace octavo::jobs {
namespace {

// Static ranges, training and TensorFlow Lite all need a language model as it was exported.
SourceModel WithoutCache(SourceModel model) {
  if (!model.import.context) model.import.context = 0;
  return model;
}

bool HoldsCache(Target target) { return target == Target::kOctavo || target == Target::kHeader; }

// A float model with its samples: what all of these jobs start from.
class Workload {
 public:
  Workload(SourceModel source, const QuantizeRequest& request, const Options& options)
      : source_(std::move(source)),
        request_(request),
        options_(options),
        saved_(ReadStatistics()),
        graph_(Import()),
        model_(CompileSimplified(graph_)),
        reader_(model_),
        statistics_(MergeStatistics()),
        reading_(MakeDataOptions(options, {&request.calibration, &request.data}, *model_, *model_,
                                 statistics_.preprocessing)),
        calibration_(Open(request.calibration)),
        data_(Open(request.data)) {
    RequireSignature(source_.file.name, source_.import.signature, {&*model_});
    model_.ShareConstantsWith(graph_);
    // A decoder's stages count tokens, and cut a long text into windows.
    if ((calibration_ || data_) && !IsDecoder(graph_))
      MoveToUsualExtents(calibration_ ? *calibration_ : *data_);
    if (!reading_.preprocessing.given.empty()) graph_.metadata[kPreprocessingKey] = preprocessing();
  }

  const Graph& graph() const { return graph_; }
  const OwnedModel& model() const { return model_; }
  std::string preprocessing() const { return reading_.preprocessing.ToText(); }
  uint64_t fingerprint() const {
    uint64_t hash = Fingerprint(source_.file.Read().span(), external_data_, graph_);
    const ImportOptions& import = source_.import;
    for (const auto* texts : {&import.fixed_inputs, &import.cut.inputs, &import.cut.outputs}) {
      for (const std::string& text : *texts) hash = Hash(std::as_bytes(std::span(text)), hash);
    }
    return hash;
  }
  Calibration calibration() const {
    return {calibration_.get(), reading_.streaming, ThreadCount(options_), options_.progress};
  }

  QuantizeTask Task() const {
    Recipe recipe = request_.recipe.recipe;
    const bool tflite = request_.search.target == Target::kTflite;
    if (tflite) recipe.defaults.fuse_attention = false;
    return {.recipe = std::move(recipe),
            .search = request_.recipe.search ? std::optional(request_.search) : std::nullopt,
            .quantize = {calibration(), request_.statistics.empty() ? nullptr : &statistics_,
                         request_.after_pass},
            .data = data_.get(),
            .verify = MakeVerifyOptions(options_, request_.criteria, *model_, reading_.streaming,
                                        data_ ? request_.data : request_.calibration,
                                        data_ ? data_.get() : calibration_.get()),
            .runtime = tflite ? std::optional(request_.search.runtime) : std::nullopt};
  }

  Outcome Conclude(VerifiedModel result) const {
    Making making{std::move(result.quantized), result.search, result.random_inputs};
    for (size_t i = 0; i < model_->inputs().size(); ++i)
      CheckIntegerData(i, result.model->tensor(result.model->inputs()[i]), making.warnings);
    Outcome outcome{model_,
                    result.model,
                    std::move(result.verification),
                    result.verified_on,
                    std::move(result.recipe),
                    std::move(making)};
    Warn(options_, outcome.Warnings());
    return outcome;
  }

 private:
  Graph Import() {
    ImportOptions import = source_.import;
    import.on_external_file = [this](const std::filesystem::path& file) {
      if (source_.import.on_external_file) source_.import.on_external_file(file);
      if (std::ranges::count(external_data_, file) == 0) external_data_.push_back(file);
    };
    const auto is_fixed = [](const Statistics& part) {
      return part.version < Statistics::kFirstOpenVersion;
    };
    if (std::ranges::any_of(saved_, is_fixed)) import.opening = {.batch = false, .lengths = false};
    return ReadGraph(source_.file, import);
  }

  // Stages estimate their costs from the graph's shapes, so those should be a sample's.
  void MoveToUsualExtents(const Samples& samples) {
    const Ints extents = UsualExtents(graph_, samples);
    if (extents == ExtentsOf(graph_)) return;
    const bool branches = std::ranges::count(graph_.nodes, &ops::kBranch, &Node::op) > 0;
    WithContext(branches
                    ? "quantizing runs both sides of each branch, unless --fix-input settles it"
                    : "at the samples' shapes",
                [&] { SetExtents(graph_, extents); });
    model_ = CompileSimplified(graph_);
  }

  std::vector<Statistics> ReadStatistics() const {
    std::vector<Statistics> parts;
    for (const std::string& path : request_.statistics) {
      const AlignedBuffer bytes = ReadFile(path);
      parts.push_back(WithContext(path, [&] { return DecodeStatistics(bytes.span()); }));
    }
    return parts;
  }

  Statistics MergeStatistics() {
    Statistics merged;
    const uint64_t own = saved_.empty() ? 0 : fingerprint();
    for (size_t i = 0; i < saved_.size(); ++i) {
      WithContext(request_.statistics[i], [&] {
        AdoptStatistics(saved_[i], own, graph_);
        merged.Merge(saved_[i]);
      });
    }
    saved_.clear();
    return merged;
  }

  std::unique_ptr<Samples> Open(const DataSource& source) const {
    DataOptions reading = reading_;
    reading.unpad = true;
    return source.empty() ? nullptr : OpenSamples(source, *model_, reading);
  }

  // `run` takes data of an integer input's own type as stored, and here it was read as real values.
  void CheckIntegerData(size_t index, const TensorView& input,
                        std::vector<std::string>& warnings) const {
    if (options_.integers == Integers::kReal || !input.is_quantized() ||
        model_->tensor(model_->inputs()[index]).is_quantized())
      return;
    for (const DataSource* source : {&request_.calibration, &request_.data}) {
      if (std::ranges::count(source->Files(), DataFormat::kRaw, FormatOfExtension) == 0) continue;
      warnings.push_back(
          fmt::format("`run` would read the raw floats of {} as {}; give it --integers real",
                      source->name, Name(input.type)));
    }
    if (input.quantization.scale() == 1 && input.zero_point() == 0) return;
    const auto describe = [&](const DataSource& source) {
      return fmt::format(
          "{} holds {}, which `run` would take as the stored integers of input '{}', with scale {} "
          "and zero point {}",
          source.name, Name(input.type), input.name, input.quantization.scale(),
          input.zero_point());
    };
    if (data_ && data_->CodeType(index) == input.type)
      throw Error("{}; pass --integers real to both commands", describe(request_.data));
    if (calibration_ && calibration_->CodeType(index) == input.type)
      warnings.push_back(describe(request_.calibration) + "; give it --integers real");
  }

  SourceModel source_;
  const QuantizeRequest& request_;
  const Options& options_;
  std::vector<std::filesystem::path> external_data_;
  std::vector<Statistics> saved_;
  Graph graph_;
  OwnedModel model_;
  OwnedModel reader_;  // The one that the samples were opened for, and refer to.
  Statistics statistics_;
  DataOptions reading_;
  std::unique_ptr<Samples> calibration_;
  std::unique_ptr<Samples> data_;
};

OwnedModel FakeQuantize(const SourceModel& model, const ConvertRequest& request,
                        const Options& options) {
  QuantizeRequest samples;
  samples.calibration = request.calibration;
  const Workload work(WithoutCache(model), samples, options);
  Graph graph = work.graph();
  if (IsDecoder(graph))
    throw Error("--fake-quant cannot follow a decoder's cache; start from the exported model");
  passes::ExpandAttention(graph);
  Simplify(graph);
  MakeNamesUnique(graph);
  std::optional<Statistics> statistics;
  if (!request.calibration.empty()) statistics = octavo::Calibrate(graph, work.calibration());
  training::InsertFakeQuants(graph, *request.fake_quant_bits, statistics ? &*statistics : nullptr);
  return Compile(graph);
}

}  // namespace

ChosenRecipe ChooseRecipe(const std::string& name, std::span<const std::string> overrides,
                          const std::string& io) {
  ChosenRecipe chosen{LoadRecipe(name == "auto" ? "int8" : name, overrides), name == "auto"};
  if (!io.empty()) WithContext("--io " + io, [&] { recipe::Apply({"io", io}, chosen.recipe); });
  return chosen;
}

Target TargetOf(const std::filesystem::path& path) {
  if (ExtensionOf(path) == ".tflite") return Target::kTflite;
  if (ExtensionOf(path) == ".onnx") return Target::kOnnx;
  return ExtensionOf(path) == ".h" ? Target::kHeader : Target::kOctavo;
}

Outcome Quantize(const SourceModel& model, const QuantizeRequest& request, const Options& options) {
  const bool holds_cache = HoldsCache(request.search.target);
  SourceModel source = holds_cache && request.statistics.empty() ? model : WithoutCache(model);
  // A decoder is fitted and judged on whole windows, however few tokens it is to score.
  std::vector<AxisBound> later;
  for (AxisBound& axis : source.import.bounds) {
    if (axis.name != kScoredAxis || axis.bound < 1) continue;
    later.push_back(axis);
    axis.bound = std::max(axis.bound, Texts::kLongestWindow);
  }
  const Workload work(std::move(source), request, options);
  if (!holds_cache && IsDecoder(work.graph())) {
    throw Error(
        "{}: a .tflite or .onnx file cannot hold a decoder's cache; read the .onnx source with a "
        "context of 0",
        model.file.name);
  }
  Outcome outcome = work.Conclude(QuantizeAndVerify(work.graph(), work.model(), work.Task()));
  if (later.empty()) return outcome;
  for (OwnedModel* own : {&outcome.first, &outcome.second}) {
    Graph graph = ToGraph(**own);
    ApplyShapeOptions(graph, {.bounds = later});
    *own = Compile(graph);
  }
  return outcome;
}

Outcome FineTune(const SourceModel& model, const QuantizeRequest& request,
                 training::Settings settings, const Options& options) {
  RequireData(request.calibration);
  const Workload work(WithoutCache(model), request, options);
  settings.threads = ThreadCount(options);
  settings.progress = options.progress;
  training::FineTuned tuned = training::FineTune(work.graph(), work.model(), work.Task(), settings);
  if (tuned.best_epoch == 0) {
    tuned.result.quantized.warnings.emplace_back(
        "no epoch did better than the start, so the model is that of `octavo quantize`");
  }
  Outcome outcome = work.Conclude(std::move(tuned.result));
  outcome.making->checkpoint = tuned.checkpoint;
  return outcome;
}

Statistics Calibrate(const SourceModel& model, const Recipe& recipe, const DataSource& calibration,
                     const Options& options) {
  if (!recipe.calibrate)
    throw Error("recipe '{}' has calibrate = false, so it has no use for statistics", recipe.name);
  RequireData(calibration);
  const QuantizeRequest request{.recipe = {recipe}, .calibration = calibration};
  const Workload work(WithoutCache(model), request, options);
  auto [statistics, warnings] = GatherStatistics(work.graph(), recipe, work.calibration());
  statistics.model = work.fingerprint();
  statistics.preprocessing = work.preprocessing();
  Warn(options, warnings);
  return statistics;
}

OwnedModel Convert(const SourceModel& model, const ConvertRequest& request,
                   const Options& options) {
  if (request.fake_quant_bits) return FakeQuantize(model, request, options);
  if (!request.calibration.empty())
    throw Error(
        "`convert` takes --calibration only with --fake-quant; `quantize` makes an integer model");
  const OwnedModel read = WithoutDeadChannels(ReadModel(model.file, model.import));
  RequireSignature(model.file.name, model.import.signature, {&*read});
  const std::string steps = MakeDataOptions(options, {}, *read, *read).preprocessing.ToText();
  if (steps == FindMetadata(*read, kPreprocessingKey)) return read;
  Graph graph = ToGraph(*read);
  graph.metadata[kPreprocessingKey] = steps;
  return Compile(graph);
}

}  // namespace octavo::jobs
