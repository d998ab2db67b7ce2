#include "quantizer/training/checkpoint.h"

#include "schema/checkpoint_generated.h"
#include "support/error.h"
#include "support/file.h"
#include "support/flat_list.h"
#include "support/hash.h"

namespace octavo::training {
namespace {

uint64_t Checksum(const Checkpoint& state) {
  uint64_t hash = 0;
  for (const Floats* list :
       {&state.values, &state.best_values, &state.mean_gradient, &state.mean_square})
    hash = Hash(std::as_bytes(std::span(*list)), hash);
  return hash;
}

}  // namespace

void WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& state) {
  flatbuffers::FlatBufferBuilder builder;
  checkpoint::FinishCheckpointBuffer(
      builder, checkpoint::CreateCheckpointDirect(builder, state.run, state.epochs,
                                                  state.best_epoch, state.best_loss, &state.values,
                                                  &state.best_values, &state.mean_gradient,
                                                  &state.mean_square, Checksum(state)));
  WriteFile(path, std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
}

std::optional<Checkpoint> ReadCheckpoint(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return {};
  const AlignedBuffer file = ReadFile(path);
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.span().data());
  if (file.size() < 8 || !checkpoint::CheckpointBufferHasIdentifier(bytes)) {
    throw Error(
        "{}: it is not a checkpoint of this release, and would be overwritten; delete it, or "
        "choose another --checkpoint",
        path.string());
  }
  if (flatbuffers::Verifier verifier(bytes, file.size());
      checkpoint::VerifyCheckpointBuffer(verifier)) {
    const checkpoint::Checkpoint& stored = *checkpoint::GetCheckpoint(bytes);
    const Checkpoint state{stored.run(),
                           stored.epochs(),
                           stored.best_epoch(),
                           stored.best_loss(),
                           ToVector(stored.values()),
                           ToVector(stored.best_values()),
                           ToVector(stored.mean_gradient()),
                           ToVector(stored.mean_square())};
    if (state.epochs >= 0 && Checksum(state) == stored.checksum()) return state;
  }
  throw Error("{}: the checkpoint is damaged; delete it to start again", path.string());
}

}  // namespace octavo::training
