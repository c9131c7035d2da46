// Checkpoints in the format of Python's ti.save, so that either front end opens the other's files.
#pragma once

#include <cstring>
#include <filesystem>
#include <string>

#include "taichi_like/api/errors.h"
#include "taichi_like/api/structs.h"

namespace taichi_like::checkpoint {

// A file is damaged, cannot be written, or does not suit the entries.
class FileError : public Error {
 public:
  using Error::Error;
};

// A dense field, a field of structs, an ndarray or a number, under a name.
class Entry {
 public:
  template <class Grid>
    requires requires(const Grid& grid) { detail::api::leaves_of(grid); }
  Entry(std::string name, const Grid& grid)
      : name_(std::move(name)), leaves_(detail::api::leaves_of(grid)) {}

  // A variable is referred to, so it must outlive the entry. A constant can only be saved.
  template <class T>
    requires std::is_arithmetic_v<std::remove_cvref_t<T>>
  Entry(std::string name, T&& number)
      : name_(std::move(name)), type_(detail::api::type_of<std::remove_cvref_t<T>>()) {
    static_assert(detail::api::Number<std::remove_cvref_t<T>> && sizeof(T) <= sizeof(constant_));
    std::memcpy(&constant_, &number, sizeof(T));
    if constexpr (std::is_lvalue_reference_v<T>) current_ = &number;
    if constexpr (std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>)
      variable_ = &number;
  }

 private:
  friend class Transfer;

  std::string name_;
  std::vector<detail::api::Leaf> leaves_;  // none for a number
  detail::api::Type type_ = detail::api::Type::kNone;
  std::uint64_t constant_ = 0;
  const void* current_ = nullptr;  // for a named number
  void* variable_ = nullptr;
};

// Writes the entries, with their derivatives and the state of random(). If that fails, an earlier
// file stays whole.
TAICHI_LIKE_API void save(const Context& context, const std::filesystem::path& path,
                          const std::vector<Entry>& entries,
                          detail::api::Where where = detail::api::Where::current());

// Fills the entries from the file's of the same names. If the file does not suit, nothing changes.
TAICHI_LIKE_API void load(const Context& context, const std::filesystem::path& path,
                          const std::vector<Entry>& entries,
                          detail::api::Where where = detail::api::Where::current());

}  // namespace taichi_like::checkpoint
