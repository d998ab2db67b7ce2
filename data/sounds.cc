#include "data/sounds.h"

#include <sndfile.h>
#include <soxr.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>

#include "support/error.h"

namespace octavo {
namespace {

constexpr size_t kPieceFrames = 4096;
constexpr double kMaxRateRatio = 256;

// Reads a sound a piece at a time, with its channels averaged.
class SoundReader {
 public:
  explicit SoundReader(const DataFile& file) {
    static std::mutex mutex;  // The library has one slot for why a file did not open.
    const std::lock_guard lock(mutex);
    ::lseek(file.descriptor(), 0, SEEK_SET);
    sound_.reset(sf_open_fd(::dup(file.descriptor()), SFM_READ, &info_, SF_TRUE));
    if (!sound_) throw Error("it cannot be read as a sound: {}", sf_strerror(nullptr));
    CheckWavLength();
  }

  int sample_rate() const { return info_.samplerate; }

  // Empty at the end.
  std::vector<double> Next() {
    std::vector<double> values(kPieceFrames * info_.channels);
    const sf_count_t count = sf_readf_double(sound_.get(), values.data(), kPieceFrames);
    if (sf_error(sound_.get()) != SF_ERR_NO_ERROR)
      throw Error("it is cut short or damaged: {}", sf_strerror(sound_.get()));
    frames_ += count;
    // The length of an MP3 is an estimate, and a stream may state none.
    const bool stated =
        (info_.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG && info_.frames != SF_COUNT_MAX;
    if (count == 0 && stated && frames_ < info_.frames) ThrowCutShort(info_.frames - frames_);
    if (frames_ == 0) throw Error("it holds no sound");
    for (sf_count_t i = 0; i < count; ++i) {
      const double* frame = &values[i * info_.channels];
      values[i] = std::accumulate(frame, frame + info_.channels, 0.0) / info_.channels;
    }
    values.resize(count);
    return values;
  }

 private:
  [[noreturn]] static void ThrowCutShort(int64_t missing) {
    throw Error("it is cut short: {} frames of sound are missing", missing);
  }

  // The library takes what there is of a WAV file, and does not say that it was promised more.
  void CheckWavLength() const {
    SF_CHUNK_INFO data{"data", 4, 0, nullptr};
    const int byte_rate = sf_current_byterate(sound_.get());
    const SF_CHUNK_ITERATOR* chunk = sf_get_chunk_iterator(sound_.get(), &data);
    const int container = info_.format & SF_FORMAT_TYPEMASK;
    if ((container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) || chunk == nullptr ||
        sf_get_chunk_size(chunk, &data) != SF_ERR_NO_ERROR || byte_rate < info_.samplerate ||
        byte_rate % (int64_t{info_.samplerate} * info_.channels) != 0) {
      return;
    }
    const bool open_ended = data.datalen >= 0x7FFFF000;  // How programs write to a pipe.
    const int64_t promised = data.datalen / (byte_rate / info_.samplerate);
    if (!open_ended && promised > info_.frames) ThrowCutShort(promised - info_.frames);
  }

  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound_{nullptr, sf_close};
  sf_count_t frames_ = 0;  // Read so far.
};

class Resampler {
 public:
  Resampler(double from, double to) {
    if (from == to) return;
    if (std::max(from / to, to / from) > kMaxRateRatio)
      throw Error("its sample rate of {} Hz is too far from {} Hz to resample", from, to);
    const soxr_io_spec_t types = soxr_io_spec(SOXR_FLOAT64_I, SOXR_FLOAT64_I);
    soxr_error_t error = nullptr;
    state_.reset(soxr_create(from, to, 1, &error, &types, nullptr, nullptr));
    Check(error);
  }

  // An empty piece ends the sound, and brings out what the filter still holds.
  std::vector<double> Convert(std::vector<double> piece) {
    if (!state_) return piece;
    std::vector<double> result;
    size_t taken = 0;
    for (size_t made = kPieceFrames; taken < piece.size() || made > 0;) {
      size_t used = 0;
      result.resize(result.size() + kPieceFrames);
      Check(soxr_process(state_.get(), piece.empty() ? nullptr : piece.data() + taken,
                         piece.size() - taken, &used, &result[result.size() - kPieceFrames],
                         kPieceFrames, &made));
      result.resize(result.size() - kPieceFrames + made);
      taken += used;
    }
    return result;
  }

 private:
  static void Check(soxr_error_t error) {
    if (error != nullptr) throw Error("cannot resample it: {}", error);
  }

  std::unique_ptr<soxr, void (*)(soxr_t)> state_{nullptr, soxr_delete};
};

Array ReadWindows(const DataFile& file, const TensorView& tensor, double sample_rate) {
  SoundReader reader(file);
  if (std::ranges::count(tensor.shape, 1) + 1 < tensor.shape.rank()) {
    throw Error("input '{}' has shape {}, which is not a waveform; compute its features first",
                tensor.name, ToString(tensor.shape));
  }
  Resampler resampler(reader.sample_rate(), sample_rate != 0 ? sample_rate : reader.sample_rate());
  const bool whole = tensor.type == DataType::kInt16 && !tensor.is_quantized();
  DataFile values = DataFile::Scratch(file.name());
  int64_t count = 0;
  for (bool more = true; more;) {
    std::vector<double> piece = reader.Next();
    more = !piece.empty();
    piece = resampler.Convert(std::move(piece));
    for (double& value : piece)
      value = whole ? std::clamp(std::round(value * 32768), -32768.0, 32767.0) : value;
    values.Append(std::as_bytes(std::span(piece)));
    count += std::ssize(piece);
    if (count * sizeof(double) > kMaxUnpackedBytes)
      throw Error("it unpacks to over {} bytes, which is the limit", kMaxUnpackedBytes);
  }
  const int64_t length = tensor.open_axes != 0 ? std::max<int64_t>(count, 1) : tensor.elements();
  const int64_t windows = std::max<int64_t>((count + length - 1) / length, 1);
  const std::vector<double> silence(windows * length - count);
  values.Append(std::as_bytes(std::span(silence)));
  return {values, 0, {'f', 8}, {windows, length}};
}

}  // namespace

int SampleRateOf(const DataFile& file) {
  return WithContext(file.name(), [&] { return SoundReader(file).sample_rate(); });
}

Array ReadSound(const DataFile& file, const TensorView& tensor, double sample_rate) {
  return WithContext(file.name(), [&] { return ReadWindows(file, tensor, sample_rate); });
}

}  // namespace octavo
