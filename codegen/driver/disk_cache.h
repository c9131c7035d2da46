// Compiled kernels, kept between runs. Whatever goes wrong with the folder or an entry is a miss.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace taichi_like::codegen {

// Safe among threads and processes: an entry is written under another name and renamed, and has a
// checksum.
class DiskCache {
 public:
  // An empty folder means the user's own cache folder. It is made when it is first written.
  DiskCache(std::filesystem::path folder, std::uint64_t max_bytes);

  // `key` says everything that decides the code, apart from this build of the compiler.
  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view code);

 private:
  std::filesystem::path file_for(std::string_view key) const;
  void trim();

  std::filesystem::path folder_;  // empty if there can be no cache
  std::string build_;
  std::uint64_t max_bytes_;
  std::atomic<std::uint64_t> untrimmed_bytes_;  // written since the folder was last measured
};

}  // namespace taichi_like::codegen
