// The jobs that use models as they are.

#include "graph/ir/metadata.h"
#include "quantizer/jobs/inputs.h"
#include "support/display.h"
#include "support/error.h"

namespace octavo::jobs {

Outcome Verify(const OwnedModel& first, const OwnedModel& second, const DataSource& data,
               const Criteria& criteria, const Options& options) {
  RequireData(data);
  CheckComparable(*first, *second);
  const bool second_records = !FindMetadata(*second, kPreprocessingKey).empty();
  DataOptions reading =
      MakeDataOptions(options, {&data}, *first, *second,
                      FindMetadata(second_records ? *second : *first, kPreprocessingKey));
  reading.second = &*second;
  const std::unique_ptr<Samples> samples = OpenSamples(data, *first, reading);
  VerifyOptions verify =
      MakeVerifyOptions(options, criteria, *first, reading.streaming, data, samples.get());
  const Recipe recipe =
      ParseRecipe(FindMetadata(*second, kRecipeMetadataKey), "the second model's recipe");
  verify.limits.DefaultTo(recipe);
  Outcome outcome{first, second, octavo::Verify(first, second, *samples, verify),
                  Count(samples->size(), "sample"), recipe};
  Warn(options, outcome.Warnings());
  return outcome;
}

void Run(const OwnedModel& model, const DataSource& data, bool dequantize, const Options& options,
         ArraySink& results) {
  RequireData(data);
  const DataOptions reading = MakeDataOptions(options, {&data}, *model, *model);
  Runner runner(model, RunOptions{options.backend, options.threads.value_or(1)});
  const std::unique_ptr<Samples> samples = OpenSamples(data, *model, reading);
  const auto as_real = [&](const TensorView& tensor) {
    return dequantize && tensor.is_quantized();
  };
  std::vector<TensorView> outputs;
  for (const TensorId id : model->outputs()) {
    const TensorView tensor = model->tensor(id);
    Extents shape(tensor.shape.begin(), tensor.shape.end());
    shape.insert(shape.begin(), static_cast<int64_t>(samples->size()));
    results.Add(fmt::format("output_{}", outputs.size()),
                ElementType::Of(as_real(tensor) ? DataType::kFloat32 : tensor.type), shape);
    outputs.push_back(tensor);
  }
  Feeder feeder(runner, *samples, reading.streaming);
  for (size_t sample = 0; sample < samples->size(); ++sample) {
    feeder.Feed(sample);
    WithContext(fmt::format("sample {}", sample), [&] { runner.Invoke(); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Floats real = as_real(outputs[i]) ? ToReal(outputs[i], runner.output(i)) : Floats();
      results.Append(i, real.empty() ? runner.output(i) : std::as_bytes(std::span(real)));
    }
    if (options.progress) options.progress("running", sample + 1, samples->size());
  }
}

}  // namespace octavo::jobs
