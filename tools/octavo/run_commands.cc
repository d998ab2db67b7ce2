// The commands that use a model as it is.

#include "data/npz.h"
#include "formats/read_model.h"
#include "formats/write_model.h"
#include "graph/ir/values.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/octavo/commands.h"
#include "tools/octavo/context.h"
#include "tools/octavo/outcome.h"
#include "tools/octavo/paths.h"
#include "tools/octavo/terminal.h"

namespace octavo::cli {

int ConvertCommand(const Arguments& arguments) {
  CheckModelExtension(arguments.output);
  CheckReplaceable(arguments, OutputKind::kModel);
  if (arguments.fake_quant_bits) return FakeQuantCommand(arguments);
  if (!arguments.calibration.empty())
    throw Error(
        "`convert` takes --calibration only with --fake-quant; `quantize` makes an integer model");
  OwnedModel model = OpenModel(arguments);
  if (const std::string steps = MakeDataOptions(arguments, *model, *model).preprocessing.ToText();
      steps != FindMetadata(*model, kPreprocessingKey)) {
    Graph graph = ToGraph(*model);
    graph.metadata[kPreprocessingKey] = steps;
    model = Compile(graph);
  }
  WriteModel(model, arguments.output);
  return kSuccess;
}

int RunCommand(const Arguments& arguments) {
  const std::string extension = ExtensionOf(arguments.output);
  const bool lone = extension == ".npy";
  if (!lone && extension != ".npz")
    throw Error("{}: results are written as NumPy files; name it .npz or .npy", arguments.output);
  CheckReplaceable(arguments, OutputKind::kResults);
  const OwnedModel model = OpenModel(arguments);
  if (lone && model->outputs().size() != 1) {
    throw Error("{}: an .npy file holds one array, and the model has {} outputs; use .npz",
                arguments.output, model->outputs().size());
  }
  const DataOptions options = MakeDataOptions(arguments, *model, *model);
  Runner runner(model, RunOptions{arguments.backend, arguments.threads.value_or(1)});
  const std::unique_ptr<Samples> samples = OpenSamples(arguments.data, *model, options);
  std::vector<TensorView> outputs;
  NpzWriter writer;
  const auto as_real = [&](const TensorView& tensor) {
    return arguments.dequantize && tensor.is_quantized();
  };
  for (const TensorId id : model->outputs()) {
    const TensorView tensor = model->tensor(id);
    Extents shape(tensor.shape.begin(), tensor.shape.end());
    shape.insert(shape.begin(), static_cast<int64_t>(samples->size()));
    writer.Add(fmt::format("output_{}", outputs.size()),
               ElementType::Of(as_real(tensor) ? DataType::kFloat32 : tensor.type), shape);
    outputs.push_back(tensor);
  }
  Feeder feeder(runner, *samples, options.streaming);
  const Progress progress = TerminalProgress();
  for (size_t sample = 0; sample < samples->size(); ++sample) {
    feeder.Feed(sample);
    WithContext(fmt::format("sample {}", sample), [&] { runner.Invoke(); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Floats real = as_real(outputs[i]) ? ToReal(outputs[i], runner.output(i)) : Floats();
      writer.Append(i, real.empty() ? runner.output(i) : std::as_bytes(std::span(real)));
    }
    if (progress) progress("running", sample + 1, samples->size());
  }
  lone ? writer.WriteArray(0, arguments.output) : writer.Write(arguments.output);
  return kSuccess;
}

int VerifyCommand(const Arguments& arguments) {
  CheckReplaceable(arguments, OutputKind::kReport);
  const OwnedModel first = ReadModel(arguments.model, MakeImportOptions(arguments));
  const OwnedModel second = ReadModel(arguments.second_model, MakeImportOptions(arguments));
  CheckSignature(arguments, {&*first, &*second});
  CheckComparable(*first, *second);
  const bool second_records = !FindMetadata(*second, kPreprocessingKey).empty();
  DataOptions data =
      MakeDataOptions(arguments, *first, *second,
                      FindMetadata(second_records ? *second : *first, kPreprocessingKey));
  data.second = &*second;
  const std::unique_ptr<Samples> samples = OpenSamples(arguments.data, *first, data);
  VerifyOptions options = MakeVerifyOptions(arguments, *first, data, samples.get());
  const Recipe recipe =
      ParseRecipe(FindMetadata(*second, kRecipeMetadataKey), arguments.second_model);
  if (!options.limits.any()) options.limits.min_sqnr = recipe.min_sqnr;
  return Present(arguments, {.first = *first,
                             .second = *second,
                             .verification = Verify(first, second, *samples, options),
                             .verified_on = fmt::format("{} samples", samples->size()),
                             .recipe = recipe});
}

}  // namespace octavo::cli
