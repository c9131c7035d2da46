#include "taichi_like/core/autodiff/foreign_copies.h"

#include <cstring>
#include <string_view>
#include <vector>

#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

std::string_view bytes_at(runtime::Address start, ByteRange range) {
  return {reinterpret_cast<const char*>(runtime::host_pointer(start)), range.end - range.begin};
}

std::size_t checksum_of(ByteRange range) {
  return std::hash<std::string_view>()(bytes_at(range.begin, range));
}

}  // namespace

ArrayView ForeignCopy::stand_in_for(const ArrayView& view) const {
  ArrayView moved = view;
  moved.data = runtime::host_pointer(runtime::address_of(view.data) + (start - range.begin));
  return moved;
}

ForeignCopy ForeignCopies::copy_of(ByteRange range, bool on_host, runtime::Address source) const {
  const std::size_t bytes = range.end - range.begin;
  const std::size_t skew = range.begin % ir::kAlignedBytes;
  if (on_host && context_.cuda() != nullptr) {
    const auto memory = std::make_shared<std::vector<std::byte>>(skew + bytes);
    std::memcpy(memory->data() + skew, runtime::host_pointer(source), bytes);
    return {range, on_host, memory, runtime::address_of(memory->data()) + skew};
  }
  const auto memory = context_.device().allocate_uninitialized(
      skew + bytes, "a tape's copies of another library's arrays");
  context_.device().copy(memory->address() + skew, source, bytes);
  context_.device().flush();  // before the other library changes the source
  return {range, on_host, memory, memory->address() + skew};
}

std::shared_ptr<const ForeignCopy> ForeignCopies::take(ByteRange range, bool on_host,
                                                       std::uint64_t version) {
  Last& last = last_[{range.begin, range.end}];
  const auto is_current = [&] {
    if (version != 0) return version == last.version;
    return on_host && bytes_at(last.copy->start, range) == bytes_at(range.begin, range);
  };
  if (!last.copy || !is_current())
    last = {std::make_shared<ForeignCopy>(copy_of(range, on_host, range.begin)), version};
  return last.copy;
}

ForeignCopy ForeignCopies::duplicate(const ForeignCopy& copy) const {
  return copy_of(copy.range, copy.on_host, copy.start);
}

void ForeignCopies::watch(ByteRange range, bool is_watched) {
  auto next = watched_.upper_bound(range.begin);
  while (next != watched_.end() && next->second.range.intersects(range))
    next = watched_.erase(next);
  // In a capture the kernel has not run, and the capture detects host writes itself.
  if (!is_watched || Recording::current()) return;
  const Watched& watched = watched_[range.end] = {range, checksum_of(range)};
  // All zeros is too common to be evidence of a copy.
  if (bytes_at(range.begin, range).find_first_not_of('\0') != std::string_view::npos)
    outputs_[range.end - range.begin].insert(watched.checksum);
}

bool ForeignCopies::has_become_output(ByteRange range) {
  const auto alike = outputs_.find(range.end - range.begin);
  if (alike == outputs_.end()) return false;
  const std::size_t now = checksum_of(range);
  std::size_t& before = inputs_.try_emplace({range.begin, range.end}, now).first->second;
  return std::exchange(before, now) != now && alike->second.contains(now);
}

bool ForeignCopies::has_changed(ByteRange range) const {
  for (auto next = watched_.upper_bound(range.begin);
       next != watched_.end() && next->second.range.intersects(range); ++next) {
    if (checksum_of(next->second.range) != next->second.checksum) return true;
  }
  return false;
}

void ForeignCopies::clear() {
  last_.clear();
  watched_.clear();
  outputs_.clear();
  inputs_.clear();
}

}  // namespace taichi_like::detail
