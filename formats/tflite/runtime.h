// The runtimes that a .tflite file can be written for.

#pragma once

#include <cstdint>

namespace octavo {

enum class TfliteRuntime : uint8_t { kLite, kMicro };

constexpr const char* Name(TfliteRuntime runtime) {
  return runtime == TfliteRuntime::kMicro ? "TensorFlow Lite Micro" : "TensorFlow Lite";
}

}  // namespace octavo
