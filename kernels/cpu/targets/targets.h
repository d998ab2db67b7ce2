// The back ends of each instruction set. Only backends.cc knows which of them may be used.

#pragma once

#include "kernels/cpu/tuned/microkernels.h"
#include "runtime/backend.h"

namespace octavo::targets {

extern const Backend kAvx2;
extern const Backend kAvxVnni;
extern const Backend kAvx512Bw;
extern const Backend kAvx512;
extern const Backend kAmx;
extern const Backend kNeon;
extern const Backend kNeonDot;

// AVX-VNNI and AMX replace only some of these.
const tuned::Microkernels& Avx2Microkernels();
const tuned::Microkernels& Avx512Microkernels();

}  // namespace octavo::targets
