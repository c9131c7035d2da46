#include "codegen/analysis/interior.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/bounds.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// The assumed length of an axis whose bounds are unknown. A wrong guess costs only speed.
constexpr std::int64_t kUsualExtent = 256;

}  // namespace

Interior::Interior(const Module& module, Id loop)
    : m_(module), loop_(loop), written_(written_buffers(module, loop)) {
  for (Id id = loop + 1; id < m_[loop].ref; ++id) roles_.push_back(infer(id));
}

Interior::Role Interior::role(Id id) const {
  if (const auto truth = m_.integer(id); truth && m_.type(id) == Type::U1) {
    return {Kind::Truth, 0, *truth};
  }
  return m_.contains(loop_, id) ? roles_[id - loop_ - 1] : Role{Kind::Invariant};
}

// Whether this loads a constant element of a field that the loop does not write.
bool Interior::is_table_entry(Id load) const {
  if (!loads_a_fixed_place(m_, loop_, load)) return false;
  const Buffer& buffer = m_.buffer(m_[load].ref);
  return buffer.kind == BufferKind::Field && !buffer.may_alias && !written_[m_[load].ref];
}

Interior::Role Interior::infer(Id id) {
  const Instruction& at = m_[id];
  if (at.op == Op::Argument && at.ref == loop_ && at.type == Type::I32) {
    return {Kind::Position, id - loop_ - 1};
  }
  if (at.op == Op::Result && is_table_entry(at.ref)) return {Kind::Invariant};
  if (!is_pure(at.op)) return {};
  const auto is_invariant = [&](Id operand) { return role(operand).kind == Kind::Invariant; };
  if (std::ranges::all_of(m_.operands(id), is_invariant)) return {Kind::Invariant};
  if (info(at.op).form == Form::Compare) return infer_test(id);
  if (const auto digits = as_two_digits(m_, id);
      digits && is_position(digits->low) && is_position(digits->high)) {
    return {Kind::Position, role(digits->low).axis, 0, upper_bound(m_, id).value_or(0) + 1};
  }
  if (at.op == Op::Add || at.op == Op::Sub) return infer_shift(id);
  if (at.op == Op::Min || at.op == Op::Max) return infer_clamp(id);
  if (at.op == Op::Mod) return infer_wrap(id);
  if (at.op == Op::Cast && at.type == Type::U1) return infer_test(id);
  return infer_logic(id);
}

Interior::Role Interior::infer_shift(Id id) const {
  Id position = m_.operand(id, 0);
  Id shift = m_.operand(id, 1);
  if (m_.op(id) == Op::Add && !is_position(position)) std::swap(position, shift);
  if (!is_position(position) || role(shift).kind != Kind::Invariant) return {};
  Role shifted = role(position);
  shifted.value += m_.integer(shift).value_or(0);
  if (m_.op(id) == Op::Add && !m_.constant(shift)) shifted.added = peel(m_, shift).root;
  return shifted;
}

void Interior::note(bool& simplifies, Role position) {
  if (position.axis + 1 != m_.rank(loop_)) return;
  simplifies = true;
  depends_on_row_ends_ |= position.extent == 0;
}

Interior::Role Interior::keep(Id id, Id operand) {
  outcomes_[id].operand = operand;
  return role(operand);
}

Interior::Role Interior::infer_logic(Id id) {
  const Op op = m_.op(id);
  const Ids operands = m_.operands(id);
  const Role first = role(operands.front());
  if (first.kind != Kind::Truth) return {};
  const bool truth = first.value != 0;
  if (op == Op::Select) return keep(id, operands[truth ? 1 : 2]);
  if (op == Op::And || op == Op::Or) return keep(id, operands[truth == (op == Op::Or) ? 0 : 1]);
  return op == Op::Not ? Role{Kind::Truth, 0, truth ? 0 : 1} : Role{};
}

// Whether most of the range lies above the bound. Empty unless the bound is near one of its ends.
std::optional<bool> Interior::lies_above(Role position, Id bound) const {
  const Id end = m_.operand(loop_, (2 * position.axis) + 1);
  const auto constant = bound == kNoId ? 0 : m_.integer(bound);
  if (!constant) {
    const Id root = peel(m_, bound).root;
    const bool is_far_end =
        root == peel(m_, end).root || m_.op(root) == Op::Extent || m_.op(root) == Op::Sub;
    return is_far_end ? std::optional(false) : std::nullopt;
  }
  const std::int64_t low = m_.integer(m_.operand(loop_, 2 * position.axis)).value_or(0);
  const std::int64_t high =
      position.extent != 0 ? position.extent : m_.integer(end).value_or(low + kUsualExtent);
  const std::int64_t margin = (high - low) / 8;
  const std::int64_t index = *constant - position.value;
  if (index <= low + margin) return true;
  return index >= high - 1 - margin ? std::optional(false) : std::nullopt;
}

Interior::Role Interior::infer_test(Id id) {
  const Op op = m_.op(id);
  const bool reversed = !is_position(m_.operand(id, 0));
  const Id position = reversed ? m_.operands(id).back() : m_.operand(id, 0);
  const Id bound = op == Op::Cast ? kNoId : m_.operand(id, reversed ? 0 : 1);
  if (!is_position(position) || (bound != kNoId && role(bound).kind != Kind::Invariant)) return {};
  const auto above = lies_above(role(position), bound);
  if (!above) return {};
  const bool orders = op == Op::Lt || op == Op::Le;
  const bool truth = orders ? *above == reversed : op != Op::Eq;
  const bool strict = !orders || truth == (op == Op::Lt);
  outcomes_[id] = {.truth = truth, .conditions = {{position, bound, *above, strict}}};
  note(simplifies_test_, role(position));
  return {Kind::Truth, 0, truth ? 1 : 0};
}

Interior::Role Interior::infer_clamp(Id id) {
  Id position = m_.operand(id, 0);
  Id bound = m_.operand(id, 1);
  if (!is_position(position)) std::swap(position, bound);
  if (!is_position(position) || role(bound).kind != Kind::Invariant) return {};
  const bool above = m_.op(id) == Op::Max;
  if (m_.constant(bound) && lies_above(role(position), bound) != above) return {};
  outcomes_[id].conditions = {{position, bound, above, false}};
  note(simplifies_index_, role(position));
  return keep(id, position);
}

// Recognises the periodic indices `(j - 1) % n` and `(j - 1 + n) % n`, but not `j % 2`.
Interior::Role Interior::infer_wrap(Id id) {
  const Id position = m_.operand(id, 0);
  const Id period = m_.operand(id, 1);
  if (!is_position(position) || role(period).kind != Kind::Invariant) return {};
  Role wrapped = role(position);
  const auto length = m_.integer(period);
  const bool laps = length ? 2 * wrapped.value > *length : wrapped.added == peel(m_, period).root;
  if (laps)
    wrapped = {Kind::Position, wrapped.axis, wrapped.value - length.value_or(0), wrapped.extent};
  if (lies_above(wrapped, kNoId) != true || lies_above(wrapped, period).value_or(false)) return {};
  if (length && !lies_above(wrapped, period)) return {};
  const Id lap = laps ? period : kNoId;
  Outcome& outcome = outcomes_[id] = {position, lap};
  outcome.conditions = {{position, kNoId, true, false, lap}, {position, period, false, true, lap}};
  if (laps) outcome.conditions.push_back({position, period, true, false});
  note(simplifies_index_, wrapped);
  return wrapped;
}

}  // namespace taichi_like::codegen
