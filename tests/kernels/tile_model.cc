#include "tests/kernels/tile_model.h"

#include <atomic>
#include <cstdlib>

#ifdef __x86_64__
#include "kernels/cpu/targets/amx_gemm.h"
#endif

namespace octavo::testing {
namespace {

std::atomic<int64_t> products = 0;

#ifdef __x86_64__

// Aborts where the processor would raise an exception.
struct ModelTiles {
  static inline thread_local targets::TileConfig config{.palette = 0};
  static inline thread_local std::byte tiles[8][16][64];

  static void Require(bool condition) {
    if (!condition) std::abort();
  }
  static void Configure(const targets::TileConfig& wanted) {
    for (int i = 0; i < 16; ++i) {
      Require(wanted.rows[i] <= (i < 8 ? 16 : 0) && wanted.row_bytes[i] <= 64 &&
              (wanted.rows[i] == 0) == (wanted.row_bytes[i] == 0));
    }
    config = wanted;
  }
  static void Release() { config = {.palette = 0}; }
  static void ZeroSums() { std::memset(tiles, 0, 4 * sizeof(tiles[0])); }

  template <int kTile>
  static void Load(const void* from, ptrdiff_t stride) {
    Require(config.palette == 1);
    for (int row = 0; row < config.rows[kTile]; ++row) {
      std::memcpy(tiles[kTile][row], static_cast<const std::byte*>(from) + row * stride,
                  config.row_bytes[kTile]);
    }
  }
  template <int kTile>
  static void Store(void* to, ptrdiff_t stride) {
    Require(config.palette == 1);
    for (int row = 0; row < config.rows[kTile]; ++row) {
      std::memcpy(static_cast<std::byte*>(to) + row * stride, tiles[kTile][row],
                  config.row_bytes[kTile]);
    }
  }
  template <int kSums, int kData, int kWeights>
  static void Dot() {
    Require(config.palette == 1 && config.rows[kSums] == config.rows[kData] &&
            config.row_bytes[kSums] == config.row_bytes[kWeights] &&
            config.row_bytes[kData] == 4 * config.rows[kWeights]);
    ++products;
    for (int row = 0; row < config.rows[kSums]; ++row) {
      for (int column = 0; column < config.row_bytes[kSums]; column += 4) {
        uint32_t sum = 0;
        std::memcpy(&sum, &tiles[kSums][row][column], 4);
        for (int k = 0; k < config.row_bytes[kData]; ++k) {
          sum += static_cast<uint8_t>(tiles[kData][row][k]) *
                 static_cast<int8_t>(tiles[kWeights][k / 4][column + k % 4]);
        }
        std::memcpy(&tiles[kSums][row][column], &sum, 4);
      }
    }
  }
};

constexpr Backend kModelled{"modelled amx", targets::kAmxKernels<ModelTiles>};
#else
constexpr Backend kModelled{"modelled amx", {}};
#endif

}  // namespace

const Backend* ModelledAmx() { return &kModelled; }
int64_t ModelledTileProducts() { return products; }

}  // namespace octavo::testing
