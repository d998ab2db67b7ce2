#include "quantizer/model/read_model.h"
#include "tools/bench/load.h"

namespace octavo::bench {

ModelBytes LoadModelBytes(const std::string& path, const std::vector<std::string>& input_shapes) {
  std::vector<InputShape> shapes;
  for (const std::string& text : input_shapes) shapes.push_back(ParseInputShape(text));
  const auto model = std::make_shared<const OwnedModel>(ReadModel(path, shapes));
  return {model, model->bytes()};
}

}  // namespace octavo::bench
