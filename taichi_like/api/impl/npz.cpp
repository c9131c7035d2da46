#include "taichi_like/api/impl/npz.h"

#include <fmt/format.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace taichi_like::detail::api {
namespace {

constexpr std::size_t kPieceBytes = 1 << 30;  // minizip counts in 32 bits
constexpr std::string_view kMagic{"\x93NUMPY\x01\x00", 8};
constexpr std::size_t kAlignment = 64;

void require_written(bool is_done) {
  if (!is_done) throw std::system_error(errno, std::generic_category());
}

void require_sound(bool is_sound, const std::string& cause) {
  if (!is_sound)
    throw BadFile(fmt::format("it is damaged, since {}. Use an earlier checkpoint", cause));
}

std::string npy_header(ir::Type type, std::span<const std::int64_t> shape) {
  std::string extents;
  for (const std::int64_t extent : shape) extents += fmt::format("{}, ", extent);
  std::string text = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({})}}",
                                 type == ir::Type::U1 ? 'b' : ir::name(type).front(),
                                 ir::byte_size(type), extents);
  text.append(kAlignment - 1 - (kMagic.size() + 2 + text.size()) % kAlignment, ' ') += '\n';
  return fmt::format("{}{}{}{}", kMagic, static_cast<char>(text.size()),
                     static_cast<char>(text.size() >> 8), text);
}

}  // namespace

NpzWriter::NpzWriter(const std::filesystem::path& path)
    : zip_(zipOpen64(path.c_str(), APPEND_STATUS_CREATE),
           [](void* zip) { zipClose(zip, nullptr); }) {
  require_written(zip_ != nullptr);
}

void NpzWriter::add_file(const std::string& name, std::string_view start,
                         std::span<const std::byte> rest) {
  constexpr uLong kUtf8Names = 1 << 11;
  require_written(zipOpenNewFileInZip4_64(zip_.get(), name.c_str(), nullptr, nullptr, 0, nullptr, 0,
                                          nullptr, 0, 0, 0, 0, 0, 0, nullptr, 0, 0, kUtf8Names,
                                          1) == ZIP_OK);
  for (const std::span<const std::byte> part : {std::as_bytes(std::span(start)), rest}) {
    for (std::size_t done = 0; done < part.size(); done += kPieceBytes) {
      const auto count = static_cast<unsigned>(std::min(kPieceBytes, part.size() - done));
      require_written(zipWriteInFileInZip(zip_.get(), &part[done], count) == ZIP_OK);
    }
  }
  require_written(zipCloseFileInZip(zip_.get()) == ZIP_OK);
}

void NpzWriter::add_array(const std::string& name, ir::Type type,
                          std::span<const std::int64_t> shape, std::span<const std::byte> data) {
  add_file(name + ".npy", npy_header(type, shape), data);
}

void NpzWriter::finish() { require_written(zipClose(zip_.release(), nullptr) == ZIP_OK); }

NpzReader::NpzReader(const std::filesystem::path& path)
    : zip_(unzOpen64(path.c_str()), [](void* zip) { unzClose(zip); }) {
  std::error_code failure;
  size_ = std::filesystem::file_size(path, failure);
  if (failure) throw BadFile(failure.message());
  if (!zip_) throw BadFile("it is not a checkpoint, or it is cut short or cannot be read");
}

std::string NpzReader::file(const std::string& name) const {
  unz_file_info64 info{};
  require_sound(
      unzLocateFile(zip_.get(), name.c_str(), {}) == UNZ_OK &&
          unzGetCurrentFileInfo64(zip_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK,
      fmt::format("`{}` is missing", name));
  if (info.compression_method != 0)
    throw BadFile("it has been packed again with compression: unzip it, and pack it with `zip -0`");
  const std::string mismatch = fmt::format("`{}` does not match its checksum", name);
  require_sound(info.uncompressed_size <= size_ && unzOpenCurrentFile(zip_.get()) == UNZ_OK,
                mismatch);
  std::string bytes(info.uncompressed_size, '\0');
  for (std::size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const auto count = static_cast<int>(std::min(kPieceBytes, bytes.size() - done));
    require_sound(unzReadCurrentFile(zip_.get(), &bytes[done], count) == count, mismatch);
  }
  require_sound(unzCloseCurrentFile(zip_.get()) == UNZ_OK, mismatch);
  return bytes;
}

std::string NpzReader::array(const std::string& name, std::size_t bytes) const {
  std::string whole = file(name + ".npy");
  // The header ends with the first line break after its opening brace.
  const std::size_t start = whole.find('\n', whole.find("{'descr'")) + 1;
  require_sound(start > 0 && whole.size() - start == bytes,
                fmt::format("`{}` is not the array that the manifest describes", name));
  return std::move(whole.erase(0, start));
}

}  // namespace taichi_like::detail::api
