// A processor with VBMI never takes the AVX-512 look-up that those without it depend on.

#ifdef __x86_64__

#include <numeric>

#include "hosted/features.h"
#include "kernels/cpu/targets/avx512_vectors.h"
#include "tests/support/test.h"

OCTAVO_BEGIN_TARGET(OCTAVO_AVX512_FEATURES)
namespace {

void LookUpAll(const uint8_t* table, uint8_t* bytes) {
  using V = octavo::targets::Avx512;
  for (int at = 0; at < 256; at += V::kBytes) {
    const V::I32 found = V::LookUpByPairs(table, (V::I32)_mm512_loadu_si512(bytes + at));
    _mm512_storeu_si512(bytes + at, (__m512i)found);
  }
}

}  // namespace
OCTAVO_END_TARGET

namespace octavo::testing {

TEST_CASE("the look-up without VBMI finds every entry") {
  SKIP_UNLESS(WhyNoAvx512() == nullptr, WhyNoAvx512());
  std::array<uint8_t, 256> table;
  std::array<uint8_t, 256> bytes;
  for (size_t i = 0; i < table.size(); ++i) table[i] = static_cast<uint8_t>(i * 167 + 13);
  std::iota(bytes.begin(), bytes.end(), 0);
  LookUpAll(table.data(), bytes.data());
  CHECK(bytes == table);
}

}  // namespace octavo::testing

#endif
