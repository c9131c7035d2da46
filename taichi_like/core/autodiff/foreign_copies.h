// Copies of other libraries' arrays, which the host may change or free at any time without a word.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::detail {

// What some bytes held at one time.
struct ForeignCopy {
  ByteRange range;
  bool on_host = true;
  std::shared_ptr<void> memory;
  runtime::Address start = 0;  // aligned as the range is

  // The array, of which it holds a part, as if all of it lay in the copy.
  ArrayView stand_in_for(const ArrayView& view) const;
};

// It needs the launch mutex.
class ForeignCopies {
 public:
  explicit ForeignCopies(Context& context) : context_(context) {}

  // Gives the last copy again if the bytes are the same: by `version`, where that is not 0.
  std::shared_ptr<const ForeignCopy> take(ByteRange range, bool on_host, std::uint64_t version);
  // One that a kernel may write.
  ForeignCopy duplicate(const ForeignCopy& copy) const;

  // For after a kernel's write to the host's memory, which `is_watched` from now on or not.
  void watch(ByteRange range, bool is_watched);
  bool has_changed(ByteRange range) const;
  // Whether the host's memory has changed since the last such call, to what a watched write left.
  bool has_become_output(ByteRange range);
  void clear();

 private:
  struct Last {
    std::shared_ptr<const ForeignCopy> copy;
    std::uint64_t version = 0;
  };
  struct Watched {
    ByteRange range;
    std::size_t checksum;
  };

  ForeignCopy copy_of(ByteRange range, bool on_host, runtime::Address source) const;

  Context& context_;
  std::map<std::pair<runtime::Address, runtime::Address>, Last> last_;
  std::map<runtime::Address, Watched> watched_;           // by the end of its range
  std::map<std::size_t, std::set<std::size_t>> outputs_;  // checksums, by size
  std::map<std::pair<runtime::Address, runtime::Address>, std::size_t> inputs_;
};

}  // namespace taichi_like::detail
