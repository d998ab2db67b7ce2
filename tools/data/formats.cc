#include "tools/data/formats.h"

#include <cmath>
#include <map>

#include "quantizer/error.h"
#include "quantizer/text.h"
#include "tools/data/npy.h"
#include "tools/data/table.h"
#include "tools/data/wave.h"

namespace octavo {
namespace {

class PictureSource final : public InputSource {
 public:
  PictureSource(DataFile file, Preprocessing steps)
      : file_(std::move(file)), steps_(std::move(steps)) {}

  size_t size() const override { return 1; }
  void Read(size_t /*sample*/, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    WithContext(file_.name(), [&] {
      std::vector<double> values = LoadPicture(file_, tensor, steps_);
      TensorView target = tensor;
      // Like any uint8 data, plain pixels are the stored integers of a uint8 input.
      if (tensor.type == DataType::kUInt8 && !steps_.changes_values()) target.quantization = {};
      if (!target.is_quantized() && ElementType::Of(tensor.type).kind != 'f') {
        for (double& value : values) value = std::round(value);
      }
      StoreNumbers(values, target, stored);
    });
  }

 private:
  DataFile file_;
  Preprocessing steps_;
};

Array OpenRaw(const DataFile& file, const TensorView& tensor) {
  if (file.size() % tensor.bytes() != 0 || file.size() == 0) {
    throw Error("{}: it has {} bytes, but a raw sample of input '{}' is {} {}, which is {} bytes",
                file.name(), file.size(), tensor.name, Name(tensor.type), ToString(tensor.shape),
                tensor.bytes());
  }
  Extents shape(tensor.shape.begin(), tensor.shape.end());
  shape.insert(shape.begin(), static_cast<int64_t>(file.size() / tensor.bytes()));
  return {file, 0, ElementType::Of(tensor.type), shape};
}

Array OpenRows(const DataFile& file, const TensorView& tensor) {
  const Table table = ReadTable(file, tensor.elements());
  // One sample may also be laid out as a matrix, or as a column.
  const bool one_sample = table.rows * table.columns == tensor.elements() &&
                          (table.columns == 1 || table.columns == tensor.shape.last());
  if (table.columns != tensor.elements() && !one_sample) {
    throw Error(
        "{}: its rows have {} values, but input '{}' of shape {} takes {}{}", file.name(),
        table.columns, tensor.name, ToString(tensor.shape), tensor.elements(),
        table.columns == tensor.elements() + 1 ? "; is one column a label or an index?" : "");
  }
  Extents shape(tensor.shape.begin(), tensor.shape.end());
  shape.insert(shape.begin(), one_sample ? 1 : table.rows);
  return {table.values, 0, {'f', 8}, shape};
}

}  // namespace

DataFormat FormatOfExtension(const std::filesystem::path& path) {
  static const std::map<std::string, DataFormat> kExtensions = {
      {".npy", DataFormat::kNumPy},    {".npz", DataFormat::kNumPy},
      {".png", DataFormat::kPicture},  {".jpg", DataFormat::kPicture},
      {".jpeg", DataFormat::kPicture}, {".jfif", DataFormat::kPicture},
      {".bmp", DataFormat::kPicture},  {".wav", DataFormat::kWave},
      {".bin", DataFormat::kRaw},      {".raw", DataFormat::kRaw},
      {".csv", DataFormat::kTable},    {".tsv", DataFormat::kTable}};
  const auto found = kExtensions.find(ToLower(path.extension().string()));
  return found == kExtensions.end() ? DataFormat::kUnknown : found->second;
}

std::unique_ptr<InputSource> OpenSingleInputFile(const DataFile& file,
                                                 const std::filesystem::path& path,
                                                 const TensorView& tensor,
                                                 const Preprocessing& pictures) {
  const DataFormat format = FormatOfExtension(path);
  if (file.size() == 0) throw Error("{}: the file is empty", file.name());
  if (IsNpyFile(file) || format == DataFormat::kNumPy)
    return OpenArraySource(OpenNpy(file), tensor);
  if (format == DataFormat::kRaw) return OpenArraySource(OpenRaw(file, tensor), tensor);
  if (format == DataFormat::kWave) return OpenArraySource(ReadWave(file, tensor), tensor);
  if (format == DataFormat::kPicture) return std::make_unique<PictureSource>(file, pictures);
  if (format == DataFormat::kTable || ToLower(path.extension().string()) == ".txt") {
    return OpenArraySource(OpenRows(file, tensor), tensor);
  }
  throw Error("{}: not a kind of data that Octavo reads ({})", file.name(), kKnownFormats);
}

}  // namespace octavo
