#include "codegen/driver/disk_cache.h"

#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "codegen/digest.h"

// The linker puts this at the ELF header of the program or library that holds this code.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace taichi_like::codegen {
namespace {

namespace fs = std::filesystem;

// The folder may be one that Taichi uses too, so only files with this in their name are ours.
constexpr std::string_view kSuffix = ".taichi_like";
constexpr int kTrimsPerFill = 8;

// The linker's hash of this very build; empty if it made none.
std::string build_id() {
  const auto* image = reinterpret_cast<const char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(image + __ehdr_start.e_phoff),
                           __ehdr_start.e_phnum);
  // A wheel's repair moves the notes, so that their offset in the file is not their address.
  const auto* base = image - std::ranges::find(segments, PT_LOAD, &ElfW(Phdr)::p_type)->p_vaddr;
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    for (std::size_t at = segment.p_vaddr; at < segment.p_vaddr + segment.p_filesz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(base + at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) return {base + at, note.n_descsz};
      at += padded(note.n_descsz);
    }
  }
  return {};
}

fs::path users_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "taichi_like";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/taichi_like" : fs::path();
}

// It covers the name too, so that a file under the wrong name is a miss.
std::string checksum(const fs::path& file, std::string_view code) {
  return digest(file.filename().string().append(code));
}

}  // namespace

DiskCache::DiskCache(fs::path folder, std::uint64_t max_bytes)
    : folder_(std::move(folder)),
      build_(build_id()),
      max_bytes_(max_bytes),
      untrimmed_bytes_(max_bytes) {
  std::error_code ignored;
  folder_ = folder_.empty() ? users_folder() : fs::absolute(folder_, ignored);
  if (build_.empty()) folder_.clear();
}

fs::path DiskCache::file_for(std::string_view key) const {
  return folder_ / digest(build_ + std::string(key)).append(kSuffix);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = file_for(key);
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);  // it fails for all but a regular file
  if (error || size < kDigestLength || size > max_bytes_) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));
  std::string code = entry.substr(kDigestLength);
  if (!entry.starts_with(checksum(path, code))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return code;
}

void DiskCache::store(std::string_view key, std::string_view code) {
  if (folder_.empty()) return;
  const fs::path path = file_for(key);
  const std::string entry = checksum(path, code).append(code);
  std::error_code error;
  fs::create_directories(folder_, error);
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0) return;
  const bool written = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !written || std::rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
  untrimmed_bytes_ += entry.size();
  if (untrimmed_bytes_ > max_bytes_ / kTrimsPerFill) trim();
}

// Drops the entries used longest ago, leaving room for what is written before the next look.
void DiskCache::trim() {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().filename().string().find(kSuffix) != kDigestLength) continue;
    std::error_code gone;
    Entry entry{file->last_write_time(gone), file->file_size(gone), file->path()};
    if (!gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uint64_t total = max_bytes_ / kTrimsPerFill;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) fs::remove(entry.path, error);
  }
  untrimmed_bytes_ = 0;
}

}  // namespace taichi_like::codegen
