// Kernels that move elements of any type.

#pragma once

#include "kernels/cuda/commands/movement.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

// Calls `visit` with a value of a type of `unit` bytes.
template <typename Visit>
OCTAVO_DEVICE void WithUnit(int unit, const Visit& visit) {
  if (unit == kChunk) return visit(Chunk{});
  if (unit == 1) return visit(uint8_t{});
  if (unit == 4) return visit(uint32_t{});
  if (unit == 2) return visit(uint16_t{});
  visit(uint64_t{});
}

template <typename Kernel>
OCTAVO_DEVICE void MoveUnit(const Kernel& kernel, int32_t from, int32_t to) {
  WithUnit(kernel.unit, [&]<typename Unit>(Unit) {
    static_cast<Unit*>(kernel.output)[to] = static_cast<const Unit*>(kernel.input)[from];
  });
}

OCTAVO_DEVICE void Compute(const Copy& kernel, int32_t i) {
  MoveUnit(kernel, OffsetAt(kernel.from, i), OffsetAt(kernel.to, i));
}

template <typename Unit>
OCTAVO_DEVICE void TransposeTile(const Transpose& kernel) {
  constexpr int kSide = Transpose::kSide;
  constexpr int kWarps = kBlockThreads / kWarp;
  const Pixel tile = kernel.tiles[BlockIndex()];
  const int32_t row = tile.y * kSide;
  const int32_t column = tile.x * kSide;
  const Unit* input = static_cast<const Unit*>(kernel.input) +
                      (OffsetAt(kernel.from, tile.image) + row * kernel.input_pitch + column);
  Unit* output = static_cast<Unit*>(kernel.output) +
                 (OffsetAt(kernel.to, tile.image) + column * kernel.output_pitch + row);
  auto* words = Shared<uint32_t>();
  const int lane = ThreadIndex() % kWarp;
  const int warp = ThreadIndex() / kWarp;
  Unit units[kSide / kWarps] = {};
  OCTAVO_UNROLL
  for (int i = 0; i < kSide / kWarps; ++i) {
    const int line = warp + i * kWarps;
    if (line < kernel.rows - row && lane < kernel.columns - column)
      units[i] = input[line * kernel.input_pitch + lane];
  }
  OCTAVO_UNROLL
  for (int i = 0; i < kSide / kWarps; ++i)
    words[(warp + i * kWarps) * Transpose::kPitch + lane] = units[i];
  SyncBlock();
  OCTAVO_UNROLL
  for (int i = 0; i < kSide / kWarps; ++i) {
    const int line = warp + i * kWarps;
    const auto unit = static_cast<Unit>(words[lane * Transpose::kPitch + line]);
    if (line < kernel.columns - column && lane < kernel.rows - row)
      output[line * kernel.output_pitch + lane] = unit;
  }
}

OCTAVO_DEVICE void Run(const Transpose& kernel) {
  if (kernel.unit == 1) return TransposeTile<uint8_t>(kernel);
  if (kernel.unit == 2) return TransposeTile<uint16_t>(kernel);
  TransposeTile<uint32_t>(kernel);
}

OCTAVO_DEVICE void Compute(const Interleave& kernel, int32_t thread) {
  constexpr int kPlanes = Interleave::kPlanes;
  const int32_t step = kernel.plane_chunks.value();
  const auto [image, chunk] = kernel.plane_chunks.Divide(thread);
  const Chunk* input = kernel.input + (image * kPlanes * step + chunk);
  const Chunk planes[] = {input[0], input[step], input[2 * step]};
  OCTAVO_UNROLL
  for (int part = 0; part < kPlanes; ++part) {
    Chunk pixels;
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int from = (4 * part + i) / kPlanes;
      const uint32_t* selectors = kernel.selectors[(4 * part + i) % kPlanes];
      pixels.words[i] =
          PickBytes(PickBytes(planes[0].words[from], planes[1].words[from], selectors[0]),
                    planes[2].words[from], selectors[1]);
    }
    kernel.output[kPlanes * thread + part] = pixels;
  }
}

OCTAVO_DEVICE void FillUnit(const Pad& kernel, int32_t i) {
  const int64_t value =
      kernel.constant.data == nullptr ? kernel.zero_point : LoadWide(kernel.constant, 0);
  const int bytes = kernel.element_bytes;
  const uint32_t low =
      PickBytes(static_cast<uint32_t>(value), 0, bytes == 1 ? 0 : (bytes == 2 ? 0x1010 : 0x3210));
  const uint32_t high = bytes == 8 ? static_cast<uint32_t>(value >> 32) : low;
  WithUnit(kernel.unit, [&]<typename Unit>(Unit) {
    if constexpr (sizeof(Unit) == kChunk) {
      static_cast<Unit*>(kernel.output)[i] = {{low, high, low, high}};
    } else {
      static_cast<Unit*>(kernel.output)[i] = static_cast<Unit>(uint64_t{high} << 32 | low);
    }
  });
}

OCTAVO_DEVICE void Compute(const Pad& kernel, int32_t i) {
  int32_t source = 0;
  int32_t stride = 1;
  int32_t rest = i;
  OCTAVO_ROLLED
  for (int at = 0; at < kernel.rank; ++at) {
    const Pad::Axis& axis = kernel.axes[at];
    const auto [outer, padded] = axis.padded.Divide(rest);
    const int32_t position = ops::PaddedPosition(kernel.mode, padded - axis.before, axis.extent);
    if (position < 0) return FillUnit(kernel, i);
    source += position * stride;
    stride *= axis.extent;
    rest = outer;
  }
  MoveUnit(kernel, source + rest * stride, i);
}

OCTAVO_DEVICE void Compute(const Gather& kernel, int32_t i) {
  const auto [slice, within] = kernel.slice.Divide(i);
  const int32_t row = OffsetAt(kernel.index_rows, slice);
  int32_t position = 0;
  OCTAVO_ROLLED
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const int32_t extent = kernel.extents[axis];
    const int64_t index = LoadWide(kernel.indices, row + axis);
    position = position * extent + CheckedIndex(index, extent, kernel.fault);
  }
  const int32_t first = OffsetAt(kernel.bases, slice) + position * kernel.inner;
  MoveUnit(kernel, (first >> kernel.unit_shift) + within, i);
}

}  // namespace octavo::cuda
