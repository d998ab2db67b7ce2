#include "quantizer/model/write_model.h"

#include "quantizer/error.h"
#include "quantizer/file.h"
#include "quantizer/model/c_header.h"
#include "quantizer/text.h"
#include "quantizer/tflite/export.h"

namespace octavo {

void CheckModelExtension(const std::filesystem::path& path) {
  const std::string extension = ToLower(path.extension().string());
  if (extension == ".octavo" || extension == ".tflite" || extension == ".h") return;
  throw Error("{}: a model's extension picks its format, and must be .octavo, .tflite or .h",
              path.string());
}

void WriteModel(const OwnedModel& model, const std::filesystem::path& path) {
  CheckModelExtension(path);
  if (ToLower(path.extension().string()) == ".h") {
    const std::string header = ToCHeader(model, path.stem().string());
    return WriteFile(path, std::as_bytes(std::span(header)));
  }
  if (ToLower(path.extension().string()) == ".tflite") {
    return WriteFile(path,
                     WithContext(path.string(), [&] { return ExportTflite(ToGraph(*model)); }));
  }
  WriteFile(path, model.bytes());
}

}  // namespace octavo
