#include "data/dropped_arrays.h"

#include <algorithm>
#include <functional>

#include "data/input_keys.h"
#include "data/npz.h"
#include "graph/compile/open_shapes.h"
#include "graph/edit/dropped_inputs.h"
#include "support/error.h"

namespace octavo {
namespace {

using Kind = DroppedInput::Kind;

// The tokens of a sample that are not padding.
struct Text {
  int32_t first;
  int32_t length;
};

// All of the sample if the mask shows no token.
Text WithinPadding(std::span<const double> mask) {
  const auto is_set = [](double flag) { return flag != 0; };
  const auto first = std::ranges::find_if(mask, is_set);
  if (first == mask.end()) return {0, static_cast<int32_t>(mask.size())};
  const auto end = std::find_if(mask.rbegin(), mask.rend(), is_set).base();
  return {static_cast<int32_t>(first - mask.begin()), static_cast<int32_t>(end - first)};
}

class UnpaddedSource final : public InputSource {
 public:
  UnpaddedSource(std::unique_ptr<InputSource> padded, std::vector<Text> texts)
      : padded_(std::move(padded)), texts_(std::move(texts)) {}

  size_t size() const override { return texts_.size(); }
  std::optional<Shape> ShapeOf(size_t sample) const override {
    return Shape{1, texts_[sample].length};
  }

  void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const override {
    TensorView whole = tensor;
    whole.shape = padded_->ShapeOf(sample).value_or(tensor.shape);
    Bytes tokens(whole.bytes());
    padded_->Read(sample, whole, tokens);
    std::copy_n(&tokens[ByteSize(tensor.type, {texts_[sample].first})], tensor.bytes(),
                stored.begin());
  }

 private:
  std::unique_ptr<InputSource> padded_;
  std::vector<Text> texts_;
};

class Checker {
 public:
  Checker(const Model& model, const DataOptions& options)
      : model_(model),
        tokens_(ModelDims(model).View(model.inputs()[0])),
        dropped_(DroppedInputsOf(model)),
        stream_(options.streaming.enabled),
        unpad_(options.unpad && !stream_ && tokens_.open_axes != 0 && tokens_.shape[0] == 1) {
    // The mask says which of the positions count.
    std::ranges::stable_partition(dropped_,
                                  [](const DroppedInput& own) { return own.kind == Kind::kMask; });
  }

  // The next file or batch.
  void Check(const std::vector<std::string>& keys,
             const std::function<Array(const std::string&)>& open) {
    const std::string own = ChooseKeys(model_, std::vector<size_t>{0}, keys)[0];
    const std::unique_ptr<InputSource> tokens = OpenArraySource(open(own), tokens_);
    const int32_t length = tokens->ShapeOf(0).value_or(tokens_.shape).last();
    texts_.insert(texts_.end(), tokens->size(), {0, length});
    for (const DroppedInput& input : dropped_) {
      for (const std::string& key :
           {input.name, fmt::format("input_{}", input.index), fmt::format("arr_{}", input.index)}) {
        if (key != own && std::ranges::count(keys, key) > 0)
          CheckArray(input, open(key), std::span(texts_).last(tokens->size()), length);
      }
    }
    if (stream_ && first_ >= 0) first_ += static_cast<int64_t>(tokens->size()) * length;
  }

  // For a part that has only tokens.
  void Skip() { first_ = stream_ ? -1 : 0; }

  std::unique_ptr<InputSource> Unpad(std::unique_ptr<InputSource> tokens, const std::string& name) {
    if (!padded_) return tokens;
    if (texts_.size() != tokens->size())
      throw Error("{}: some of its texts are padded, so all must be in .npz files", name);
    return std::make_unique<UnpaddedSource>(std::move(tokens), std::move(texts_));
  }

 private:
  void CheckArray(const DroppedInput& input, const Array& array, std::span<Text> texts,
                  int64_t length) {
    const int64_t step = std::max(array.elements() / std::ssize(texts), length);
    const bool unpad = unpad_ && array.elements() == std::ssize(texts) * length;
    for (int64_t at = 0, sample = 0; at < array.elements(); at += step, ++sample) {
      const std::vector<double> all = array.ReadNumbers(at, std::min(step, array.elements() - at));
      std::span values(all);
      int64_t first = stream_ && first_ >= 0 ? first_ + sample * length : first_;
      if (unpad && input.kind == Kind::kMask) texts[sample] = WithinPadding(all);
      if (unpad && texts[sample].length < length) {
        padded_ = true;
        values = values.subspan(texts[sample].first, texts[sample].length);
        first = -1;  // Programs differ in whether padding takes up positions.
      }
      WithContext(fmt::format("{}: sample {}", array.name(), sample),
                  [&] { CheckDroppedInput(input, values, length, first); });
    }
  }

  const Model& model_;
  TensorView tokens_;
  std::vector<DroppedInput> dropped_;
  bool stream_;
  bool unpad_;
  bool padded_ = false;
  std::vector<Text> texts_;  // By sample.
  int64_t first_ = 0;        // The position of the next token, or -1 if it is not known.
};

}  // namespace

std::unique_ptr<InputSource> ApplyDroppedArrays(std::unique_ptr<InputSource> tokens,
                                                const DataSource& data, const Model& model,
                                                const DataOptions& options) {
  if (DroppedInputsOf(model).empty()) return tokens;
  Checker checker(model, options);
  for (const ArrayBatch& batch : data.batches) {
    const auto open = [&](const std::string& key) {
      return batch.arrays[std::ranges::find(batch.keys, key) - batch.keys.begin()];
    };
    batch.keys.empty() ? checker.Skip() : checker.Check(batch.keys, open);
  }
  for (const std::filesystem::path& path : data.Files()) {
    const DataFile file = DataFile::Open(path);
    if (!IsNpzFile(file)) {
      checker.Skip();
      continue;
    }
    const NpzReader archive(file);
    checker.Check(archive.keys(), [&](const std::string& key) { return archive.Open(key); });
  }
  return checker.Unpad(std::move(tokens), data.name);
}

}  // namespace octavo
