#include "codegen/analysis/row_walks.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/analysis/carried_reductions.h"
#include "codegen/analysis/locality.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr Id kMaxWalkLength = 300;

bool may_walk(const Module& m, Id loop) {
  return m.op(loop) == Op::For && m[loop].ref - loop <= kMaxWalkLength &&
         is_innermost_for(m, loop) && m.lanes(loop).width == 1 && is_long_axis(m, loop, 0);
}

bool stays_or_walks(const Module& m, const Variance& along, Id id) {
  const Access access = m.access(id);
  const Buffer& buffer = m.buffer(access.buffer);
  for (std::uint32_t axis = 0; axis < access.indices.size(); ++axis) {
    const auto stride = along.stride(access.indices[axis]);
    if (stride != 0 && (!stride || std::abs(*stride) > 1 || is_far_axis(buffer, axis)))
      return false;
  }
  return !buffer.strided && buffer.digits.size() <= buffer.rank &&
         along.is_uniform(access.component);
}

// Whether an atomic updates consecutive scalars of a thread-private buffer, and so is just a load
// and a store.
bool updates_along_row(const Module& m, Id loop, const Variance& along, Id atomic) {
  const Access access = m.access(atomic);
  if (m[atomic].strategy != Strategy::Private || access.indices.empty() ||
      along.is_uniform(access.indices.back()) ||
      !along.all_uniform(access.indices.first(access.indices.size() - 1))) {
    return false;
  }
  const Range body = m.first_region(loop);
  bool is_unconditional = false;
  for (Id id = body.begin; id < body.end; id = m.next(id)) is_unconditional |= id == atomic;
  for (Id id = body.begin; id < body.end; ++id) {
    if (id != atomic && is_access(m.op(id)) && m[id].ref == access.buffer) return false;
  }
  return is_unconditional && stays_or_walks(m, along, atomic);
}

bool has_vector_instruction(const Module& m, Id id) {
  const Op op = m.op(id);
  return is_pure(op) && !is_library_call(op) && !divides_by_unknown_integer(m, id);
}

// Whether a load may read what an earlier iteration stored, as in b[i, j] = f(b[i, j - 1]) or in a
// sum that is kept in memory.
bool reads_an_earlier_iteration(const Module& m, Id loop, Id load) {
  const Ids read = m.access(load).indices;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (m.op(id) != Op::Store || m[id].ref != m[load].ref) continue;
    const Ids stored = m.access(id).indices;
    const auto is_apart = [&](Id a, Id b) {
      return a != b && !m.contains(loop, a) && !m.contains(loop, b);
    };
    const auto moves = [&](Id index) { return m.contains(loop, index); };
    bool other_row = false;
    for (std::size_t k = 0; k < read.size(); ++k) other_row |= is_apart(read[k], stored[k]);
    if (!other_row && !(std::ranges::equal(read, stored) && std::ranges::any_of(read, moves)))
      return true;
  }
  return false;
}

bool carries_only_reductions(const Module& m, Id loop) {
  const auto is_real = [&](Id value) { return is_float(m.type(value)); };
  return (m.signature.fast_math || std::ranges::none_of(m.inits(loop), is_real)) &&
         carried_reductions(m, loop);
}

}  // namespace

bool is_innermost_for(const Module& m, Id id) {
  return m.op(id) == Op::For && !has_op(m, id, Op::For) && !has_op(m, id, Op::While);
}

bool is_row_walk(const Module& m, Id loop) {
  if (!may_walk(m, loop) || !carries_only_reductions(m, loop)) return false;
  // Each reduction ends with a horizontal sum, which pays off only over many iterations.
  if (constant_trips(m, loop).value_or(kUnknownTrips) < kLongAxis * (1 + m[loop].count))
    return false;
  const Variance along(m, loop);
  const std::vector<bool> written = written_buffers(m, loop);
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (op == Op::Load && written[m[id].ref] && reads_an_earlier_iteration(m, loop, id))
      return false;
    if (op == Op::Atomic && updates_along_row(m, loop, along, id)) continue;
    const bool is_plain = op == Op::Load || op == Op::Store
                              ? stays_or_walks(m, along, id)
                              : has_vector_instruction(m, id) || op == Op::If || op == Op::Check ||
                                    info(op).form == Form::Marker;
    if (!is_plain) return false;
  }
  return true;
}

bool suits_loop_passes(const Module& m, Id task) {
  constexpr Id kMaxLength = 1500;
  constexpr int kMaxLoops = 10;
  const auto inside = std::span(m.instructions).subspan(task, m[task].ref - task);
  return inside.size() <= kMaxLength &&
         std::ranges::count(inside, Op::For, &Instruction::op) <= kMaxLoops;
}

bool has_walking_loop(const Module& m, Id task) {
  bool walks = false;
  for (Id loop = task; loop < m[task].ref; ++loop) {
    if ((m.op(loop) != Op::For && m.op(loop) != Op::While) || has_op(m, loop, Op::For) ||
        has_op(m, loop, Op::While)) {
      continue;
    }
    const Variance along(m, loop);
    for (Id id = loop + 1; id < m[loop].ref; ++id) {
      const Op op = m.op(id);
      if (!is_access(op) && op != Op::Get && op != Op::Set) continue;
      const Id offset = m.operand(id, is_access(op) ? 0 : 1);
      const auto stride = along.stride(offset);
      // LLVM 22 can miss that an index such as (j + 3) % 64 wraps, and vectorise it wrongly.
      if (!stride) return false;
      walks |=
          is_access(op) && *stride != 0 && std::abs(*stride) <= kNearScalars && may_walk(m, loop);
    }
  }
  return walks;
}

}  // namespace taichi_like::codegen
