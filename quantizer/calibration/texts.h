// A decoder's samples are texts, of any number and length. Each stage takes windows of them, up to
// a budget of tokens.

#pragma once

#include "data/samples.h"
#include "graph/compile/runner.h"
#include "support/progress.h"

namespace octavo {

// The most tokens that one run takes, up to `wanted`. 0 if their number is fixed.
int32_t LongestRun(const Model& decoder, int32_t wanted);

class Texts final : public Samples {
 public:
  static constexpr int32_t kLongestWindow = 512;

  // Cuts the samples of a decoder into windows of at most `length` tokens, or its context. Each
  // starts with its sample's first token, which may be one that the model expects there. The
  // samples must outlive the result.
  static Texts Windows(const Graph& decoder, const Samples& samples,
                       int32_t length = kLongestWindow);
  static Texts Windows(const Model& decoder, const Samples& samples,
                       int32_t length = kLongestWindow);

  // What a decoder writes by itself after a random token, drawing each next one by its probability.
  // It stands in for samples, since it resembles the text that the model was trained on.
  static Texts WrittenBy(const OwnedModel& decoder, int64_t tokens, const RunOptions& options,
                         const Progress& progress);

  size_t size() const override { return windows_.size(); }
  size_t Number(size_t sample) const override;
  std::optional<Shape> ShapeOf(size_t sample, size_t input) const override;
  // The tensor may be shorter than the window.
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override;

 private:
  struct Window {
    size_t text;
    Shape whole;  // [batch, tokens]
    int32_t first;
    int32_t length;
  };

  Texts() = default;
  Texts(const Samples& samples, const Shape& stored, int32_t length);

  const Samples* samples_ = nullptr;
  std::vector<Floats> written_;  // Where there are no samples.
  std::vector<Window> windows_;
};

int64_t CountTokens(const Samples& windows);

// An even spread of `windows` with at most so many tokens, or else one window.
SampleSubset WithinTokens(const Samples& windows, int64_t tokens);

}  // namespace octavo
