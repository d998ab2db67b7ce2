#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "hosted/aligned_buffer.h"
#include "hosted/mapped_file.h"

namespace octavo {
namespace {

size_t PageBytes() { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

Status Failure(const char* action) {
  return InvalidArgument("cannot {}: {}", action, std::strerror(errno));
}

// They come back from the file if they are read again.
void ReleasePages(std::span<const std::byte> bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % PageBytes();
  ::madvise(const_cast<std::byte*>(bytes.data()) - before, before + bytes.size(), MADV_DONTNEED);
}

// As mmap does, at a multiple of the size of a huge page. Such pages move between two mappings
// only if both are.
void* MapAligned(size_t size, int protection, int file) {
  size = AlignUp(size, PageBytes());
  void* room = ::mmap(nullptr, size + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return room;
  const auto address = reinterpret_cast<uintptr_t>(room);
  const size_t before = AlignUp(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(room) + before;
  if (before > 0) ::munmap(room, before);
  ::munmap(start + size, kHugePage - before);
  const int flags = MAP_PRIVATE | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);
  void* mapped = ::mmap(start, size, protection, flags, file, 0);
  if (mapped == MAP_FAILED) ::munmap(start, size);
  return mapped;
}

}  // namespace

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

Status MappedFile::Open(const char* path) {
  const int file = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return Failure("read");
  const auto map = [&] {
    struct stat info{};
    if (::fstat(file, &info) != 0) return Failure("read");
    if (!S_ISREG(info.st_mode)) {
      return InvalidArgument("cannot read: it is {}",
                             S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    }
    if (info.st_size == 0) return InvalidModel("not an Octavo model: it is empty");
    const auto size = static_cast<size_t>(info.st_size);
    void* start = MapAligned(size, PROT_READ, file);
    if (start == MAP_FAILED) return Failure("map");
    bytes_ = {static_cast<std::byte*>(start), size};
    return Status();
  };
  const Status status = map();
  ::close(file);
  return status;
}

void MappedFile::Bound(const ModelNode& first, const BoundCall& call) {
  // Smaller ones would cost more in system calls than they save.
  constexpr size_t kLeastReleased = 64 << 10;
  for (int i = 0; i < std::min(first.input_count(), 32); ++i) {
    if ((call.packed_inputs >> i & 1) == 0) continue;
    const TensorView weights = first.input(i);
    ++packed_reads_[weights.id];
    if (weights.data.size() >= kLeastReleased) ReleasePages(weights.data);
  }
}

Status MappedFile::Detach(const Model& model) {
  for (int i = 0; i < model.node_count(); ++i) {
    for (const TensorId id : model.node(i).input_ids()) --packed_reads_[id];
  }
  for (const TensorId id : model.outputs()) --packed_reads_[id];
  for (int i = 0; i < model.arena_tensor_count(); ++i) --packed_reads_[TensorId{i}];  // For resets.
  const size_t page = PageBytes();
  std::vector<bool> kept((bytes_.size() + page - 1) / page);
  const auto keep = [&](std::span<const std::byte> part) {
    if (part.empty()) return;
    const auto first = static_cast<size_t>(part.data() - bytes_.data());
    for (size_t i = first / page; i * page < first + part.size(); ++i) kept[i] = true;
  };
  keep(bytes_.first(bytes_.size() - FindSegment(bytes_).size()));
  for (const auto& [id, surplus] : packed_reads_) {
    if (surplus < 0) keep(model.tensor(id).data);
  }

  void* start = MapAligned(bytes_.size(), PROT_READ | PROT_WRITE, -1);
  if (start == MAP_FAILED) return OutOfMemory("cannot map {} bytes", bytes_.size());
  // Weights that are read in place stream faster from huge pages, which would also fill any gaps.
  if (std::ranges::count(kept, false) < std::ssize(kept) / 32)
    ::madvise(start, bytes_.size(), MADV_HUGEPAGE);
  constexpr size_t kPagesAtOnce = 512;  // So that no large part is in memory twice.
  size_t released = 0;
  for (size_t first = 0, end = 0; first < kept.size(); first = std::max(end, first + 1)) {
    for (end = first; end < kept.size() && kept[end] && end - first < kPagesAtOnce;) ++end;
    if (end == first) continue;
    const auto part = bytes_.first(std::min(end * page, bytes_.size())).subspan(first * page);
    std::byte* copy = static_cast<std::byte*>(start) + first * page;
#ifdef MADV_POPULATE_WRITE
    ::madvise(copy, part.size(), MADV_POPULATE_WRITE);  // One call, in place of a fault per page.
#endif
    std::ranges::copy(part, copy);
    // Reading one page may map many around it, so those between the parts go too.
    if (end - released < kPagesAtOnce) continue;
    ReleasePages(bytes_.first(first * page + part.size()).subspan(released * page));
    released = end;
  }
  if (::mremap(start, bytes_.size(), bytes_.size(), MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.data()) !=
      MAP_FAILED)
    return {};
  const Status status = Failure("detach it");
  ::munmap(start, bytes_.size());
  return status;
}

}  // namespace octavo
