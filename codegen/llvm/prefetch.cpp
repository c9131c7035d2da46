#include "codegen/llvm/prefetch.h"

#include <algorithm>

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr std::int64_t kLineBytes = 64;
constexpr std::int64_t kAheadBytes = 2048;
constexpr std::int64_t kMinLines = 2;
constexpr std::int64_t kMaxLines = 16;
constexpr std::int64_t kCachedBytes = 2 << 20;  // a smaller field is probably at hand

std::int64_t lines_per_vector(const Emission& e, Id access) {
  return e.variance.stride(e.m.operand(access, 0)).value_or(0) * byte_size(e.m.type(access)) *
         e.lanes.width() / kLineBytes;
}

bool streams(const Emission& e, Id access) {
  const Buffer& buffer = e.m.buffer(e.m[access].ref);
  const std::int64_t lines = lines_per_vector(e, access);
  return kMinLines <= lines && lines <= kMaxLines &&
         (buffer.kind == BufferKind::Array ||
          span_of(buffer) * byte_size(buffer.type) > kCachedBytes);
}

}  // namespace

Prefetcher::Prefetcher(Emission& e) : e_(e) {
  if (e.unit.target.gpu || e.lanes.width() == 1) return;
  const Module& m = e.m;
  for (Id id = e.task.loop + 1; id < m[e.task.loop].ref; ++id) {
    if (is_loop(m.op(id))) id = m[id].ref;
    if (!is_access(m.op(id)) || !streams(e, id)) continue;
    Id& leader = leaders_.try_emplace(m[id].ref, id).first->second;
    if (m.integer(m.operand(id, 1)) > m.integer(m.operand(leader, 1))) leader = id;
  }
}

void Prefetcher::before(Id access) const {
  const auto found = leaders_.find(e_.m[access].ref);
  if (found == leaders_.end() || found->second != access) return;
  llvm::IRBuilder<>& b = e_.b;
  for (const Place& place : Place::of(e_, access)) {
    Value* address = place.address();
    for (std::int64_t line = 0; line < lines_per_vector(e_, access); ++line) {
      b.CreateIntrinsic(llvm::Intrinsic::prefetch, {address->getType()},
                        {b.CreatePtrAdd(address, b.getInt64(kAheadBytes + (line * kLineBytes))),
                         b.getInt32(0), b.getInt32(3), b.getInt32(1)});
    }
  }
}

}  // namespace taichi_like::codegen
