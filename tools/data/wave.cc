#include "tools/data/wave.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "quantizer/error.h"

namespace octavo {
namespace {

constexpr uint64_t kPcm = 1;
constexpr uint64_t kFloat = 3;
constexpr uint64_t kExtensible = 0xFFFE;

uint64_t LittleEndian(std::string_view bytes, size_t at, size_t count) {
  uint64_t value = 0;
  for (size_t i = count; i-- > 0;)
    value = value << 8 | (at + i < bytes.size() ? static_cast<uint8_t>(bytes[at + i]) : 0);
  return value;
}

struct Layout {
  uint64_t encoding = 0;
  uint64_t channels = 0;
  uint64_t width = 0;  // Bytes in one value.
  uint64_t offset = 0;
  uint64_t frames = 0;

  double Decode(std::string_view bytes, size_t index) const {
    const uint64_t bits = LittleEndian(bytes, index * width, width);
    if (encoding == kFloat)
      return width == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                        : std::bit_cast<double>(bits);
    if (width == 1) return (static_cast<double>(bits) - 128) / 128;
    return static_cast<double>(static_cast<int64_t>(bits << (64 - 8 * width))) * 0x1p-63;
  }
};

Layout ReadLayout(const DataFile& file) {
  const std::string header = file.ReadText(0, 12);
  if (!header.starts_with("RIFF") || !header.ends_with("WAVE")) throw Error("not a WAV file");
  Layout layout;
  for (uint64_t at = 12; at + 8 <= file.size();) {
    const std::string chunk = file.ReadText(at, 48);
    const uint64_t size = LittleEndian(chunk, 4, 4);
    if (chunk.starts_with("fmt ")) {
      layout = {LittleEndian(chunk, 8, 2), LittleEndian(chunk, 10, 2),
                (LittleEndian(chunk, 22, 2) + 7) / 8};
      if (layout.encoding == kExtensible) layout.encoding = LittleEndian(chunk, 32, 2);
    } else if (chunk.starts_with("data")) {
      const bool pcm = layout.encoding == kPcm && layout.width >= 1 && layout.width <= 4;
      const bool floats = layout.encoding == kFloat && (layout.width == 4 || layout.width == 8);
      if ((!pcm && !floats) || layout.channels == 0) {
        throw Error("it has encoding {} with {} channels of {} bytes, expected PCM or float",
                    layout.encoding, layout.channels, layout.width);
      }
      layout.offset = at + 8;
      const uint64_t left = file.size() - layout.offset;
      const bool open_ended = size >= 0x7FFFF000;  // How programs write to a pipe.
      if (size > left && !open_ended)
        throw Error("it is cut short: {} bytes of sound are missing", size - left);
      layout.frames = std::min(size, left) / (layout.channels * layout.width);
      break;
    }
    at += 8 + size + size % 2;
  }
  if (layout.frames == 0) throw Error("it holds no sound");
  return layout;
}

}  // namespace

Array ReadWave(const DataFile& file, const TensorView& tensor) {
  const Layout layout = WithContext(file.name(), [&] { return ReadLayout(file); });
  const auto length = static_cast<uint64_t>(tensor.elements());
  if (std::ranges::count(tensor.shape, 1) + 1 < tensor.shape.rank()) {
    throw Error("{}: input '{}' has shape {}, which is not a waveform; compute its features first",
                file.name(), tensor.name, ToString(tensor.shape));
  }
  const bool whole = tensor.type == DataType::kInt16 && !tensor.is_quantized();
  const uint64_t frame_bytes = layout.channels * layout.width;
  DataFile values = DataFile::Scratch(file.name());
  int64_t windows = 0;
  for (uint64_t first = 0; first < layout.frames; first += length, ++windows) {
    const uint64_t count = std::min(length, layout.frames - first);
    const std::string bytes =
        file.ReadText(layout.offset + first * frame_bytes, count * frame_bytes);
    std::vector<double> window(length);
    for (uint64_t i = 0; i < count * layout.channels; ++i) {
      window[i / layout.channels] += layout.Decode(bytes, i) / static_cast<double>(layout.channels);
    }
    for (double& value : window)
      value = whole ? std::clamp(std::round(value * 32768), -32768.0, 32767.0) : value;
    values.Append(std::as_bytes(std::span(window)));
  }
  return {values, 0, {'f', 8}, {windows, static_cast<int64_t>(length)}};
}

}  // namespace octavo
