#include "codegen/analysis/cooperation.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

bool touches_shared_array(const Module& m, Id id) {
  return is_access(m.op(id)) && m.buffer(m[id].ref).kind == BufferKind::Shared;
}

}  // namespace

bool is_cooperative(const Module& m, Id owner) {
  for (Id id = owner; id < m[owner].ref; ++id) {
    if (m.op(id) == Op::Simt || touches_shared_array(m, id)) return true;
  }
  return false;
}

SharedLayout::SharedLayout(const Module& m, Id task) {
  for (Id id = task; id < m[task].ref; ++id) {
    if (!touches_shared_array(m, id) || !offsets.try_emplace(m[id].ref, bytes).second) continue;
    const Buffer& array = m.buffer(m[id].ref);
    const std::int64_t size = span_of(array) * byte_size(array.type);
    bytes += (size + kAlignedBytes - 1) / kAlignedBytes * kAlignedBytes;
  }
}

}  // namespace taichi_like::codegen
