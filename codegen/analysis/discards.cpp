#include "codegen/analysis/discards.h"

#include <algorithm>
#include <limits>

namespace taichi_like::codegen {

using namespace ir;

bool may_discard(const Module& m, Id id, std::size_t operand) {
  if (m.op(id) == Op::Select) return operand != 0;
  return m.type(id) == Type::U1 && (m.op(id) == Op::And || m.op(id) == Op::Or);
}

std::vector<bool> find_unconditional_uses(const Module& m) {
  std::vector<int> depths(m.size());
  int depth = 0;
  for (Id id = 0; id < m.size(); ++id) {
    depths[id] = depth;
    if (m.op(id) == Op::If) ++depth;
    if (m.op(id) == Op::Yield && m.op(m[id].ref) == Op::If && m[m[id].ref].ref == id) --depth;
  }
  std::vector<int> shallowest(m.size(), std::numeric_limits<int>::max());
  std::vector<bool> is_always_used(m.size());
  for (Id id = m.size(); id-- > 0;) {
    is_always_used[id] = shallowest[id] <= depths[id];
    const int use = is_pure(m.op(id)) || m.op(id) == Op::Poison ? shallowest[id] : depths[id];
    for (std::size_t k = 0; k < m[id].operand_count; ++k) {
      int& known = shallowest[m.operand(id, k)];
      if (!may_discard(m, id, k)) known = std::min(known, use);
    }
  }
  return is_always_used;
}

}  // namespace taichi_like::codegen
