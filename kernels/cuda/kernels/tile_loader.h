// Copies a tile's operands into shared memory, one stage at a time, and gathers the windows as it
// does.

#pragma once

#include "kernels/cuda/kernels/epilogue.h"
#include "kernels/cuda/kernels/groups.h"
#include "kernels/cuda/kernels/tile_layout.h"

namespace octavo::cuda {

// Four bytes of a plane's padding, for the row that has a result at `index`.
template <typename Layer>
OCTAVO_DEVICE uint32_t PaddingOf(const Layer& layer, int plane, int32_t index) {
  int32_t zero_point = layer.data_zero_point;
  if constexpr (requires { layer.output.rows; })
    zero_point = DataZeroPoint(layer.output.rows, index, zero_point);
  if (std::is_base_of_v<Int16Layer, Layer>) return JoinHalves(zero_point, zero_point);
  return PlaneByte(layer.data.type, zero_point, plane) * 0x01010101;
}

template <typename Kernel>
class TileLoader {
 public:
  OCTAVO_DEVICE explicit TileLoader(const Kernel& kernel) : kernel_(kernel) {
    if (kernel.grid.kept_reaches == 0) return;
    OCTAVO_ROLLED
    for (int32_t i = ThreadIndex(); i < kernel.grid.kept_reaches; i += Layout::kThreads)
      Shared<Reach>(kernel.reaches_at())[i] = kernel.gathering.OfChunk(i);
    SyncBlock();
  }

  // Starts to fetch a tile's channels and all its first stages but one, with a group of copies for
  // each stage. Constant operands are fetched while the kernel that writes the data may still run.
  OCTAVO_DEVICE TilePlace Start(int32_t tile, int channels_at) {
    const auto [rest, across] = kernel_.grid.across.Divide(tile);
    const auto [problem, down] = kernel_.grid.down.Divide(rest);
    const Product::Origin origin =
        kernel_.origins != nullptr ? kernel_.origins[problem] : Product::Origin{0, 0};
    TilePlace place;
    place.row = down * (Layout::kRows >> Layout::DataShift(kernel_));
    place.column = across * (Layout::kColumns >> Layout::WeightShift(kernel_));
    place.channel = origin.channel + place.column;
    place.result = problem * kernel_.result_step + place.row * kernel_.result_row + place.column;

    if constexpr (!std::is_base_of_v<GeneralLayer, Kernel>) {
      const int line = Layout::Thread();
      CopyAsyncIf(
          line < Layout::kColumns, channels_at + line * kChunk,
          kernel_.output.channels + place.channel + Layout::ChannelOf(line % Layout::kColumns));
    }
    weights_ = OwnChunk() / kSlabChunks * kernel_.slab_bytes +
               ((place.channel << Layout::WeightShift(kernel_)) + Layout::ChannelOf(OwnLine())) *
                   kSlabDepth +
               OwnChunk() % kSlabChunks * kChunk;
    chunk_ = DataChunk() / kCodeBytes;
    FindRows(place.row, origin.data);
    const int ahead = std::min(Layout::kStages - 1, kernel_.grid.steps);
    OCTAVO_ROLLED
    for (int i = 0; i < ahead; ++i) FetchWeights(i * Layout::kStageBytes);

    AwaitEarlierKernels();
    OCTAVO_UNROLL
    for (int i = 0; i < kPaddings; ++i) {
      const int32_t row = std::min<uint32_t>(RowToLoad(place.row, i), kernel_.rows - 1);
      paddings_[i] = kPaddings > 1 && !has_window()
                         ? 0
                         : PaddingOf(kernel_, OwnPlane(), row * kernel_.result_row);
    }
    OCTAVO_ROLLED
    for (int i = 0; i < ahead; ++i) {
      FetchData(i * Layout::kStageBytes);
      CommitCopies();
    }
    OCTAVO_UNROLL
    for (int i = 1; i < Layout::kStages - 1; ++i) {
      if (i >= ahead) CommitCopies();
    }
    return place;
  }

  // The next step's operands. `stage` is an offset in the ring.
  OCTAVO_DEVICE void Fetch(int stage) {
    FetchWeights(stage);
    FetchData(stage);
  }

 private:
  using Layout = TileLayout<Kernel>;
  static constexpr int kDepth = Layout::kDepth;
  static constexpr int kCodeBytes = Layout::kCodeBytes;
  static constexpr int kChunks = kDepth / kChunk;  // In a line.
  static constexpr int kSlabChunks = kSlabDepth / kChunk;
  static constexpr int kLines = Layout::kThreads / kChunks;  // That one instruction loads.
  static constexpr int kDataLoads = Layout::kRows / kLines;
  static constexpr int kPaddings = requires(Kernel kernel) { kernel.output.rows; } ? kDataLoads : 1;
  static_assert(kLines % 16 == 0 && Layout::kRows % kLines == 0 && Layout::kColumns % kLines == 0);
  static_assert(kDepth <= kMaxTileDepth && Layout::kColumns <= kMaxTileColumns);

  OCTAVO_DEVICE bool has_window() const {
    return kernel_.gathering.form != Gathering::Form::kPointwise;
  }
  static OCTAVO_DEVICE int OwnLine() { return Layout::Thread() / kChunks; }
  static OCTAVO_DEVICE int OwnChunk() { return Layout::Thread() % kChunks; }
  static OCTAVO_DEVICE int DataLine() { return OwnLine() / kCodeBytes; }
  static OCTAVO_DEVICE int DataChunk() { return Layout::Thread() % (kCodeBytes * kChunks); }
  OCTAVO_DEVICE int PlaneShift() const { return kCodeBytes == 2 ? 0 : Layout::DataShift(kernel_); }
  OCTAVO_DEVICE int OwnPlane() const { return DataLine() >> 3 & PlaneShift(); }
  OCTAVO_DEVICE uint32_t RowToLoad(uint32_t first_row, int i) const {
    return first_row + (DataLine() >> 3 >> PlaneShift() << 3 | (DataLine() & 7)) +
           (i * kLines >> Layout::DataShift(kernel_));
  }

  // Rows past the end are not loaded. If they repeated the last, its few lines of L2 would take
  // most of the loads of a small product, one after the other.
  OCTAVO_DEVICE void FindRows(uint32_t first_row, uint32_t origin) {
    const uint32_t start =
        (origin + static_cast<uint32_t>(OwnPlane() * kernel_.data_plane_bytes)) / kChunk;
    const uint32_t last = kernel_.rows - 1;
    if (!has_window()) {
      OCTAVO_UNROLL
      for (int i = 0; i < kDataLoads; ++i) {
        const uint32_t row = RowToLoad(first_row, i);
        rows_[i] = start + row * kernel_.pixel_chunks;
        outside_[i] = row <= last ? Reach::kPastDepth : ~0U;
      }
      return;
    }
    // The lanes that load one line have the same rows, so each works out one for them all.
    constexpr int kTeam = std::min(kDataLoads, kChunks);
    const int member = Layout::Thread() % kTeam;
    OCTAVO_UNROLL
    for (int first = 0; first < kDataLoads; first += kTeam) {
      const uint32_t row = RowToLoad(first_row, first + member);
      const Pixel pixel = kernel_.raster[row <= last ? row : last];
      const Reach reach = kernel_.gathering.OfOutput(pixel.y, pixel.x);
      const auto offset =
          static_cast<int32_t>(start + pixel.image * kernel_.image_chunks + reach.offset);
      const auto outside = static_cast<int32_t>(row <= last ? ~reach.taps : ~0U);
      OCTAVO_UNROLL
      for (int i = 0; i < kTeam; ++i) {
        rows_[first + i] = kTeam == 1 ? offset : ShuffleXor(offset, member ^ i);
        outside_[first + i] = kTeam == 1 ? outside : ShuffleXor(outside, member ^ i);
      }
    }
  }

  OCTAVO_DEVICE Reach LoadReach() const { return Shared<Reach>(kernel_.reaches_at())[chunk_]; }

  OCTAVO_DEVICE void FetchData(int stage) {
    const auto* data =
        reinterpret_cast<const Chunk*>(kernel_.data.bytes) + DataChunk() % kCodeBytes;
    const int first = stage + Layout::DataAt(DataLine(), DataChunk());
    const Reach reach =
        kernel_.grid.kept_reaches > 0 ? LoadReach() : kernel_.gathering.OfChunk(chunk_);
    chunk_ += kChunks;
    uint32_t any_outside = 0;
    OCTAVO_UNROLL
    for (int i = 0; i < kDataLoads; ++i) {
      const bool inside = (outside_[i] & reach.taps) == 0;
      CopyAsyncIf(inside, first + i * kLines * kDepth,
                  data + size_t{rows_[i] + reach.offset} * kCodeBytes);
      any_outside |= outside_[i];
    }
    // Past the depth the weights are zero, so the data may be anything.
    const uint32_t taps = reach.taps & ~Reach::kPastDepth;
    if (has_window() && (any_outside & taps) != 0) {
      OCTAVO_UNROLL
      for (int i = 0; i < kDataLoads; ++i) {
        const uint32_t word = paddings_[i % kPaddings];
        if ((outside_[i] & taps) != 0)
          *Shared<Chunk>(first + i * kLines * kDepth) = {{word, word, word, word}};
      }
    }
  }

  OCTAVO_DEVICE void FetchWeights(int stage) {
    const int first = stage + Layout::WeightsAt(OwnLine(), OwnChunk());
    const int8_t* weights = kernel_.weights.bytes + weights_;
    OCTAVO_UNROLL
    for (int line = 0; line < Layout::kColumns; line += kLines)
      CopyAsync(first + line * kDepth, weights + Layout::ChannelOf(line) * kSlabDepth);
    weights_ += uint32_t{kDepth / kSlabDepth} * kernel_.slab_bytes;
  }

  const Kernel& kernel_;
  uint32_t weights_;           // In bytes.
  int32_t chunk_;              // Of the depth.
  uint32_t rows_[kDataLoads];  // In chunks of a plane.
  uint32_t outside_[kDataLoads];
  uint32_t paddings_[kPaddings];
};

}  // namespace octavo::cuda
