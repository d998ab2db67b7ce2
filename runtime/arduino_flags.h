// An Arduino library cannot add compiler flags, so this stands in for those of the source bundle.

#pragma once

#ifdef ARDUINO

// To leave out the kernels for other element types, define OCTAVO_TYPES here as the value of
// MODEL_OCTAVO_TYPES in the model's header.

// For -ffp-contract=off. A fused multiply-add rounds differently, which would change results. GCC
// inlines less across its pragma, so it is used only where the processor has that instruction.
#if defined(__clang__)
#pragma clang fp contract(off)
#elif defined(__FP_FAST_FMAF) || defined(__FP_FAST_FMA)
#pragma GCC optimize("fp-contract=off")
#endif

// For -DNDEBUG. FlatBuffers asserts, and the C library's assert links the heap.
#define FLATBUFFERS_ASSERT(condition) static_cast<void>(sizeof(!(condition)))

// Without this, FlatBuffers takes any Arduino for one that has no <utility>.
#define ARDUINOSTL_M_H

#endif
