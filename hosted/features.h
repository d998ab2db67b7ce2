// What this processor and its operating system can run. Each gives null, or why not.

#pragma once

namespace octavo {

const char* WhyNoAvx2();
const char* WhyNoAvxVnni();
const char* WhyNoAvx512Bw();
const char* WhyNoAvx512();
// It also asks the system for the use of the tiles, which enlarges every signal's stack frame for
// the rest of the process. So call it only to use them.
const char* WhyNoAmx();
const char* WhyNoNeon();
bool HasNeonDotProduct();

// What CPUID says of AMX's first palette, and of its matrix unit.
struct TilePalette {
  unsigned tiles = 0;
  unsigned rows = 0;
  unsigned row_bytes = 0;
  unsigned product_rows = 0;
  unsigned product_row_bytes = 0;

  // Our kernels configure eight tiles of 16 rows of 64 bytes. Less would fault.
  constexpr bool Suffices() const {
    return tiles >= 8 && rows >= 16 && row_bytes >= 64 && product_rows >= 16 &&
           product_row_bytes >= 64;
  }
};

}  // namespace octavo
