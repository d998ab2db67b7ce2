// What this processor and its operating system can run. Each gives null, or why not.

#pragma once

namespace octavo {

const char* WhyNoAvx2();
const char* WhyNoAvxVnni();
const char* WhyNoAvx512();
const char* WhyNoAmx();  // It also asks the system for the use of the tiles.
const char* WhyNoNeon();
bool HasNeonDotProduct();

}  // namespace octavo
