#include "tools/data/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "quantizer/error.h"
#include "quantizer/model/values.h"
#include "tools/data/folder.h"
#include "tools/data/formats.h"
#include "tools/data/npz.h"

namespace octavo {
namespace {

Extents Squeezed(Extents extents) {
  std::erase(extents, 1);
  return extents;
}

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

class ArraySource final : public InputSource {
 public:
  ArraySource(Array array, const TensorView& tensor) : array_(std::move(array)) {
    const Extents wanted(tensor.shape.begin(), tensor.shape.end());
    if (array_.elements() == 0)
      throw Error("{}: it has shape {}, so holds no samples", array_.name(),
                  ToString(array_.shape()));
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
    throw Error(
        "{}: it has shape {}, but input '{}' takes {}, or many of those along a new first axis{}",
        array_.name(), ToString(array_.shape()), tensor.name, ToString(wanted),
        LayoutHint(array_.shape(), wanted));
  }

  size_t size() const override { return count_; }

  void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const override {
    const int64_t first = static_cast<int64_t>(sample) * tensor.elements();
    if (array_.type() == ElementType::Of(tensor.type) && array_.type().kind != 'f')
      return array_.Read(first, stored);
    const std::vector<double> numbers = array_.ReadNumbers(first, tensor.elements());
    WithContext(fmt::format("{}: sample {}", array_.name(), sample),
                [&] { StoreNumbers(numbers, tensor, stored); });
  }

 private:
  Array array_;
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
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    sources_[input]->Read(sample, tensor, stored);
  }

 private:
  std::vector<std::unique_ptr<InputSource>> sources_;
  size_t count_ = 0;
};

std::string KeyFor(const NpzReader& archive, const TensorView& tensor, size_t index,
                   bool only_input) {
  for (const std::string& key :
       {std::string(tensor.name), fmt::format("input_{}", index), fmt::format("arr_{}", index)}) {
    if (archive.contains(key)) return key;
  }
  if (only_input && archive.keys().size() == 1) return archive.keys()[0];
  throw Error("it has no array named '{}' or 'input_{}'; it has '{}'", tensor.name, index,
              fmt::join(archive.keys(), "', '"));
}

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

bool HoldsPictures(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto files =
      std::filesystem::is_directory(path, ignored) ? ListSampleFiles(path) : std::vector{path};
  return std::ranges::count(files, DataFormat::kPicture, FormatOfExtension) > 0;
}

std::unique_ptr<InputSource> OpenArraySource(Array array, const TensorView& tensor) {
  return std::make_unique<ArraySource>(std::move(array), tensor);
}

std::unique_ptr<Samples> OpenSamples(const std::filesystem::path& path, const Model& model,
                                     const DataOptions& options) {
  std::vector<size_t> wanted;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    if (!options.streaming.Feeds(i)) wanted.push_back(i);
  }
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  std::vector<std::unique_ptr<InputSource>> sources(model.inputs().size());
  for (const size_t i : wanted) {
    const TensorView tensor = model.tensor(model.inputs()[i]);
    const FileOpener open = [=, only = wanted.size() == 1](const std::filesystem::path& file_path,
                                                           const TensorView& view) {
      const DataFile file = DataFile::Open(file_path);
      if (IsNpzFile(file)) {
        const NpzReader archive(file);
        return OpenArraySource(
            archive.Open(WithContext(file.name(), [&] { return KeyFor(archive, view, i, only); })),
            view);
      }
      if (!only)
        throw Error(
            "{}: the model has {} inputs, so its data must be in .npz files keyed by their names",
            file.name(), wanted.size());
      return OpenSingleInputFile(file, file_path, view, options.pictures);
    };
    sources[i] = is_folder ? OpenFolder(path, tensor, open) : open(path, tensor);
  }
  return WithContext(path.string(),
                     [&] { return std::make_unique<FileSamples>(std::move(sources), model); });
}

}  // namespace octavo
