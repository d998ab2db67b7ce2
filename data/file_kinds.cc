#include "data/file_kinds.h"

#include <bit>
#include <cmath>
#include <map>

#include "data/images.h"
#include "data/npy.h"
#include "data/sounds.h"
#include "data/table.h"
#include "runtime/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

// Whether the input's type or range shows that it takes values from 0 to 255.
bool TakesPixels(const TensorView& tensor) {
  if (!tensor.is_quantized()) return ElementType::Of(tensor.type).kind != 'f';
  return tensor.type == DataType::kUInt8 ||
         (tensor.type == DataType::kInt8 && tensor.zero_point() == -128 &&
          std::abs(tensor.quantization.scale() - 1) < 0.01F);
}

class ImageSource final : public InputSource {
 public:
  ImageSource(DataFile file, const TensorView& tensor, Preprocessing steps)
      : file_(std::move(file)), steps_(std::move(steps)) {
    if (tensor.open_axes != 0)
      shape_ = WithContext(file_.name(), [&] { return FitOpenAxes(file_, tensor); });
  }

  size_t size() const override { return 1; }
  std::optional<Shape> ShapeOf(size_t /*sample*/) const override { return shape_; }
  void Read(size_t /*sample*/, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    WithContext(file_.name(), [&] {
      std::vector<double> values = LoadImage(file_, tensor, steps_);
      if (!steps_.changes_values() && !TakesPixels(tensor)) {
        throw Error(
            "input '{}' does not say how it takes pixels, so pass what the model was trained with: "
            "--scale 1/255 for 0 to 1, --mean 127.5 --std 127.5 for -1 to 1, or --scale 1 for 0 to "
            "255",
            tensor.name);
      }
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
  std::optional<Shape> shape_;
};

Array OpenRaw(const DataFile& file, TensorView tensor) {
  if (tensor.open_axes != 0) {  // It is one sample.
    if (!std::has_single_bit(tensor.open_axes))
      throw Error("{}: a raw file cannot tell the extents of input '{}'", file.name(), tensor.name);
    int32_t& extent = tensor.shape[std::countr_zero(tensor.open_axes)];
    extent = 1;
    extent = std::max(SaturateToInt32(static_cast<int64_t>(file.size() / tensor.bytes())), 1);
  }
  if (file.size() % tensor.bytes() != 0 || file.size() == 0) {
    throw Error("{}: it has {} bytes, but a raw sample of input '{}' is {} {}, which is {} bytes",
                file.name(), file.size(), tensor.name, Name(tensor.type), ToString(tensor.shape),
                tensor.bytes());
  }
  const auto count = static_cast<int64_t>(file.size() / tensor.bytes());
  return {file, 0, ElementType::Of(tensor.type), Stacked(count, tensor.shape)};
}

Array OpenRows(const DataFile& file, const TensorView& tensor, std::optional<bool> has_header) {
  if (tensor.open_axes != 0)
    return ReadTable(file, tensor.shape.last()).ToArray(has_header.value_or(false));
  const Table table = ReadTable(file, tensor.elements());
  // One sample may also be laid out as a matrix, or as a column.
  const auto is_one_sample = [&](int64_t rows) {
    return rows * table.columns == tensor.elements() &&
           (table.columns == 1 || table.columns == tensor.shape.last());
  };
  const bool by_rows = table.columns == tensor.elements();
  if (!has_header && table.starts_by_counting && table.rows > 1) {
    if (by_rows) {
      throw Error(
          "{}: line {} counts its columns from 0, so it could be a header or a sample; say which "
          "with --header yes or --header no",
          file.name(), table.unheaded_line);
    }
    has_header = is_one_sample(table.rows - 1);
  }
  const Array rows = table.ToArray(has_header.value_or(false) && table.unheaded_line != 0);
  if (!by_rows && !is_one_sample(rows.shape()[0])) {
    throw Error(
        "{}: its rows have {} values, but input '{}' of shape {} takes {}{}", file.name(),
        table.columns, tensor.name, ToString(tensor.shape), tensor.elements(),
        table.columns == tensor.elements() + 1 ? "; is one column a label or an index?" : "");
  }
  return rows.Reshaped(Stacked(rows.elements() / tensor.elements(), tensor.shape));
}

}  // namespace

DataFormat FormatOfExtension(const std::filesystem::path& path) {
  using enum DataFormat;
  static const std::map<std::string, DataFormat> kExtensions = {
      {".npy", kNumPy},  {".npz", kNumPy},  {".png", kImage}, {".jpg", kImage},  {".jpeg", kImage},
      {".jfif", kImage}, {".webp", kImage}, {".bmp", kImage}, {".wav", kSound},  {".rf64", kSound},
      {".flac", kSound}, {".ogg", kSound},  {".oga", kSound}, {".opus", kSound}, {".mp3", kSound},
      {".aif", kSound},  {".aiff", kSound}, {".au", kSound},  {".bin", kRaw},    {".raw", kRaw},
      {".csv", kTable},  {".tsv", kTable}};
  const auto found = kExtensions.find(ExtensionOf(path));
  return found == kExtensions.end() ? DataFormat::kUnknown : found->second;
}

std::unique_ptr<InputSource> OpenSingleInputFile(const DataFile& file,
                                                 const std::filesystem::path& path,
                                                 const TensorView& tensor,
                                                 const DataOptions& options) {
  const DataFormat format = FormatOfExtension(path);
  if (file.size() == 0) throw Error("{}: the file is empty", file.name());
  if (IsNpyFile(file) || format == DataFormat::kNumPy)
    return OpenArraySource(OpenNpy(file), tensor);
  if (format == DataFormat::kRaw) return OpenArraySource(OpenRaw(file, tensor), tensor);
  if (format == DataFormat::kSound)
    return OpenArraySource(ReadSound(file, tensor, options.preprocessing.sample_rate), tensor);
  if (format == DataFormat::kImage)
    return std::make_unique<ImageSource>(file, tensor, options.preprocessing);
  if (format == DataFormat::kTable || ExtensionOf(path) == ".txt") {
    return OpenArraySource(OpenRows(file, tensor, options.header), tensor);
  }
  throw Error("{}: not a kind of data that Octavo reads ({})", file.name(), kKnownFormats);
}

}  // namespace octavo
