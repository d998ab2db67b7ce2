#include "data/dropped_arrays.h"

#include <algorithm>
#include <functional>

#include "data/dataset.h"
#include "data/input_keys.h"
#include "data/npz.h"
#include "graph/compile/open_shapes.h"
#include "graph/edit/dropped_inputs.h"
#include "support/error.h"

namespace octavo {
namespace {

class Checker {
 public:
  Checker(const Model& model, bool stream)
      : model_(model),
        tokens_(ModelDims(model).View(model.inputs()[0])),
        dropped_(DroppedInputsOf(model)),
        stream_(stream) {}

  // The next file or batch.
  void Check(const std::vector<std::string>& keys,
             const std::function<Array(const std::string&)>& open) {
    const std::string own = ChooseKeys(model_, std::vector<size_t>{0}, keys)[0];
    const std::unique_ptr<InputSource> tokens = OpenArraySource(open(own), tokens_);
    const int64_t length = tokens->ShapeOf(0).value_or(tokens_.shape).last();
    const auto samples = static_cast<int64_t>(tokens->size());
    for (const DroppedInput& input : dropped_) {
      for (const std::string& key :
           {input.name, fmt::format("input_{}", input.index), fmt::format("arr_{}", input.index)}) {
        if (key != own && std::ranges::count(keys, key) > 0)
          CheckArray(input, open(key), samples, length);
      }
    }
    if (stream_ && first_ >= 0) first_ += samples * length;
  }

  // For a part that has only tokens.
  void Skip() { first_ = stream_ ? -1 : 0; }

 private:
  void CheckArray(const DroppedInput& input, const Array& array, int64_t samples,
                  int64_t length) const {
    const int64_t step = std::max(array.elements() / samples, length);
    for (int64_t at = 0, sample = 0; at < array.elements(); at += step, ++sample) {
      const int64_t first = stream_ && first_ >= 0 ? first_ + sample * length : first_;
      WithContext(fmt::format("{}: sample {}", array.name(), sample), [&] {
        CheckDroppedInput(input, array.ReadNumbers(at, std::min(step, array.elements() - at)),
                          length, first);
      });
    }
  }

  const Model& model_;
  TensorView tokens_;
  std::vector<DroppedInput> dropped_;
  bool stream_;
  int64_t first_ = 0;  // The position of the next token, or -1 if it is not known.
};

}  // namespace

void CheckDroppedArrays(const DataSource& data, const Model& model, bool stream) {
  if (model.inputs().size() != 1 || DroppedInputsOf(model).empty()) return;
  Checker checker(model, stream);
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
}

}  // namespace octavo
