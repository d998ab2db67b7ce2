#include "quantizer/calibration/texts.h"

#include <Eigen/Core>

#include <algorithm>
#include <numeric>
#include <random>

#include "graph/compile/open_shapes.h"
#include "graph/edit/cache.h"
#include "graph/ir/values.h"
#include "runtime/open/decoder.h"
#include "support/error.h"

namespace octavo {
namespace {

int32_t LongestRun(const Dims& input, std::span<const OpenAxis> axes, int32_t context,
                   int32_t wanted) {
  const int axis = input.last().AsAxis();
  if (axis < 0) return 0;
  return std::min({wanted, context, axes[axis].bound > 0 ? axes[axis].bound : context});
}

// Only the generator's raw output is the same in every standard library.
float Draw(std::span<const float> scores, std::mt19937& random) {
  const auto row = Eigen::ArrayXf::Map(scores.data(), std::ssize(scores));
  const Eigen::ArrayXf weights = (row - row.maxCoeff()).max(-80.0F).exp();
  double left = weights.cast<double>().sum() * std::ldexp(static_cast<double>(random()), -32);
  int64_t token = 0;
  for (; token + 1 < weights.size() && left >= weights[token]; ++token) left -= weights[token];
  return static_cast<float>(token);
}

int64_t TokensOf(const Samples& windows, size_t index) {
  return windows.ShapeOf(index, 0).value_or(Shape()).elements();
}

}  // namespace

int32_t LongestRun(const Model& decoder, int32_t wanted) {
  const ModelDims dims(decoder);
  return LongestRun(dims[decoder.inputs()[0]], dims.axes(), ContextOf(decoder), wanted);
}

Texts::Texts(const Samples& samples, const Shape& stored, int32_t length) : samples_(&samples) {
  for (size_t text = 0; text < samples.size(); ++text) {
    const Shape whole = samples.ShapeOf(text, 0).value_or(stored);
    const int64_t tokens = whole.last();
    const int64_t count = length == 0 ? 1 : (tokens + length - 1) / length;
    for (int64_t i = 0; i < count; ++i) {
      const auto first = static_cast<int32_t>(i * tokens / count);
      windows_.push_back(
          {text, whole, first, static_cast<int32_t>((i + 1) * tokens / count) - first});
    }
  }
}

Texts Texts::Windows(const Graph& decoder, const Samples& samples, int32_t length) {
  const Tensor& input = decoder[decoder.inputs[0]];
  return {samples, input.shape, LongestRun(input.dims(), decoder.axes, ContextOf(decoder), length)};
}

Texts Texts::Windows(const Model& decoder, const Samples& samples, int32_t length) {
  return {samples, decoder.tensor(decoder.inputs()[0]).shape, LongestRun(decoder, length)};
}

Texts Texts::WrittenBy(const OwnedModel& decoder, int64_t tokens, const RunOptions& options,
                       const Progress& progress) {
  constexpr int32_t kLength = 256;  // Many short texts have more topics than a few long ones.
  const int32_t length = LongestRun(*decoder, kLength);
  if (length == 0) throw Error("a decoder of a fixed length needs --calibration");
  const int32_t batch = decoder->tensor(decoder->inputs()[0]).shape[0];
  const size_t vocabulary = decoder->tensor(decoder->outputs()[0]).shape.last();
  const size_t count = std::max<int64_t>(tokens / length / batch, 2);
  Runner runner(decoder, options);
  runner.ResizeInputs(std::array{Shape{batch, 1}});
  const TensorView input = runner.model().tensor(decoder->inputs()[0]);
  std::mt19937 random(vocabulary);
  Texts texts;
  for (size_t text = 0; text < count; ++text) {
    texts.windows_.push_back({text, {batch, length}, 0, length});
    Floats& written = texts.written_.emplace_back(size_t{1} * batch * length);
    Floats last(batch);
    Floats scores(batch * vocabulary);  // The first token is any at all.
    runner.interpreter().ResetState();
    for (int32_t i = 0; i < length; ++i) {
      for (int32_t row = 0; row < batch; ++row) {
        written[row * length + i] = last[row] =
            Draw(std::span(scores).subspan(row * vocabulary, vocabulary), random);
      }
      FromReal(input, last, runner.input(0));
      runner.Invoke();
      ToReal(runner.model().tensor(decoder->outputs()[0]), runner.output(0), scores);
    }
    if (progress) progress("writing text", text + 1, count);
  }
  return texts;
}

size_t Texts::Number(size_t sample) const {
  return samples_ == nullptr ? sample : samples_->Number(windows_[sample].text);
}

std::optional<Shape> Texts::ShapeOf(size_t sample, size_t /*input*/) const {
  return Shape{windows_[sample].whole[0], windows_[sample].length};
}

void Texts::Read(size_t sample, size_t input, const TensorView& tensor,
                 std::span<std::byte> stored) const {
  const Window& window = windows_[sample];
  TensorView whole = tensor;
  whole.shape = window.whole;
  Bytes text(whole.bytes());
  if (samples_ == nullptr) {
    FromReal(whole, written_[window.text], text);
  } else {
    samples_->Read(window.text, input, whole, text);
  }
  const size_t token = ElementBits(tensor.type) / 8;
  const size_t length = tensor.shape.last() * token;
  for (int32_t row = 0; row < window.whole[0]; ++row) {
    const std::byte* start = &text[token * row * window.whole.last()];
    std::copy_n(start + token * window.first, length, &stored[row * length]);
    std::copy_n(start, token, &stored[row * length]);
  }
}

int64_t CountTokens(const Samples& windows) {
  int64_t tokens = 0;
  for (size_t i = 0; i < windows.size(); ++i) tokens += TokensOf(windows, i);
  return tokens;
}

SampleSubset WithinTokens(const Samples& windows, int64_t tokens) {
  constexpr size_t kMostWindows = 512;  // Each reads all of the weights, however short it is.
  for (size_t count = std::min(windows.size(), kMostWindows);; --count) {
    SampleSubset some(windows, SpreadIndices(windows.size(), count));
    if (count <= 1 || CountTokens(some) <= tokens) return some;
  }
}

}  // namespace octavo
