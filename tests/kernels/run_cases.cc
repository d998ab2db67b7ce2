// Runs kernel cases on the NEON back end alone. emulated_test.cc cross-compiles it and runs it
// under qemu. For each N.octavo and N.in in a folder it writes N.out, unless the back end declines.

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "hosted/aligned_buffer.h"
#include "hosted/features.h"
#include "kernels/cpu/reference/reference.h"
#include "kernels/cpu/targets/targets.h"
#include "runtime/interpreter.h"
#include "runtime/ops/cached_attention.h"

namespace {

std::string Read(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool Run(std::filesystem::path path, const octavo::Backend* backend) {
  using octavo::AlignedBuffer;
  const std::string text = Read(path);
  const AlignedBuffer bytes(std::as_bytes(std::span(text)));
  // A decoder's layers have kernels of their own, and `advance` has only this one.
  const octavo::Kernel advance{&octavo::ops::kAdvanceFamily, octavo::reference::PrepareAdvance};
  const octavo::Backend counting{"reference", {&advance, 1}};
  const std::array chain = {backend, &counting};
  const octavo::PrepareOptions options{chain};
  octavo::Model model;
  size_t need = 0;
  if (!octavo::Model::Load(bytes.span(), octavo::AllOperators(), model).ok()) return false;
  if (!octavo::PreparedModel::Measure(model, options, need).ok()) return true;
  AlignedBuffer packed(need);
  octavo::PreparedModel prepared;
  if (!octavo::PreparedModel::Prepare(model, options, packed.span(), prepared).ok()) return false;
  AlignedBuffer arena(prepared.interpreter_bytes());
  octavo::Interpreter interpreter;
  if (!octavo::Interpreter::Create(prepared, arena.span(), nullptr, interpreter).ok()) return false;
  std::ifstream inputs(path.replace_extension(".in"), std::ios::binary);
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    inputs.read(reinterpret_cast<char*>(interpreter.input(i).data()),
                std::ssize(interpreter.input(i)));
  }
  if (!interpreter.Invoke().ok()) return false;
  std::ofstream outputs(path.replace_extension(".out"), std::ios::binary);
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    outputs.write(reinterpret_cast<const char*>(interpreter.output(i).data()),
                  std::ssize(interpreter.output(i)));
  }
  return true;
}

}  // namespace

// Its second argument is "dot" or "plain": which the processor is expected to have.
int main(int argc, char** argv) {
  const bool dot = octavo::HasNeonDotProduct();
  if (argc != 3 || dot != (std::string(argv[2]) == "dot")) return 2;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    if (entry.path().extension() == ".octavo" &&
        !Run(entry.path(), dot ? &octavo::targets::kNeonDot : &octavo::targets::kNeon))
      return 1;
  }
  return 0;
}
