#include "formats/write_model.h"

#include "formats/c_header.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace octavo {

void CheckModelExtension(const std::filesystem::path& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".octavo" || extension == ".tflite" || extension == ".h") return;
  throw Error("{}: a model's extension picks its format, and must be .octavo, .tflite or .h",
              path.string());
}

void WriteModel(const OwnedModel& model, const std::filesystem::path& path,
                const std::string& name) {
  CheckModelExtension(path);
  if (ExtensionOf(path) == ".h") {
    const std::string header = ToCHeader(model, name.empty() ? path.stem().string() : name);
    return WriteFile(path, std::as_bytes(std::span(header)));
  }
  if (ExtensionOf(path) == ".tflite") {
    return WriteFile(path,
                     WithContext(path.string(), [&] { return ExportTflite(ToGraph(*model)); }));
  }
  WriteFile(path, model.bytes());
}

bool IsWrittenModel(const std::filesystem::path& path) {
  const AlignedBuffer file = ReadFile(path);
  if (ExtensionOf(path) == ".h") return IsCHeader(file.span());
  return ExtensionOf(path) == ".tflite" ? IsExportedTflite(file.span()) : IsOctavoFile(file.span());
}

}  // namespace octavo
