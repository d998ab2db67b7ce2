#include "formats/read_model.h"
#include "tools/bench/load.h"

namespace octavo::bench {

ModelBytes ConvertModel(const Options& options) {
  ImportOptions import{.signature = options.signature,
                       .check_batch = false,
                       .fixed_inputs = options.fixed_inputs,
                       .cut = ParseCut(options.cut_inputs, options.cut_outputs),
                       .context = options.context};
  for (const std::string& text : options.input_shapes)
    import.shapes.push_back(ParseInputShape(text));
  for (const std::string& text : options.bounds) import.bounds.push_back(ParseAxisBound(text));
  const auto model = std::make_shared<const OwnedModel>(ReadModel(options.model, import));
  return {model, model->bytes()};
}

}  // namespace octavo::bench
