// octavo-fuzz --target=NAME [--seeds=FOLDER] [libFuzzer's flags, folders and files]
//
// --seeds writes the target's own seeds into a folder first. libFuzzer passes over both flags.

#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/fuzz.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

namespace {

using octavo::fuzz::Random;

const octavo::fuzz::Target* target = nullptr;

size_t Mutate(const std::string& file, const std::string& donor, unsigned seed, char* result,
              size_t capacity) {
  Random random(seed);
  return target->mutate(file, donor, random).copy(result, capacity);
}

void WriteSeeds(const std::string& folder) {
  int count = 0;
  for (const std::string& seed : target->seeds()) {
    if (seed.size() > octavo::fuzz::kMaxFileBytes) continue;
    const std::string path = folder + "/seed-" + std::to_string(count++);
    std::FILE* file = std::fopen(path.c_str(), "wb");
    if (file == nullptr || std::fwrite(seed.data(), 1, seed.size(), file) != seed.size() ||
        std::fclose(file) != 0) {
      std::perror(path.c_str());
      std::exit(2);
    }
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const std::string word : std::span(*words, *count)) {
    if (word.starts_with("--target=")) target = &octavo::fuzz::FindTarget(word.substr(9));
    if (word.starts_with("--seeds=") && target != nullptr) WriteSeeds(word.substr(8));
  }
  if (target != nullptr) return 0;
  std::fputs("octavo-fuzz: pass --target= with model, tflite, onnx, recipe or data\n", stderr);
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  target->run({data, size});
  return 0;
}

// libFuzzer's own changes suit text and plain headers, but mostly just break a model.
size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t capacity, unsigned seed) {
  const bool plain = target->name == "recipe" || target->name == "data";
  if (seed % 16 < (plain ? 12 : 1)) return LLVMFuzzerMutate(data, size, capacity);
  const std::string file(data, size);
  return Mutate(file, file, seed, data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const char* data, size_t size, const char* donor,
                                 size_t donor_size, char* result, size_t capacity, unsigned seed) {
  return Mutate({data, size}, {donor, donor_size}, seed, result, capacity);
}

}  // extern "C"
#pragma GCC visibility pop
