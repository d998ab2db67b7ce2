#include "data/image_decoders.h"

#include <libexif/exif-data.h>
#include <spng.h>
#include <stb/stb_image.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

// These need <cstdio> before them, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "support/error.h"

namespace octavo {
namespace {

using File = std::span<const uint8_t>;

constexpr int64_t kMaxPixels = int64_t{1} << 27;
constexpr int kMaxScans = 256;  // Each takes a pass over the whole image. Encoders write a dozen.

template <typename T, typename Free>
auto Own(T* pointer, Free free) {
  return std::unique_ptr<T, Free>(pointer, free);
}

[[noreturn]] void ThrowDamaged(const char* cause) {
  throw Error("the image is cut short or damaged: {}", cause);
}

// Checks a size before memory is taken for it. The format packs at most `density` pixels in a byte.
DecodedImage OfSize(int64_t width, int64_t height, File file, int64_t density) {
  if (width < 1 || height < 1) ThrowDamaged("it has no pixels");
  if (width > kMaxPixels / height)
    throw Error("{} by {} pixels exceed the limit of {}", width, height, kMaxPixels);
  if (width * height / density > std::ssize(file)) ThrowDamaged("it is too small for its pixels");
  return {static_cast<int>(width), static_cast<int>(height)};
}

size_t ValueCount(const DecodedImage& image) { return size_t{4} * image.width * image.height; }

void Widen(const uint8_t* rgba, DecodedImage& image) {
  image.rgba.assign(rgba, rgba + ValueCount(image));
  for (uint16_t& value : image.rgba) value *= 257;
}

// `exif` is a JPEG file, or the block of EXIF data from another.
int Orientation(File exif) {
  const auto data = Own(exif_data_new_from_data(exif.data(), exif.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

// PNG and WebP leave out the prefix that the block has in a JPEG, though some WebP writers keep it.
int OrientationOfChunk(const void* chunk, size_t size) {
  const std::string prefix("Exif\0\0", 6);
  std::string block(static_cast<const char*>(chunk), size);
  if (!block.starts_with(prefix)) block.insert(0, prefix);
  return Orientation({reinterpret_cast<const uint8_t*>(block.data()), block.size()});
}

DecodedImage DecodePng(File file) {
  const auto context = Own(spng_ctx_new(0), spng_ctx_free);
  const auto check = [](int status) {
    if (status != 0) ThrowDamaged(spng_strerror(status));
  };
  check(spng_set_png_buffer(context.get(), file.data(), file.size()));
  check(spng_set_chunk_limits(context.get(), 64 << 20, 64 << 20));
  spng_ihdr header{};
  check(spng_get_ihdr(context.get(), &header));
  // A pixel takes at least a bit, which deflate may shrink 1032-fold.
  DecodedImage image = OfSize(header.width, header.height, file, int64_t{8} * 1032);
  image.rgba.resize(ValueCount(image));
  check(spng_decode_image(context.get(), image.rgba.data(), 2 * image.rgba.size(), SPNG_FMT_RGBA16,
                          SPNG_DECODE_TRNS));
  check(spng_decode_chunks(context.get()));  // The orientation may follow the pixels.
  if (spng_exif exif{}; spng_get_exif(context.get(), &exif) == 0)
    image.orientation = OrientationOfChunk(exif.data, exif.length);
  return image;
}

[[noreturn]] void ThrowJpegError(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  ThrowDamaged(message);
}

// After any other warning, the decoder makes up pixels. Cameras' files often give these.
void OnJpegMessage(j_common_ptr decoder, int level) {
  constexpr int kHarmless[] = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                               JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(kHarmless, decoder->err->msg_code) == 0)
    ThrowJpegError(decoder);
}

void LimitScans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > kMaxScans)
    throw Error("the image exceeds the limit of {} scans", kMaxScans);
}

DecodedImage DecodeJpeg(File file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  errors.emit_message = OnJpegMessage;
  jpeg_create_decompress(&decoder);
  const auto owner = Own(&decoder, jpeg_destroy_decompress);
  jpeg_progress_mgr progress{};
  progress.progress_monitor = LimitScans;
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, file.data(), file.size());
  jpeg_read_header(&decoder, TRUE);
  // Each block of 64 pixels takes at least a bit.
  DecodedImage image = OfSize(decoder.image_width, decoder.image_height, file, int64_t{8} * 64);
  const bool inks = decoder.out_color_space == JCS_CMYK;
  if (!inks) decoder.out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> values(ValueCount(image));
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = &values[size_t{4} * image.width * decoder.output_scanline];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  // CMYK is stored as Adobe does it, with 255 for no ink.
  for (size_t at = 0; inks && at < values.size(); at += 4) {
    for (size_t i = at; i < at + 3; ++i) values[i] = (values[i] * values[at + 3] + 127) / 255;
    values[at + 3] = 255;
  }
  Widen(values.data(), image);
  image.orientation = Orientation(file);
  return image;
}

DecodedImage DecodeWebp(File file) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK)
    ThrowDamaged("its header is not valid");
  if (features.has_animation != 0) throw Error("it is an animation, and not one image");
  DecodedImage image = OfSize(features.width, features.height, file, kMaxPixels);
  const auto values = Own(WebPDecodeRGBA(file.data(), file.size(), nullptr, nullptr), WebPFree);
  if (!values) ThrowDamaged("its pixels cannot be decoded");
  Widen(values.get(), image);
  const WebPData data{file.data(), file.size()};
  const auto chunks = Own(WebPDemux(&data), WebPDemuxDelete);
  if (WebPChunkIterator exif{}; chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0)
    image.orientation = OrientationOfChunk(exif.chunk.bytes, exif.chunk.size);
  return image;
}

// The decoder takes zeros for bytes past the end, so it reads through these, which notice that.
struct BmpSource {
  File rest;
  bool overrun = false;

  static int Read(void* self, char* to, int size) {
    BmpSource& source = *static_cast<BmpSource*>(self);
    const size_t count = std::min<size_t>(size, source.rest.size());
    source.overrun = source.overrun || (count == 0 && size > 0);
    std::copy_n(source.rest.begin(), count, to);
    source.rest = source.rest.subspan(count);
    return static_cast<int>(count);
  }
  static void Skip(void* self, int count) {
    File& rest = static_cast<BmpSource*>(self)->rest;
    rest = rest.subspan(std::min<size_t>(count, rest.size()));
  }
  static int AtEnd(void* self) { return static_cast<BmpSource*>(self)->rest.empty() ? 1 : 0; }
};

DecodedImage DecodeBmp(File file) {
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(file.data(), static_cast<int>(file.size()), &width, &height, nullptr) ==
      0)
    ThrowDamaged("its header is not valid");
  DecodedImage image = OfSize(width, std::abs(int64_t{height}), file, 8);
  BmpSource source{file};
  const stbi_io_callbacks reader{BmpSource::Read, BmpSource::Skip, BmpSource::AtEnd};
  const auto values =
      Own(stbi_load_from_callbacks(&reader, &source, &width, &height, nullptr, 4), stbi_image_free);
  if (!values || source.overrun) ThrowDamaged("its pixels cannot be decoded");
  Widen(values.get(), image);
  return image;
}

}  // namespace

DecodedImage DecodeImage(const DataFile& file) {
  if (file.size() > INT32_MAX) throw Error("the image exceeds 2 GiB");
  const std::string bytes = file.ReadText(0, file.size());
  constexpr std::pair<std::string_view, DecodedImage (*)(File)> kDecoders[] = {
      {"\x89PNG", DecodePng}, {"\xFF\xD8", DecodeJpeg}, {"RIFF", DecodeWebp}, {"BM", DecodeBmp}};
  for (const auto& [signature, decode] : kDecoders) {
    if (bytes.starts_with(signature))
      return decode({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  }
  throw Error("not a PNG, JPEG, WebP or BMP image");
}

}  // namespace octavo
