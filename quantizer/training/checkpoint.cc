// The file is the signature, a hash of the rest, and then the members in order.

#include "quantizer/training/checkpoint.h"

#include <algorithm>
#include <string_view>

#include "support/error.h"
#include "support/file.h"

namespace octavo::training {
namespace {

constexpr std::string_view kSignature = "octavo checkpoint 1\n";
constexpr size_t kPrefixBytes = kSignature.size() + sizeof(uint64_t);
constexpr size_t kCounterBytes = 24;
constexpr size_t kVectors = 4;

// Calls `visit` with a span over each member.
template <typename State, typename Visit>
void ForEachMember(State& state, const Visit& visit) {
  visit(std::span(&state.run, 1));
  visit(std::span(&state.epochs, 1));
  visit(std::span(&state.best_epoch, 1));
  visit(std::span(&state.best_loss, 1));
  for (auto* values : {&state.values, &state.best_values, &state.mean_gradient, &state.mean_square})
    visit(std::span(*values));
}

}  // namespace

uint64_t Hash(std::span<const std::byte> bytes, uint64_t hash) {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

void WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  Bytes bytes = AsBytes(std::span<const char>(kSignature));
  bytes.resize(kPrefixBytes);
  ForEachMember(checkpoint, [&](auto member) {
    std::ranges::copy(std::as_bytes(member), std::back_inserter(bytes));
  });
  const uint64_t hash = Hash(std::span(bytes).subspan(kPrefixBytes));
  std::ranges::copy(std::as_bytes(std::span(&hash, 1)), &bytes[kSignature.size()]);
  WriteFile(path, bytes);
}

std::optional<Checkpoint> ReadCheckpoint(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return {};
  const AlignedBuffer file = ReadFile(path);
  std::span<const std::byte> rest = file.span();
  if (!std::string_view(reinterpret_cast<const char*>(rest.data()), rest.size())
           .starts_with(kSignature)) {
    throw Error("{}: it is not a checkpoint, and would be overwritten; choose another --checkpoint",
                path.string());
  }
  const auto take = [&](auto member) {
    std::ranges::copy(rest.first(member.size_bytes()), std::as_writable_bytes(member).begin());
    rest = rest.subspan(member.size_bytes());
  };
  rest = rest.subspan(kSignature.size());
  uint64_t hash = 0;
  const bool whole = file.size() >= kPrefixBytes + kCounterBytes;
  if (whole) take(std::span(&hash, 1));
  if (!whole || hash != Hash(rest))
    throw Error("{}: the checkpoint is damaged; delete it to start again", path.string());
  const Floats sized((rest.size() - kCounterBytes) / kVectors / sizeof(float));
  Checkpoint checkpoint{0, 0, 0, 0, sized, sized, sized, sized};
  ForEachMember(checkpoint, take);
  return checkpoint;
}

}  // namespace octavo::training
