#include "codegen/analysis/values.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "codegen/ir/atomics.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Whether the buffer may be written between two loads. If a loop starts between them, all of its
// body counts, because a write after the second load precedes it in the next iteration.
bool may_be_written_between(const Module& m, Id first, Id second) {
  Id end = second;
  for (Id id = first; id < end; ++id) {
    if (repeats(m.op(id)) && id < second) end = std::max(end, m[id].ref);
    if (m.op(id) == Op::Call) return true;
    if ((m.op(id) == Op::Store || m.op(id) == Op::Atomic) &&
        (m[id].ref == m[first].ref || m.buffer(m[id].ref).may_alias)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Uses::Uses(const Module& module) : module_(module), used_(module.size()) {
  for (Id id = 0; id < module.size(); ++id) {
    for (const Id operand : module.operands(id)) used_[operand] = true;
    // A swap cannot be merged or deferred, just like an atomic whose old value is wanted.
    if (is_swap(module[id])) used_[module.result(id, 0)] = true;
  }
}

bool Uses::any_result_used(Id id) const {
  const auto first = used_.begin() + module_.result(id, 0);
  return std::any_of(first, first + module_[id].count, std::identity());
}

bool only_accumulate(const Module& m, Ids accesses, const Uses& uses) {
  return std::ranges::all_of(accesses, [&](Id id) {
    return m.op(id) == Op::Atomic && m[id].combine == m[accesses.front()].combine &&
           !uses.any_result_used(id);
  });
}

bool are_apart(const Module& m, Id a, Id b, const std::function<bool(Id)>& is_fixed) {
  const Access x = m.access(a);
  const Access y = m.access(b);
  const auto p = m.integer(x.component);
  const auto q = m.integer(y.component);
  if (p && q && (*p + x.count <= *q || *q + y.count <= *p)) return true;
  for (std::size_t axis = 0; axis < x.indices.size(); ++axis) {
    const Shifted i = peel(m, x.indices[axis]);
    const Shifted j = peel(m, y.indices[axis]);
    if (i.root == j.root && i.offset != j.offset && (i.root == kNoId || is_fixed(i.root)))
      return true;
  }
  return false;
}

Shifted peel(const Module& m, Id index) {
  constexpr std::int64_t kLimit = 1 << 20;
  if (const auto value = m.integer(index)) return {kNoId, *value};
  if (m.op(index) == Op::Add && (m.type(index) == Type::I32 || m.type(index) == Type::I64)) {
    const auto offset = m.integer(m.operand(index, 1));
    if (offset && -kLimit < *offset && *offset < kLimit) return {m.operand(index, 0), *offset};
  }
  return {index, 0};
}

std::optional<std::int64_t> constant_extent(const Module& m, Id loop, std::size_t axis) {
  const auto begin = m.integer(m.operand(loop, 2 * axis));
  const auto end = m.integer(m.operand(loop, 2 * axis + 1));
  std::int64_t extent = 0;
  if (!begin || !end || __builtin_sub_overflow(*end, *begin, &extent)) return std::nullopt;
  return std::max<std::int64_t>(extent, 0);
}

std::optional<std::int64_t> constant_trips(const Module& m, Id loop) {
  if (m.op(loop) == Op::While) return std::nullopt;
  std::int64_t trips = 1;
  for (std::size_t axis = 0; axis < m.rank(loop); ++axis) {
    const auto extent = constant_extent(m, loop, axis);
    if (!extent || __builtin_mul_overflow(trips, *extent, &trips)) return std::nullopt;
  }
  return trips;
}

bool are_same_value(const Module& m, Id a, Id b) {
  constexpr std::size_t kMaxPairs = 2000;
  std::set<std::pair<Id, Id>> seen;
  for (std::vector pending{std::pair(a, b)}; !pending.empty();) {
    Id x = std::min(pending.back().first, pending.back().second);
    Id y = std::max(pending.back().first, pending.back().second);
    pending.pop_back();
    if (x == y || !seen.emplace(x, y).second) continue;
    if (m.op(x) != m.op(y) || m.type(x) != m.type(y) || seen.size() > kMaxPairs) return false;
    if (m.op(x) == Op::Result) {
      if (x - m[x].ref != y - m[y].ref) return false;
      x = m[x].ref;
      y = m[y].ref;
      if (m.op(x) != Op::Load || m.op(y) != Op::Load || m[x].ref != m[y].ref ||
          may_be_written_between(m, x, y)) {
        return false;
      }
    } else if (!is_pure(m.op(x)) || is_ambient(m.op(x))) {
      return false;
    }
    for (std::size_t k = 0; k < m[x].operand_count; ++k)
      pending.emplace_back(m.operand(x, k), m.operand(y, k));
  }
  return true;
}

bool divides_by_unknown_integer(const Module& m, Id id) {
  const Op op = m.op(id);
  return (op == Op::Div || op == Op::Rem || op == Op::FloorDiv || op == Op::Mod) &&
         is_integer(m.type(id)) && !m.constant(m.operand(id, 1));
}

bool has_op(const Module& m, Id owner, Op op) {
  const auto inside = std::span(m.instructions).subspan(owner + 1, m[owner].ref - owner);
  return std::ranges::find(inside, op, &Instruction::op) != inside.end();
}

bool may_fail(const Module& m, Id owner) {
  const auto inside = std::span(m.instructions).subspan(owner + 1, m[owner].ref - owner);
  return std::ranges::any_of(inside, [&](const Instruction& at) {
    return at.op == Op::Call ||
           (at.op == Op::Report && m.signature.messages[at.ref].kind == Message::Kind::Failure);
  });
}

std::vector<bool> written_buffers(const Module& m, Id owner) {
  std::vector<bool> written(m.signature.buffers.size());
  for (Id id = owner; id < m[owner].ref; ++id) {
    if (m.op(id) == Op::Store || m.op(id) == Op::Atomic) written[m[id].ref] = true;
  }
  return written;
}

bool has_cold_side(const Module& m, Id id) {
  return m.op(id) == Op::If && m.op(m.operand(id, 0)) == Op::Likely;
}

Id hot_length(const Module& m, Id owner) {
  Id length = m[owner].ref - owner;
  for (Id id = owner; id < m[owner].ref; ++id) {
    if (has_cold_side(m, id)) length -= m[id].ref - m.second_region(id).begin;
  }
  return length;
}

double estimate_cost(const Module& m, Range region) {
  double cost = 0;
  for (Id id = region.begin; id < region.end; id = m.next(id)) {
    const Op op = m.op(id);
    cost += info(op).cost * (is_access(op) ? static_cast<double>(m[id].count) : 1.0);
    if (!is_region(op)) continue;
    double inside = estimate_cost(m, m.first_region(id));
    if ((op == Op::If && !has_cold_side(m, id)) || op == Op::While)
      inside += estimate_cost(m, m.second_region(id));
    const std::int64_t trips = is_loop(op) ? constant_trips(m, id).value_or(kUnknownTrips) : 1;
    cost += inside * static_cast<double>(trips);
  }
  return cost;
}

bool is_speculable(const Module& m, Range region, double max_cost) {
  double cost = 0;
  for (Id id = region.begin; id < region.end && cost <= max_cost; ++id) {
    const Op op = m.op(id);
    if (!is_pure(op) && op != Op::If && info(op).form != Form::Marker) return false;
    cost += info(op).cost;
  }
  return cost <= max_cost;
}

std::vector<bool> locals_in_memory(const Module& m) {
  constexpr std::uint32_t kMaxSelectChain = 16;
  std::vector<bool> in_memory(m.size());
  for (Id id = 0; id < m.size(); ++id) {
    if (m.op(id) != Op::Get && m.op(id) != Op::Set && m.op(id) != Op::Update) continue;
    const Id local = m.operand(id, 0);
    if (m[local].count > kMaxSelectChain && !m.constant(m.operand(id, 1))) in_memory[local] = true;
  }
  return in_memory;
}

}  // namespace taichi_like::codegen
