// Snapshots and checksums of foreign arrays, which belong to other libraries. The host may change
// or free those at any time without telling us.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::detail {

// A snapshot of a range of bytes.
struct ForeignCopy {
  ByteRange range;
  bool on_host = true;
  std::shared_ptr<void> memory;
  runtime::Address start = 0;  // has the same alignment as `range.begin`

  // `view`, redirected to this copy. Only the part of it that lies in `range` may be accessed.
  ArrayView stand_in_for(const ArrayView& view) const;
};

// The caller must hold the launch mutex.
class ForeignCopies {
 public:
  explicit ForeignCopies(Context& context) : context_(context) {}

  // Takes a snapshot, or reuses the last one if the bytes are unchanged. A non-zero `version`
  // decides that without comparing them.
  std::shared_ptr<const ForeignCopy> take(ByteRange range, bool on_host, std::uint64_t version);
  // A private copy of a snapshot, which a kernel may write.
  ForeignCopy duplicate(const ForeignCopy& copy) const;

  // Call after a kernel writes a range. If `is_watched`, has_changed() then detects host writes to
  // it.
  void watch(ByteRange range, bool is_watched);
  bool has_changed(ByteRange range) const;
  // Whether a range has changed since the last such call, and now equals some watched kernel
  // output. That means that the host has copied that output into it.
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
  std::map<runtime::Address, Watched> watched_;           // keyed by the end of each range
  std::map<std::size_t, std::set<std::size_t>> outputs_;  // checksums of watched outputs, by size
  std::map<std::pair<runtime::Address, runtime::Address>, std::size_t> inputs_;
};

}  // namespace taichi_like::detail
