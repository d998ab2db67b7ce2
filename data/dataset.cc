#include "data/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <mutex>

#include "data/dropped_arrays.h"
#include "data/file_kinds.h"
#include "data/folder.h"
#include "data/input_keys.h"
#include "data/npz.h"
#include "data/open_samples.h"
#include "graph/compile/open_shapes.h"
#include "graph/ir/values.h"
#include "support/error.h"

namespace octavo {
namespace {

// Zero if the shapes do not agree.
int64_t CountSamples(const Extents& array, const Extents& tensor) {
  const Extents found = Squeezed(array);
  const Extents wanted = Squeezed(tensor);
  if (found == wanted) return 1;
  return !found.empty() && std::ranges::equal(std::span(found).subspan(1), wanted) ? found[0] : 0;
}

std::string LayoutHint(const Extents& array, const Extents& tensor) {
  if (tensor.size() < 3) return "";
  Extents first = tensor;
  Extents last = tensor;
  std::rotate(first.end() - 3, first.end() - 1, first.end());
  std::rotate(last.end() - 3, last.end() - 2, last.end());
  if (CountSamples(array, first) > 0)
    return "; the data looks channels-first, and the model takes channels last";
  if (CountSamples(array, last) > 0)
    return "; the data looks channels-last, and the model takes channels first";
  return "";
}

std::string BatchHint(const Extents& array, TensorView tensor) {
  if (std::ssize(array) != tensor.shape.rank() + 1 || tensor.shape.rank() < 2) return "";
  tensor.shape[0] = static_cast<int32_t>(std::min<int64_t>(array[1], INT32_MAX));
  if (!FitOpenAxes(array, tensor)) return "";
  return fmt::format("; for batches of {}, read its source with --input-shape", array[1]);
}

class ArraySource final : public InputSource {
 public:
  ArraySource(Array array, const TensorView& tensor) : array_(std::move(array)) {
    if (array_.elements() == 0)
      throw Error("{}: it has shape {}, so holds no samples", array_.name(),
                  ToString(array_.shape()));
    if (tensor.open_axes != 0 && !(shape_ = FitOpenAxes(array_.shape(), tensor)))
      throw Mismatch(tensor, DescribeOpenShape(tensor), BatchHint(array_.shape(), tensor));
    const Shape shape = shape_.value_or(tensor.shape);
    const Extents wanted(shape.begin(), shape.end());
    count_ = CountSamples(array_.shape(), wanted);
    if (count_ > 0) return;
    const int64_t items =
        wanted.size() > 1 ? CountSamples(array_.shape(), {wanted.begin() + 1, wanted.end()}) : 0;
    if (items > 0 && items % wanted[0] != 0) {
      throw Error("{}: it has shape {}, which does not divide into batches of {} for input '{}'",
                  array_.name(), ToString(array_.shape()), wanted[0], tensor.name);
    }
    if (items > 0) {
      count_ = items / wanted[0];
      return;
    }
    throw Mismatch(tensor, ToString(wanted), LayoutHint(array_.shape(), wanted));
  }

  size_t size() const override { return count_; }
  std::optional<Shape> ShapeOf(size_t /*sample*/) const override { return shape_; }

  std::optional<DataType> code_type() const override {
    for (const DataType type : {DataType::kInt8, DataType::kUInt8, DataType::kInt16}) {
      if (array_.type() == ElementType::Of(type)) return type;
    }
    return {};
  }

  void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const override {
    const int64_t first = static_cast<int64_t>(sample) * tensor.elements();
    if (array_.type() == ElementType::Of(tensor.type) && array_.type().kind != 'f')
      return array_.Read(first, stored);
    const std::vector<double> numbers = array_.ReadNumbers(first, tensor.elements());
    WithContext(fmt::format("{}: sample {}", array_.name(), sample),
                [&] { StoreNumbers(numbers, tensor, stored); });
  }

 private:
  Error Mismatch(const TensorView& tensor, const std::string& wanted,
                 const std::string& hint) const {
    return Error(
        "{}: it has shape {}, but input '{}' takes {}, or many of those along a new first axis{}",
        array_.name(), ToString(array_.shape()), tensor.name, wanted, hint);
  }

  Array array_;
  std::optional<Shape> shape_;
  size_t count_;
};

class FileSamples final : public Samples {
 public:
  // An input that needs no data has no source.
  FileSamples(std::vector<std::unique_ptr<InputSource>> sources, const Model& model)
      : sources_(std::move(sources)) {
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (!sources_[i]) continue;
      if (count_ != 0 && sources_[i]->size() != count_) {
        throw Error("input '{}' has {} samples, but those before it have {}",
                    model.tensor(model.inputs()[i]).name, sources_[i]->size(), count_);
      }
      count_ = sources_[i]->size();
    }
  }

  size_t size() const override { return std::max<size_t>(count_, 1); }
  std::optional<DataType> CodeType(size_t input) const override {
    return sources_[input] ? sources_[input]->code_type() : std::nullopt;
  }
  std::optional<Shape> ShapeOf(size_t sample, size_t input) const override {
    return sources_[input] ? sources_[input]->ShapeOf(sample) : std::nullopt;
  }
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    sources_[input]->Read(sample, tensor, stored);
  }

 private:
  std::vector<std::unique_ptr<InputSource>> sources_;
  size_t count_ = 0;
};

// Reads its data as that of another tensor, and converts the real values.
class ConvertedSource final : public InputSource {
 public:
  ConvertedSource(std::unique_ptr<InputSource> source, const TensorView& read_as)
      : source_(std::move(source)), read_as_(read_as) {}

  size_t size() const override { return source_->size(); }
  std::optional<Shape> ShapeOf(size_t sample) const override { return source_->ShapeOf(sample); }
  void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const override {
    TensorView read_as = read_as_;
    read_as.shape = tensor.shape;
    Bytes read(read_as.bytes());
    source_->Read(sample, read_as, read);
    Convert(read_as, read, tensor, stored);
  }

 private:
  std::unique_ptr<InputSource> source_;
  TensorView read_as_;
};

// The samples of several files or batches in turn. It keeps one open at a time.
class JoinedSource final : public InputSource {
 public:
  using Open = std::function<std::unique_ptr<InputSource>(size_t part, const TensorView&)>;

  JoinedSource(size_t parts, const TensorView& tensor, Open open) : open_(std::move(open)) {
    for (size_t part = 0; part < parts; ++part) {
      const std::unique_ptr<InputSource> source = open_(part, tensor);
      if (part == 0) code_type_ = source->code_type();
      if (code_type_ != source->code_type()) code_type_.reset();
      starts_.push_back(starts_.back() + source->size());
      shapes_.push_back(source->ShapeOf(0));
    }
  }

  size_t size() const override { return starts_.back(); }
  std::optional<DataType> code_type() const override { return code_type_; }
  std::optional<Shape> ShapeOf(size_t sample) const override { return shapes_[PartOf(sample)]; }

  void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const override {
    const size_t part = PartOf(sample);
    const std::lock_guard lock(mutex_);
    if (!current_ || current_part_ != part) current_ = open_(part, tensor);
    current_part_ = part;
    current_->Read(sample - starts_[part], tensor, stored);
  }

 private:
  size_t PartOf(size_t sample) const {
    return std::ranges::upper_bound(starts_, sample) - starts_.begin() - 1;
  }

  Open open_;
  std::vector<std::optional<Shape>> shapes_;  // By part.
  std::optional<DataType> code_type_;
  std::vector<size_t> starts_ = {0};  // Each part's first sample, and then their number.
  mutable std::mutex mutex_;
  mutable std::unique_ptr<InputSource> current_;
  mutable size_t current_part_ = 0;
};

// Opens the files or batches of one input.
class InputOpener {
 public:
  InputOpener(const Model& model, size_t input, std::vector<size_t> wanted, DataOptions options)
      : model_(model), input_(input), wanted_(std::move(wanted)), options_(std::move(options)) {}

  // `Part` is a path or an ArrayBatch.
  template <typename Part>
  std::unique_ptr<InputSource> operator()(std::vector<Part> parts, const TensorView& tensor) const {
    if (parts.size() == 1) return Interpret(parts[0], tensor);
    const size_t count = parts.size();
    return std::make_unique<JoinedSource>(
        count, tensor, [*this, all = std::move(parts)](size_t part, const TensorView& as) {
          return Interpret(all[part], as);
        });
  }

 private:
  static std::string NameOf(const std::filesystem::path& path) { return path.string(); }
  static std::string NameOf(const ArrayBatch& batch) { return batch.name; }
  // A raw file has no type of its own, so it could be of that of any model.
  static bool IsRaw(const std::filesystem::path& path) {
    return FormatOfExtension(path) == DataFormat::kRaw;
  }
  static bool IsRaw(const ArrayBatch& /*batch*/) { return false; }

  std::unique_ptr<InputSource> Interpret(const auto& part, const TensorView& tensor) const {
    const bool raw = IsRaw(part);
    std::unique_ptr<InputSource> source = raw ? nullptr : Open(part, tensor);
    const std::optional<TensorView> other =
        OtherReading(NameOf(part), raw, tensor, [&](const TensorView& reader) {
          return reader.is_quantized() && (raw || source->code_type() == reader.type);
        });
    if (raw) {
      TensorView read_as = other.value_or(tensor);
      read_as.shape = tensor.shape;
      read_as.open_axes = tensor.open_axes;
      source = Open(part, read_as);
    }
    if (!other) return source;
    return std::make_unique<ConvertedSource>(std::move(source), *other);
  }

  std::string KeyIn(const std::string& name, const std::vector<std::string>& keys) const {
    return WithContext(name, [&] { return ChooseKeys(model_, wanted_, keys); })[input_];
  }

  std::unique_ptr<InputSource> Open(const ArrayBatch& batch, const TensorView& tensor) const {
    if (batch.keys.empty() && wanted_.size() != 1)
      throw Error("{}: it is one array, and the model has {} inputs", batch.name, wanted_.size());
    const size_t index =
        batch.keys.empty()
            ? 0
            : std::ranges::find(batch.keys, KeyIn(batch.name, batch.keys)) - batch.keys.begin();
    return OpenArraySource(batch.arrays[index], tensor);
  }

  std::unique_ptr<InputSource> Open(const std::filesystem::path& path,
                                    const TensorView& tensor) const {
    const DataFile file = DataFile::Open(path);
    if (IsNpzFile(file)) {
      const NpzReader archive(file);
      return OpenArraySource(archive.Open(KeyIn(file.name(), archive.keys())), tensor);
    }
    if (wanted_.size() != 1) {
      throw Error(
          "{}: the model has {} inputs, so its data must be in .npz files keyed by their names",
          file.name(), wanted_.size());
    }
    return OpenSingleInputFile(file, path, tensor, options_);
  }

  // The tensor to read the file as, if not `tensor`. `stores` tells one that takes it as its codes.
  std::optional<TensorView> OtherReading(
      const std::string& name, bool raw, TensorView tensor,
      const std::function<bool(const TensorView&)>& stores) const {
    if (stores(tensor)) {
      if (options_.integers != Integers::kReal) return {};
      tensor.type = DataType::kFloat32;
      tensor.quantization = {};
      return tensor;
    }
    if (options_.second == nullptr || options_.integers == Integers::kReal) return {};
    const TensorView second = options_.second->tensor(options_.second->inputs()[input_]);
    if (!stores(second)) return {};
    if (options_.integers == Integers::kStored) return second;
    if (!raw && second.quantization.scale() == 1 && second.zero_point() == 0) return {};
    throw Error(
        "{}: it could hold real values, or the stored {} of input '{}', which has scale {} and "
        "zero point {}; say which with --integers real or --integers stored",
        name, Name(second.type), second.name, second.quantization.scale(), second.zero_point());
  }

  Model model_;
  size_t input_;
  std::vector<size_t> wanted_;
  DataOptions options_;
};

}  // namespace

void StoreNumbers(std::span<const double> numbers, const TensorView& tensor,
                  std::span<std::byte> stored) {
  const bool real = tensor.is_quantized() || ElementType::Of(tensor.type).kind == 'f';
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (std::abs(numbers[i]) <= std::numeric_limits<float>::max()) continue;
    throw Error("value {} of input '{}' is {}", i, tensor.name,
                std::isnan(numbers[i])
                    ? "NaN"
                    : (std::isinf(numbers[i]) ? "an infinity" : "too large for float32"));
  }
  if (real) return FromReal(tensor, Floats(numbers.begin(), numbers.end()), stored);
  const CodeRange range = RangeOf(tensor.type);
  const bool wide = tensor.type == DataType::kInt64;
  VisitType(tensor.type, [&]<typename T>(T) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double value = numbers[i];
      if (value != std::round(value) || value < (wide ? -0x1p53 : range.min) ||
          value > (wide ? 0x1p53 : range.max)) {
        throw Error("value {} is {}, which input '{}' of type {} cannot hold", i, value,
                    tensor.name, Name(tensor.type));
      }
      reinterpret_cast<T*>(stored.data())[i] = static_cast<T>(value);
    }
  });
}

std::unique_ptr<InputSource> OpenArraySource(Array array, const TensorView& tensor) {
  return std::make_unique<ArraySource>(std::move(array), tensor);
}

std::unique_ptr<Samples> OpenSamples(const DataSource& data, const Model& model,
                                     const DataOptions& options) {
  std::vector<size_t> wanted;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    if (!options.streaming.Feeds(i)) wanted.push_back(i);
  }
  std::vector<std::unique_ptr<InputSource>> sources(model.inputs().size());
  const ModelDims dims(model);
  for (const size_t i : wanted) {
    const TensorView tensor = dims.View(model.inputs()[i]);
    const InputOpener open(model, i, wanted, options);
    sources[i] = data.path.empty() ? open(data.batches, tensor) : open(data.Files(), tensor);
  }
  if (sources.size() == 1 && sources[0])
    sources[0] = ApplyDroppedArrays(std::move(sources[0]), data, model, options);
  return WithContext(data.name,
                     [&] { return std::make_unique<FileSamples>(std::move(sources), model); });
}

}  // namespace octavo
