#include "codegen/targets/cpu/prefetch.h"

#include <algorithm>

#include "codegen/llvm/memory.h"
#include "codegen/targets/cpu/costs.h"

namespace taichi_like::codegen::cpu {

using namespace ir;

namespace {

// The cache lines that one vector of the access spans, rounded to nearest.
std::int64_t lines_per_vector(const Emission& e, Id access) {
  const std::int64_t stride = e.variance.stride(e.m.operand(access, 0)).value_or(0);
  return ((stride * byte_size(e.m.type(access)) * e.lanes.width()) + (kCacheLineBytes / 2)) /
         kCacheLineBytes;
}

bool streams(const Emission& e, Id access) {
  const Buffer& buffer = e.m.buffer(e.m[access].ref);
  const std::int64_t lines = lines_per_vector(e, access);
  if (lines <= 0 || lines > kMaxPrefetchedLines) return false;
  if (buffer.kind == BufferKind::Array) return lines > 1;
  return span_of(buffer) * byte_size(buffer.type) >
         (lines > 1 ? kCachedBytes : kSurelyUncachedBytes);
}

}  // namespace

Prefetcher::Prefetcher(Emission& e) : e_(e) {
  if (e.lanes.width() == 1) return;
  const Module& m = e.m;
  for (Id id = e.task.loop + 1; id < m[e.task.loop].ref; ++id) {
    if (is_loop(m.op(id))) id = m[id].ref;
    if (!is_access(m.op(id)) || !streams(e, id)) continue;
    Id& leader = leaders_.try_emplace(m[id].ref, id).first->second;
    if (m.integer(m.operand(id, 1)) > m.integer(m.operand(leader, 1))) leader = id;
  }
  // Non-temporal stores are slower if their line is cached, so their buffers are not prefetched.
  std::erase_if(leaders_, [&](const auto& entry) { return e.outgrows_cache(entry.first); });
}

void Prefetcher::before(Id access) const {
  const auto found = leaders_.find(e_.m[access].ref);
  if (found == leaders_.end() || found->second != access) return;
  llvm::IRBuilder<>& b = e_.b;
  for (const Place& place : Place::of(e_, access)) {
    Value* address = place.address();
    for (std::int64_t line = 0; line < lines_per_vector(e_, access); ++line) {
      b.CreateIntrinsic(
          llvm::Intrinsic::prefetch, {address->getType()},
          {b.CreatePtrAdd(address, b.getInt64(kPrefetchDistanceBytes + (line * kCacheLineBytes))),
           b.getInt32(0), b.getInt32(3), b.getInt32(1)});
    }
  }
}

}  // namespace taichi_like::codegen::cpu
