#include "formats/write_model.h"

#include "formats/c_header.h"
#include "formats/firmware.h"
#include "formats/onnx/export.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "graph/edit/cache.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace octavo {
namespace {

bool CanHoldCache(const std::filesystem::path& path) {
  return ExtensionOf(path) != ".onnx" && ExtensionOf(path) != ".tflite";
}

}  // namespace

void CheckModelExtension(const std::filesystem::path& path,
                         const std::optional<FirmwareTarget>& target) {
  const std::string extension = ExtensionOf(path);
  if (target && target->arena_limit && extension != ".h")
    throw Error("{}: --arena-limit shapes a plan, which only a C header .h holds", path.string());
  if (TfliteRuntimeOf(target) == TfliteRuntime::kMicro && extension != ".tflite")
    throw Error("{}: --target {} takes a .tflite file", path.string(), kTfliteMicro);
  if (extension == ".octavo" || extension == ".tflite" || extension == ".onnx" || extension == ".h")
    return;
  throw Error("{}: a model's extension picks its format, and must be .octavo, .tflite, .onnx or .h",
              path.string());
}

std::optional<int32_t> ContextFor(const std::filesystem::path& path,
                                  std::optional<int32_t> context) {
  if (CanHoldCache(path)) return context;
  if (context > 0) throw Error("{}: --context is for an .octavo or .h file", path.string());
  return 0;
}

void WriteModel(const OwnedModel& source, const std::filesystem::path& path,
                const std::string& name, const std::optional<FirmwareTarget>& target) {
  CheckModelExtension(path, target);
  if (IsDecoder(*source) && !CanHoldCache(path)) {
    throw Error(
        "{}: this format cannot hold a decoder's cache; read the .onnx source with --context 0",
        path.string());
  }
  if (ExtensionOf(path) == ".h") {
    const std::string stem = name.empty() ? path.stem().string() : name;
    const std::string header = target ? ToCHeader(source, stem, *target) : ToCHeader(source, stem);
    return WriteFile(path, std::as_bytes(std::span(header)));
  }
  const OwnedModel model = target ? WithoutDeadChannels(source) : source;
  if (ExtensionOf(path) == ".tflite") {
    return WriteFile(path, WithContext(path.string(), [&] {
                       return ExportTflite(ToGraph(*model), TfliteRuntimeOf(target));
                     }));
  }
  if (ExtensionOf(path) == ".onnx")
    return WriteFile(path, WithContext(path.string(), [&] { return ExportOnnx(ToGraph(*model)); }));
  WriteFile(path, model.bytes());
}

bool IsWrittenModel(const std::filesystem::path& path) {
  const AlignedBuffer file = ReadFile(path);
  if (ExtensionOf(path) == ".h") return IsCHeader(file.span());
  if (ExtensionOf(path) == ".onnx") return IsExportedOnnx(file.span());
  return ExtensionOf(path) == ".tflite" ? IsExportedTflite(file.span()) : IsOctavoFile(file.span());
}

}  // namespace octavo
