// An uncompressed .npz file: a zip archive of NumPy arrays.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "codegen/ir/type.h"

namespace taichi_like::detail::api {

// Its text completes "cannot load the file:".
class BadFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws std::system_error if a write fails.
class NpzWriter {
 public:
  explicit NpzWriter(const std::filesystem::path& path);

  void add_file(const std::string& name, std::string_view start,
                std::span<const std::byte> rest = {});
  void add_array(const std::string& name, ir::Type type, std::span<const std::int64_t> shape,
                 std::span<const std::byte> data);
  void finish();

 private:
  std::unique_ptr<void, void (*)(void*)> zip_;
};

// Each read compares the member with its checksum. Throws BadFile.
class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path);

  std::string file(const std::string& name) const;
  // The scalars, which must take so many bytes.
  std::string array(const std::string& name, std::size_t bytes) const;

 private:
  std::unique_ptr<void, void (*)(void*)> zip_;
  std::uintmax_t size_ = 0;
};

}  // namespace taichi_like::detail::api
