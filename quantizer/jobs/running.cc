// The jobs that use models as they are.

#include "data/array.h"
#include "graph/ir/metadata.h"
#include "quantizer/jobs/inputs.h"
#include "support/display.h"
#include "support/error.h"

namespace octavo::jobs {

Outcome Verify(const OwnedModel& given_first, const OwnedModel& given_second,
               const DataSource& data, const Criteria& criteria, const Options& options) {
  RequireData(data);
  const OwnedModel first = AtShapesOf(given_first, *given_second);
  const OwnedModel second = AtShapesOf(given_second, *first);
  CheckComparable(*first, *second);
  const bool second_records = !FindMetadata(*second, kPreprocessingKey).empty();
  DataOptions reading =
      MakeDataOptions(options, {&data}, *first, *second,
                      FindMetadata(second_records ? *second : *first, kPreprocessingKey));
  reading.second = &*second;
  reading.unpad = true;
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
  const bool apart = results.takes_samples_apart();
  std::vector<Shape> shapes(model->outputs().size());
  Feeder feeder(runner, *samples, reading.streaming);
  for (size_t sample = 0; sample < samples->size(); ++sample) {
    feeder.Feed(sample);
    WithContext(fmt::format("sample {}", sample), [&] { runner.Invoke(); });
    for (size_t i = 0; i < shapes.size(); ++i) {
      const TensorView tensor = runner.model().tensor(model->outputs()[i]);
      const bool as_real = dequantize && tensor.is_quantized();
      if (sample == 0 || apart) {
        const Extents shape =
            Stacked(apart ? 1 : static_cast<int64_t>(samples->size()), tensor.shape);
        results.Add(fmt::format("output_{}", i),
                    ElementType::Of(as_real ? DataType::kFloat32 : tensor.type), shape);
        shapes[i] = tensor.shape;
      } else if (tensor.shape != shapes[i]) {
        throw Error(
            "output '{}' has shape {} in sample 0 and {} in sample {}; give --output a folder, as "
            "in results/, for one file for each sample",
            tensor.name, ToString(shapes[i]), ToString(tensor.shape), sample);
      }
      const Floats real = as_real ? ToReal(tensor, runner.output(i)) : Floats();
      results.Append(i, as_real ? std::as_bytes(std::span(real)) : runner.output(i));
    }
    if (apart) results.EndSample();
    if (options.progress) options.progress("running", sample + 1, samples->size());
  }
}

}  // namespace octavo::jobs
