#include "data/npz.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "data/npy.h"
#include "support/error.h"
#include "support/file.h"

namespace octavo {
namespace {

constexpr size_t kChunkBytes = 1 << 16;
constexpr std::string_view kSuffix = ".npy";

using Entry = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

std::string DescribeZipError(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

// The state behind a libzip source that a new archive is written into.
struct ArchiveSink {
  DataFile file;
  int64_t position = 0;
  zip_error_t error = {};
};

zip_int64_t Serve(void* state, void* data, zip_uint64_t size, zip_source_cmd_t command) {
  ArchiveSink& sink = *static_cast<ArchiveSink*>(state);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:  // This is how a source says that there is no archive yet.
      zip_error_set(&sink.error, ZIP_ER_READ, ENOENT);
      return -1;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&sink.error, data, size);
    case ZIP_SOURCE_WRITE: {
      const ssize_t count = ::pwrite(sink.file.descriptor(), data, size, sink.position);
      if (count != static_cast<ssize_t>(size)) {
        zip_error_set(&sink.error, ZIP_ER_WRITE, count < 0 ? errno : ENOSPC);
        return -1;
      }
      sink.position += count;
      return count;
    }
    case ZIP_SOURCE_SEEK_WRITE:
      sink.position =
          zip_source_seek_compute_offset(sink.position, sink.file.size(), data, size, &sink.error);
      return sink.position < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE: return sink.position;
    default: return 0;
  }
}

bool AddEntry(zip_t* archive, const DataFile& file) {
  std::FILE* stream = ::fdopen(::dup(file.descriptor()), "rb");
  if (stream == nullptr) return false;
  std::rewind(stream);
  zip_source_t* source = zip_source_filep(archive, stream, 0, -1);  // It closes the stream.
  const std::string name = file.name() + std::string(kSuffix);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  constexpr zip_uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) == 0;
}

void CopyTo(const std::filesystem::path& path, const DataFile& file) {
  std::string chunk;
  uint64_t offset = 0;
  WriteFile(path, [&] {
    chunk = file.ReadText(offset, kChunkBytes);
    offset += chunk.size();
    return std::as_bytes(std::span(chunk));
  });
}

}  // namespace

bool IsNpzFile(const DataFile& file) {
  const std::string start = file.ReadText(0, 4);
  return start == "PK\x03\x04" || start == "PK\x05\x06";
}

NpzReader::NpzReader(const DataFile& file) : name_(file.name()) {
  int code = 0;
  const int descriptor = ::dup(file.descriptor());
  zip_t* archive = zip_fdopen(descriptor, 0, &code);
  if (archive == nullptr) {
    ::close(descriptor);
    throw Error("{}: the .npz file is cut short or damaged: {}", name_, DescribeZipError(code));
  }
  archive_.reset(archive, zip_discard);
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* entry = zip_get_name(archive, i, 0);
    const std::string_view name = entry == nullptr ? "" : entry;
    if (name.ends_with(kSuffix)) keys_.emplace_back(name.substr(0, name.size() - kSuffix.size()));
  }
  if (keys_.empty()) throw Error("{}: the zip archive holds no NumPy arrays", name_);
}

bool NpzReader::contains(const std::string& key) const {
  return std::ranges::find(keys_, key) != keys_.end();
}

Array NpzReader::Open(const std::string& key) const {
  const std::string name = fmt::format("{}['{}']", name_, key);
  const std::string entry_name = key + std::string(kSuffix);
  const Entry entry(zip_fopen(archive_.get(), entry_name.c_str(), 0), zip_fclose);
  zip_stat_t info;
  if (!entry || zip_stat(archive_.get(), entry_name.c_str(), 0, &info) != 0) {
    throw Error("{}: cannot read: {}", name, zip_strerror(archive_.get()));
  }
  if (info.size > kMaxUnpackedBytes) {
    throw Error("{}: it unpacks to {} bytes, and the limit is {}; use an .npy file", name,
                info.size, kMaxUnpackedBytes);
  }
  DataFile unpacked = DataFile::Scratch(name);
  std::vector<std::byte> chunk(kChunkBytes);
  uint64_t total = 0;
  while (const zip_int64_t count = zip_fread(entry.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw Error("{}: it is damaged: {}", name, zip_file_strerror(entry.get()));
    if (total + count > info.size) throw Error("{}: it is damaged: longer than it claims", name);
    unpacked.Append(std::span(chunk).first(count));
    if (total == 0 && !IsNpyFile(unpacked)) break;  // No need to unpack the rest to refuse it.
    total += count;
  }
  return OpenNpy(unpacked);
}

bool NpzReader::IsWritten() const {
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const Entry entry(zip_fopen_index(archive_.get(), i, 0), zip_fclose);
    std::string start(kWrittenHeaderLimit, '\0');
    if (!entry || zip_fread(entry.get(), start.data(), start.size()) < 0 || !IsWrittenNpy(start))
      return false;
  }
  return true;
}

void NpzWriter::Add(const std::string& key, ElementType type, const Extents& shape) {
  const std::string header = NpyHeader(type, shape);
  files_.push_back(DataFile::Scratch(key));
  files_.back().Append(std::as_bytes(std::span(header)));
}

void NpzWriter::Append(size_t array, std::span<const std::byte> elements) {
  files_[array].Append(elements);
}

void NpzWriter::Write(const std::filesystem::path& path) const {
  ArchiveSink sink{DataFile::Scratch(path.string())};
  zip_source_t* source = zip_source_function_create(Serve, &sink, nullptr);
  zip_t* archive = zip_open_from_source(source, ZIP_CREATE, nullptr);
  if (archive == nullptr) {
    zip_source_free(source);
    throw Error("{}: cannot start a zip archive", path.string());
  }
  const auto add = [&](const DataFile& file) { return AddEntry(archive, file); };
  if (!std::ranges::all_of(files_, add) || zip_close(archive) != 0) {
    const std::string cause = zip_strerror(archive);
    zip_discard(archive);
    throw Error("{}: cannot write: {}", path.string(), cause);
  }
  CopyTo(path, sink.file);
}

void NpzWriter::WriteArray(size_t array, const std::filesystem::path& path) const {
  CopyTo(path, files_[array]);
}

}  // namespace octavo
