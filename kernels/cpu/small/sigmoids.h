// q15::Logistic and q15::Tanh over arrays of at least one word.

#pragma once

#include <cstdint>

namespace octavo::small {

void Logistic(int16_t* words, int32_t count, int32_t integer_bits);
// `to` may be `from`.
void Tanh(const int16_t* from, int32_t count, int32_t integer_bits, int16_t* to);

}  // namespace octavo::small
