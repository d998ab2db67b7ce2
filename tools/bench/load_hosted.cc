#include "formats/read_model.h"
#include "tools/bench/load.h"

namespace octavo::bench {

ModelBytes LoadModelBytes(const std::string& path, const std::vector<std::string>& input_shapes,
                          const std::string& signature) {
  ImportOptions options{.signature = signature, .check_batch = false};
  for (const std::string& text : input_shapes) options.shapes.push_back(ParseInputShape(text));
  const auto model = std::make_shared<const OwnedModel>(ReadModel(path, options));
  return {model, model->bytes()};
}

}  // namespace octavo::bench
