#include "codegen/analysis/prover.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "codegen/analysis/operands.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Limits on the work of one proof. A goal that needs more is tested at run time.
constexpr int kMaxSteps = 80;
constexpr int kMaxDepth = 12;
constexpr int kMaxFormDepth = 7;
constexpr std::size_t kMaxFactsTried = 4;

Wide magnitude(Wide value) { return value < 0 ? -value : value; }

Linear number(Wide value) { return {{}, value}; }

// The operands of an integer comparison. The second is kNoId for a test against zero.
std::optional<std::pair<Id, Id>> compared(const Module& m, Id condition) {
  const Op op = m.op(condition);
  if (op != Op::Cast && info(op).form != Form::Compare) return std::nullopt;
  if (!is_integer(m.type(m.operand(condition, 0)))) return std::nullopt;
  return std::pair(m.operand(condition, 0), op == Op::Cast ? kNoId : m.operand(condition, 1));
}

}  // namespace

void name_all_extents(Module& m) {
  std::set<std::pair<BufferId, std::uint64_t>> named;
  for (const Instruction& at : m.instructions) {
    if (at.op == Op::Extent) named.emplace(at.ref, at.imm);
  }
  for (BufferId id = 0; id < m.signature.buffers.size(); ++id) {
    const Buffer& buffer = m.buffer(id);
    for (std::uint32_t axis = 0; buffer.kind == BufferKind::Array && axis < buffer.rank; ++axis) {
      if (named.contains({id, axis})) continue;
      m.instructions.push_back(
          {.op = Op::Extent, .type = buffer.index_type, .ref = id, .imm = axis});
    }
  }
}

Prover::Prover(const Module& module) : m_(module), intervals_(module), since_(module.size()) {
  for (Id id = 0; id < m_.size(); ++id) {
    const Op op = m_.op(id);
    // Before a launch, the host cannot evaluate floats (it might round differently), strides or the
    // random key.
    const bool suits_host = is_integer(m_.type(id)) && op != Op::Entropy && op != Op::Stride;
    since_[id] = !is_pure(op) ? Horizon{id} : suits_host ? kWhileCompiling : kBeforeLaunch;
    if (op == Op::Extent) extents_[{m_[id].ref, m_.axis(id)}] = id;
    if (!is_pure(op)) continue;
    for (const Id operand : m_.operands(id)) since_[id] = std::max(since_[id], since_[operand]);
  }
}

Prover::Given::Given(Prover& prover, Id condition, bool truth)
    : prover_(prover), before_(prover.learnt_.size()) {
  prover.learn(condition, truth, 0);
}

Prover::Given::~Given() {
  for (Values& learnt = prover_.learnt_; learnt.size() > before_; learnt.pop_back())
    prover_.facts_.find(learnt.back())->second.pop_back();
}

Linear Prover::length_of(BufferId buffer, std::uint32_t axis) const {
  const Buffer& array = m_.buffer(buffer);
  if (!array.shape.empty()) return number(array.shape[axis]);
  if (array.short_row != 0 && axis + 1 == array.rank) return number(array.short_row);
  return Linear::of(extents_.at({buffer, axis}));
}

Linear Prover::form_of(Id value, int depth) const {
  if (value == kNoId) return {};
  if (const auto constant = m_.constant(value)) return number(value_of(*constant));
  const auto form = intervals_.never_wraps(value) ? unwrapped(value, depth) : std::nullopt;
  return form.value_or(Linear::of(value));
}

// The linear form of an operation, ignoring overflow. Empty if the operation is not linear.
std::optional<Linear> Prover::unwrapped(Id value, int depth) const {
  const Op op = m_.op(value);
  if (!is_pure(op) || is_ambient(op) || depth == kMaxFormDepth || m_.type(value) == Type::U1 ||
      !is_integer(m_.type(m_.operand(value, 0)))) {
    return std::nullopt;
  }
  const auto operand = [&](std::size_t k) { return form_of(m_.operand(value, k), depth + 1); };
  const auto constant = m_.integer(m_.operands(value).back());
  const bool is_small = constant && -kSmallSpan < *constant && *constant < kSmallSpan;
  std::optional<Linear> form;
  if (op == Op::Cast) form = operand(0);
  if (op == Op::Neg) form = operand(0).times(-1);
  if (op == Op::Add || op == Op::Sub) form = operand(0).plus(operand(1), op == Op::Add ? 1 : -1);
  if (op == Op::Mul && is_small && (*constant > 0 || is_signed(m_.type(value))))
    form = operand(0).times(*constant);
  if (op == Op::Shl && is_small && 0 <= *constant && *constant < 28)
    form = operand(0).times(Wide{1} << *constant);
  return form && form->is_modest() ? form : std::nullopt;
}

Interval Prover::bounds(const Linear& form) const {
  Interval sum{form.constant, form.constant};
  for (const auto& [value, coefficient] : form.terms) {
    const Interval range = intervals_.of(value);
    sum.low += coefficient * (coefficient > 0 ? range.low : range.high);
    sum.high += coefficient * (coefficient > 0 ? range.high : range.low);
  }
  return sum;
}

Id Prover::latest(const Linear& form) const {
  const auto order = [&](const auto& term) { return std::pair(since_[term.first], term.first); };
  return std::ranges::max_element(form.terms, {}, order)->first;
}

void Prover::learn(const Linear& form, int depth) {
  if (form.terms.empty() || !form.is_modest()) return;
  const Id value = learnt_.emplace_back(latest(form));
  facts_[value].push_back(form);
  // A lower bound on a minimum, as in `v.min() >= 0`, bounds each of its operands too.
  const Wide coefficient = form.terms.at(value);
  if (m_.op(value) != (coefficient > 0 ? Op::Min : Op::Max) || depth == kMaxFormDepth) return;
  for (const Id operand : m_.operands(value))
    learn(form.plus(form_of(operand).minus(Linear::of(value)), coefficient), depth + 1);
}

// Strengthens `form != 0` to `form >= 1` or `form <= -1`, if the form's sign is known.
void Prover::learn_not_zero(const Linear& form) {
  const Horizon horizon = horizon_;
  const int steps_left = steps_left_;
  for (const Linear& side : {form, form.times(-1)}) {
    if (is_proven(not_negative(side, kWhileCompiling))) learn(side.plus(-1));
  }
  horizon_ = horizon;
  steps_left_ = steps_left;
}

void Prover::learn(Id condition, bool truth, int depth) {
  const Op op = m_.op(condition);
  if (depth == kMaxDepth) return;
  if (op == Op::Not) return learn(m_.operand(condition, 0), !truth, depth + 1);
  if (op == (truth ? Op::And : Op::Or)) {
    for (const Id term : m_.operands(condition)) learn(term, truth, depth + 1);
  }
  if (const Id first = first_term(m_, condition, truth); first != kNoId)
    learn(first, truth, depth + 1);
  const auto sides = compared(m_, condition);
  if (!sides) return;
  // The front end stores some booleans in wider integers.
  if (op == Op::Cast && m_.op(sides->first) == Op::Cast &&
      m_.type(m_.operand(sides->first, 0)) == Type::U1) {
    return learn(m_.operand(sides->first, 0), truth, depth + 1);
  }
  const Linear gap = form_of(sides->second).minus(form_of(sides->first));
  if (op == Op::Lt || op == Op::Le) {
    const Linear excess = gap.plus(op == Op::Lt ? -1 : 0);
    learn(truth ? excess : excess.times(-1).plus(-1));
  } else if (truth == (op == Op::Eq)) {
    learn(gap);
    learn(gap.times(-1));
  } else if (steps_left_ == 0) {  // only outside a proof, to avoid recursion
    learn_not_zero(gap);
  }
}

Claim Prover::not_negative(const Linear& form, Horizon horizon) {
  horizon_ = horizon;
  steps_left_ = kMaxSteps;
  Claim claim = prove(form, 0);
  steps_left_ = 0;
  return claim;
}

Claim Prover::holds(Id condition, Horizon horizon) {
  horizon_ = horizon;
  steps_left_ = kMaxSteps;
  Claim claim = prove_condition(condition, true, 0);
  steps_left_ = 0;
  return claim;
}

Claim Prover::prove_condition(Id condition, bool truth, int depth) {
  const Op op = m_.op(condition);
  if (depth == kMaxFormDepth) return std::nullopt;
  const auto term = [&](std::size_t k, bool wanted) {
    return prove_condition(m_.operand(condition, k), wanted, depth + 1);
  };
  if (op == Op::Not) return term(0, !truth);
  if (op == Op::And || op == Op::Or) {
    const Claim first = term(0, truth);
    return truth == (op == Op::And) ? both(first, term(1, truth)) : either(first, term(1, truth));
  }
  const auto sides = compared(m_, condition);
  if (!sides) return std::nullopt;
  const Linear gap = form_of(sides->second).minus(form_of(sides->first));
  if (op == Op::Lt || op == Op::Le) {
    const Linear excess = gap.plus(op == Op::Lt ? -1 : 0);
    return prove(truth ? excess : excess.times(-1).plus(-1), depth);
  }
  const bool are_equal = truth == (op == Op::Eq);
  const Claim above = prove(gap.plus(are_equal ? 0 : -1), depth);
  const Claim below = prove(gap.times(-1).plus(are_equal ? 0 : -1), depth);
  return are_equal ? both(above, below) : either(above, below);
}

Claim Prover::prove(const Linear& goal, int depth) {
  if (!goal.is_modest()) return std::nullopt;
  const Interval range = bounds(goal);
  if (range.low >= 0) return Clauses{};
  if (range.high < 0) return std::nullopt;
  const Id value = latest(goal);
  if (is_known(value, horizon_)) {
    // A claim that the kernel itself tests must not overflow i64.
    const bool is_testable = horizon_ == kBeforeLaunch || interval_of(Type::I64).contains(range);
    return is_testable ? Claim(Clauses{{goal}}) : std::nullopt;
  }
  if (depth == kMaxDepth || steps_left_ == 1) return std::nullopt;
  --steps_left_;

  Claim claim;
  const auto offer = [&](const Claim& other) { return is_proven(claim = either(claim, other)); };
  const std::size_t count = facts_[value].size();
  for (std::size_t k = count; k > count - std::min(count, kMaxFactsTried); --k) {
    if (offer(by_fact(goal, value, Linear(facts_[value][k - 1]), depth))) return claim;
  }
  if (offer(by_definition(goal, value, depth)) || claim) return claim;
  const bool needs_lower = goal.terms.at(value) > 0;
  const Interval own = intervals_.of(value);
  const Interval whole = interval_of(Type::I32);
  if (needs_lower ? own.low <= whole.low : own.high >= whole.high) return std::nullopt;
  return by_bound(goal, value, number(needs_lower ? own.low : own.high), depth);
}

// Eliminates `value` from the goal, using `fact >= 0`.
Claim Prover::by_fact(const Linear& goal, Id value, const Linear& fact, int depth) {
  const Wide wanted = goal.terms.at(value);
  const Wide given = fact.terms.at(value);
  if ((wanted > 0) != (given > 0) || !fact.is_modest()) return std::nullopt;
  // The goal is an integer, so proving `goal > -1` is enough.
  const Linear scaled = goal.times(magnitude(given)).plus(magnitude(given) - 1);
  return prove(scaled.plus(fact, -magnitude(wanted)), depth + 1);
}

// Replaces `value` by its worst case: a lower bound if its coefficient is positive, else an upper.
Claim Prover::by_bound(const Linear& goal, Id value, const Linear& bound, int depth) {
  return prove(goal.plus(bound.minus(Linear::of(value)), goal.terms.at(value)), depth + 1);
}

// Proves the goal for each side of `choice`, which is {condition, true value, false value}.
Claim Prover::by_cases(const Linear& goal, Id value, Ids choice, int depth) {
  Claim claim = Clauses{};
  for (const bool truth : {true, false}) {
    const Given given(*this, choice[0], truth);
    if (claim) claim = both(claim, by_bound(goal, value, form_of(choice[truth ? 1 : 2]), depth));
  }
  return claim;
}

Claim Prover::by_definition(const Linear& goal, Id value, int depth) {
  const Op op = m_.op(value);
  const Id owner = m_[value].ref;
  const bool needs_lower = goal.terms.at(value) > 0;
  const auto by = [&](const Linear& bound) { return by_bound(goal, value, bound, depth); };
  if (op == Op::Argument && value - owner <= m_.rank(owner)) {
    const Ids range = m_.operands(owner).subspan(std::size_t{2} * (value - owner - 1));
    return by(needs_lower ? form_of(range[0]) : form_of(range[1]).plus(-1));
  }
  if (op == Op::Result && m_.op(owner) == Op::If) {
    const std::size_t k = value - m_.result(owner, 0);
    const std::array choice{m_.operand(owner, 0), m_.operand(m_.first_region(owner).end, k),
                            m_.operand(m_[owner].ref, k)};
    return by_cases(goal, value, choice, depth);
  }
  if (op == Op::Select) return by_cases(goal, value, m_.operands(value), depth);
  if (op == Op::Min || op == Op::Max) {
    Claim first = by(form_of(m_.operand(value, 0)));
    const bool needs_both = needs_lower == (op == Op::Min);
    if (needs_both ? !first : is_proven(first)) return first;
    const Claim second = by(form_of(m_.operand(value, 1)));
    return needs_both ? both(first, second) : either(first, second);
  }
  if (const auto form = unwrapped(value, 0)) {
    // Overflow at one end of the type moves the value the other way, so only one end must be
    // excluded.
    const Interval whole = interval_of(m_.type(value));
    Claim claim = by(*form);
    if (!claim) return claim;
    const Linear room = needs_lower ? number(whole.high).minus(*form) : form->plus(-whole.low);
    return both(claim, prove(room, depth + 1));
  }
  return by_division(goal, value, depth);
}

Claim Prover::by_division(const Linear& goal, Id value, int depth) {
  const Op op = m_.op(value);
  const bool is_remainder = op == Op::Mod || op == Op::Rem;
  if (!is_remainder && op != Op::Div && op != Op::FloorDiv && op != Op::Shr) return std::nullopt;
  const bool needs_lower = goal.terms.at(value) > 0;
  const Linear dividend = form_of(m_.operand(value, 0));
  const Linear divisor = form_of(m_.operand(value, 1));
  const Claim rounds_down =
      op == Op::Div || op == Op::Rem ? prove(dividend, depth + 1) : Claim(Clauses{});
  if (is_remainder) {
    return both(both(rounds_down, prove(divisor.plus(-1), depth + 1)),
                by_bound(goal, value, needs_lower ? number(0) : divisor.plus(-1), depth));
  }
  if (!divisor.terms.empty() || divisor.constant < 1 ||
      divisor.constant >= (op == Op::Shr ? 28 : kSmallSpan)) {
    return std::nullopt;
  }
  const Wide step = op == Op::Shr ? Wide{1} << divisor.constant : divisor.constant;
  const Linear rest = dividend.plus(Linear::of(value), -step);
  return both(rounds_down,
              by_fact(goal, value, needs_lower ? rest.times(-1).plus(step - 1) : rest, depth));
}

}  // namespace taichi_like::codegen
