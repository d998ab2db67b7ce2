// Matrix products.

#pragma once

#include "kernels/cuda/commands/sums.h"

namespace octavo::cuda {

// Weights lie in slabs of this depth, so that what a block loads at a time is contiguous. They are
// padded with zeros to the deepest and the widest tile, and so serve every tile.
inline constexpr int kSlabDepth = 64;
inline constexpr int kMaxTileDepth = 256;
inline constexpr int kMaxTileColumns = 128;

// The data's address is a sum of offsets: one for the output's y, one for its x, and one for the
// chunk of the depth. Each row of taps and each column has a bit. A y or an x sets those that fall
// inside the image, and a chunk the two that it needs; it is padding unless both are set.
struct alignas(8) Reach {
  static constexpr uint32_t kPastDepth = 1U << 31;

  uint32_t offset;  // In chunks. It wraps around, since a window may start before its tensor.
  uint32_t taps;
};

// One axis of a convolution's window.
struct ReachAxis {
  int32_t input;
  int32_t stride;
  int32_t padding;
  int32_t span;
  Divisor dilation;
  uint32_t step;  // From one input to the next, in chunks.
  uint32_t tap_step;
  int first_bit;

  constexpr Reach OfOutput(int32_t at) const {
    const int32_t origin = at * stride - padding;
    const auto taps_before = [&](int32_t distance) {
      return 1U << dilation.Quotient(Clamp(distance, 0, span) + dilation.value() - 1);
    };
    return {origin * step, (taps_before(input - origin) - taps_before(-origin)) << first_bit};
  }
};

// How a product finds its reaches. Only a transposed convolution has tables: on an H100, loading
// from them held up ResNet-50's stem, and was no faster than computing for deep windows.
struct Gathering {
  enum class Form : uint8_t { kPointwise, kWindow, kTables };

  Form form;
  int32_t chunks;  // Of the depth.
  ReachAxis rows = {};
  ReachAxis columns = {};
  Divisor tap_chunks = {};
  Divisor column_taps = {};
  const Reach* ys = nullptr;
  const Reach* xs = nullptr;
  const Reach* by_chunk = nullptr;

  // For a form that is not pointwise.
  constexpr Reach OfOutput(int32_t y, int32_t x) const {
    const auto both = [](Reach a, Reach b) { return Reach{a.offset + b.offset, a.taps | b.taps}; };
    if (form == Form::kTables) return both(ys[y], xs[x]);
    return both(rows.OfOutput(y), columns.OfOutput(x));
  }
  constexpr Reach OfChunk(int32_t chunk) const {
    const int32_t present = chunk < chunks ? chunk : 0;
    Reach reach = {static_cast<uint32_t>(chunk), 1};
    if (form == Form::kWindow) {
      const auto [tap, within] = tap_chunks.Divide(present);
      const auto [row, column] = column_taps.Divide(tap);
      reach = {row * rows.tap_step + column * columns.tap_step + within,
               1U << row | 1U << (columns.first_bit + column)};
    } else if (form == Form::kTables) {
      reach = by_chunk[present];
    }
    return {reach.offset, chunk < chunks ? reach.taps : Reach::kPastDepth};
  }
};

// Independent matrix products, one for each group or each matrix of a stack. A row is an output
// pixel, whose window is gathered as it is read.
struct Product {
  // A tile treats each plane of a row as a row, and each plane of a channel as a column. So a
  // product of any types is one pass, whose epilogue adds up the planes.
  struct Planes {
    const int8_t* bytes;
    DataType type;
    int count;

    // The logarithm of the rows or columns that they take. Three planes are padded to four.
    constexpr int shift() const { return count - 1; }
  };
  struct alignas(8) Origin {
    int32_t data;  // In bytes.
    int32_t channel;
  };

  Planes data;
  int32_t data_plane_bytes;
  Planes weights;  // [slab][channel][plane][bytes of a slab]
  int32_t slab_bytes;
  bool has_constant_weights;
  int32_t data_zero_point;  // Stands for the padding.

  int32_t problems;
  int32_t rows;
  int32_t columns;
  int32_t depth;          // The bytes of all taps.
  const Origin* origins;  // By problem. Null if there is one.
  int32_t result_step;    // From one problem to the next.
  int32_t result_row;

  int32_t pixel_chunks;
  int32_t image_chunks;
  Raster raster;
  Gathering gathering;
};

// Each kind of layer states kRun: the most neighbouring columns that a thread has sums for, so that
// their results fill a chunk.

// One plane on each side, sums that fit 32 bits, and results of one byte.
struct ByteLayer : Product {
  static constexpr int kRun = 16;

  ByteOutput output;
};

// int16 data and results, and one plane of weights.
struct Int16Layer : Product {
  static constexpr int kRun = 8;  // Divides the columns.

  Int16Output output;
};

// Float results, and one plane of weights.
struct RealLayer : Product {
  static constexpr int kRun = 4;  // Divides the columns.

  RealOutput output;
};

struct GeneralLayer : Product {
  static constexpr int kRun = 2;

  SumOutput output;
};

// With dp4a: for products of a few rows, and for windows with more taps than a Reach has bits.
struct ThinProduct : GeneralLayer {
  ops::Window window;
  bool transposed;
  Divisor tap_bytes;
  Divisor column_taps;
  int lanes;  // Threads that share one result: 1, or a warp.

  constexpr int64_t blocks() const {
    return DivideUp(int64_t{problems} * rows * columns * lanes, kBlockThreads);
  }
};

}  // namespace octavo::cuda
